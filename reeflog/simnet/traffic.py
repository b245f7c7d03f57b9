"""Made-up transactions: a wallet pays a program's vault in tokens and in lamports.

Each balances within itself. Balances do not carry over from one to the next.
"""

import random
import struct
from collections.abc import Sequence
from functools import cache
from types import EllipsisType
from typing import Any, NamedTuple

from reeflog.base.errors import Refused
from reeflog.simnet.accounts import RENT_LAMPORTS
from reeflog.simnet.keys import (
    ADDRESS_BYTES,
    PROGRAM,
    SIGNATURE_BYTES,
    SYSTEM_PROGRAM,
    TOKEN_PROGRAM,
    address,
    base58,
    digest,
)
from reeflog.simnet.tokens import Mint
from reeflog.simnet.tx import (
    BASE_COST_UNITS,
    FEE_LAMPORTS,
    Content,
    Json,
    Tx,
    Version,
    status,
    token_balance,
)

WALLETS = 64
DECIMALS = 6
FAILURE_SHARE = 0.1
LOOKUP_SHARE = 0.4  # Of version 0, the only one with lookup tables.

_MINT = address("mint")
_VAULT = address("vault")
_VAULT_TOKENS = address("vault's tokens")
_ROUTER = address("router")
_TABLE = address("lookup table")
_FAILURES = (
    {"InstructionError": [0, {"Custom": 6001}]},
    {"InstructionError": [0, "InsufficientFunds"]},
    {"InsufficientFundsForRent": {"account_index": 0}},
    "InvalidRentPayingAccount",
)
_V1_CONFIG = {
    "priorityFee": None,
    "computeUnitLimit": 200_000,
    "loadedAccountsDataSizeLimit": 2**20,
    "heapSize": None,
}


class _Call(NamedTuple):
    program: str
    accounts: Sequence[str]
    data: bytes
    depth: int
    says: str | None = None


class _Payment(NamedTuple):
    wallet: str
    wallet_tokens: str
    lamports: int
    tokens: int


class Traffic:
    """A source of transactions. One seed always gives the same ones."""

    def __init__(self, seed: int = 0, programs: Sequence[str] = (PROGRAM,)) -> None:
        self.programs = tuple(programs)
        self._random = random.Random(f"traffic {seed} {self.programs}")

    def next(self) -> Tx | None:
        """A transaction of one of the programs, of any version. One in ten has failed."""
        draw = self._random
        version = draw.choice(_VERSIONS)
        return self.make(
            draw.choice(self.programs),
            err=draw.choice(_FAILURES) if draw.random() < FAILURE_SHARE else None,
            version=version,
            via_lookup=version == 0 and draw.random() < LOOKUP_SHARE,
        )

    def make(
        self,
        *mentions: str,
        err: Any = None,
        logs: Sequence[str] | EllipsisType | None = ...,
        version: Version = 0,
        via_lookup: bool = False,
        executed: bool = True,
    ) -> Tx:
        """A call to the first of `mentions` (or of the programs), given the rest as accounts.

        With `via_lookup` a router makes the call, and only a lookup table names the mentions.
        One that was not `executed` has an error and null logs, and is never notified.
        """
        if via_lookup and version != 0:
            raise Refused(f"version {version} has no lookup tables; use version=0")
        mentions = mentions or self.programs[:1]
        draw = self._random
        wallet, wallet_tokens = _wallet(draw.randrange(WALLETS))
        payment = _Payment(wallet, wallet_tokens, draw.randint(1, 10**9), draw.randint(1, 10**9))
        calls = _calls(payment, mentions, via_lookup)
        if not executed:
            err, logs = err or "MaxLoadedAccountsDataSizeExceeded", None
        elif logs is ...:
            logs = _logs(calls, err)

        message, loaded = _accounts(payment, mentions, via_lookup, version)
        keys = [*message["accountKeys"], *loaded["writable"], *loaded["readonly"]]
        outer, *inner = (_instruction(call, keys) for call in calls)
        message["recentBlockhash"] = base58(draw.randbytes(ADDRESS_BYTES))
        message["instructions"] = [outer]
        meta = {
            "err": err,
            "status": status(err),
            "fee": FEE_LAMPORTS,
            **self._balances(payment, keys, paid=err is None),
            "innerInstructions": [{"index": 0, "instructions": inner}] if executed else None,
            "logMessages": None if logs is None else list(logs),
            "rewards": [],
            "loadedAddresses": loaded,
            "computeUnitsConsumed": _units(1) if executed else 0,
            "costUnits": BASE_COST_UNITS + (_units(1) if executed else 0),
        }
        return Tx(base58(draw.randbytes(SIGNATURE_BYTES)), Content.of(message, meta, version))

    def _balances(self, payment: _Payment, keys: list[str], paid: bool) -> Json:
        lamports, tokens = (payment.lamports, payment.tokens) if paid else (0, 0)
        funds = [self._random.randint(2 * 10**9, 10**12) for _ in range(4)]
        before = {payment.wallet: funds[0], _VAULT: funds[1]}
        after = {payment.wallet: funds[0] - lamports - FEE_LAMPORTS, _VAULT: funds[1] + lamports}

        def token_balances(moved: int) -> list[Json]:
            mint, (wallet, wallet_tokens, *_) = Mint(_MINT, DECIMALS), payment
            return [
                token_balance(keys.index(wallet_tokens), mint, wallet, funds[2] - moved),
                token_balance(keys.index(_VAULT_TOKENS), mint, _VAULT, funds[3] + moved),
            ]

        return {
            "preBalances": [before.get(key, RENT_LAMPORTS) for key in keys],
            "postBalances": [after.get(key, RENT_LAMPORTS) for key in keys],
            "preTokenBalances": token_balances(0),
            "postTokenBalances": token_balances(tokens),
        }


_VERSIONS: tuple[Version, ...] = ("legacy", 0, 0, 1)
_PAY = digest("pay", 8)


@cache
def _wallet(number: int) -> tuple[str, str]:
    return address(f"wallet {number}"), address(f"wallet {number}'s tokens")


def _calls(payment: _Payment, mentions: Sequence[str], via_router: bool) -> list[_Call]:
    """Every call, in the order made. Only the first is an outer instruction."""
    wallet, wallet_tokens, lamports, tokens = payment
    program, *others = mentions
    accounts = [wallet, wallet_tokens, _VAULT, _VAULT_TOKENS, _MINT, TOKEN_PROGRAM, SYSTEM_PROGRAM]
    accounts += others
    amounts = struct.pack("<QQ", tokens, lamports)
    router = [_Call(_ROUTER, [*accounts, program], amounts, 1, "Route")] if via_router else []
    depth = len(router) + 1
    token_accounts = [wallet_tokens, _VAULT_TOKENS, wallet]
    return [
        *router,
        _Call(program, accounts, _PAY + amounts, depth, "Pay"),
        _Call(TOKEN_PROGRAM, token_accounts, struct.pack("<BQ", 3, tokens), depth + 1, "Transfer"),
        _Call(SYSTEM_PROGRAM, [wallet, _VAULT], struct.pack("<IQ", 2, lamports), depth + 1),
    ]


def _accounts(
    payment: _Payment, mentions: Sequence[str], via_lookup: bool, version: Version
) -> tuple[Json, Json]:
    """The message's part that names accounts, and the addresses that its lookup table adds."""
    writable = [payment.wallet, payment.wallet_tokens]
    readonly = [TOKEN_PROGRAM, SYSTEM_PROGRAM]
    shared_writable = [_VAULT_TOKENS, _VAULT]
    named = {*writable, *readonly, *shared_writable}
    shared_readonly = [key for key in dict.fromkeys((_MINT, *mentions)) if key not in named]
    loaded: Json = {"writable": [], "readonly": []}
    lookups = []
    if via_lookup:
        readonly.append(_ROUTER)
        loaded = {"writable": shared_writable, "readonly": shared_readonly}
        rows = list(range(len(shared_writable) + len(shared_readonly)))
        lookups = [{"accountKey": _TABLE, "writableIndexes": rows[:2], "readonlyIndexes": rows[2:]}]
    else:
        writable += shared_writable
        readonly += shared_readonly
    message: Json = {"header": _header(len(readonly)), "accountKeys": writable + readonly}
    if version == 0:
        message["addressTableLookups"] = lookups
    elif version != "legacy":
        message["transactionConfig"] = _V1_CONFIG
    return message, loaded


def _header(readonly: int) -> Json:
    return {
        "numRequiredSignatures": 1,
        "numReadonlySignedAccounts": 0,
        "numReadonlyUnsignedAccounts": readonly,
    }


def _instruction(call: _Call, keys: list[str]) -> Json:
    return {
        "programIdIndex": keys.index(call.program),
        "accounts": [keys.index(key) for key in call.accounts],
        "data": base58(call.data),
        "stackHeight": call.depth,
    }


def _units(depth: int) -> int:
    return 24_000 // depth


def _logs(calls: list[_Call], err: Any) -> list[str]:
    """The runtime's account of the calls. A failing program fails after its transfers."""
    lines: list[str] = []
    stack: list[_Call] = []

    def unwind(depth: int, outcome: str) -> None:
        while len(stack) >= depth:
            call = stack.pop()
            if call.says:
                used = f"{_units(call.depth)} of 200000 compute units"
                lines.append(f"Program {call.program} consumed {used}")
            lines.append(f"Program {call.program} {outcome}")

    for call in calls:
        unwind(call.depth, "success")
        stack.append(call)
        lines.append(f"Program {call.program} invoke [{call.depth}]")
        if call.says:
            lines.append(f"Program log: Instruction: {call.says}")
    unwind(len(stack), "success")
    match err:
        case {"InstructionError": [_, {"Custom": int(code)}]}:
            unwind(1, f"failed: custom program error: {code:#x}")
        case {"InstructionError": [_, cause]}:
            unwind(1, f"failed: {cause}")
        case _:  # Any other error is found after the programs have run.
            unwind(1, "success")
    return lines


def filler() -> Content:
    """Somebody else's transaction, which mentions no address that anyone would watch."""
    payer, program = address("filler's payer"), address("filler's program")
    message = {
        "header": _header(1),
        "accountKeys": [payer, program],
        "recentBlockhash": address("filler's blockhash"),
        "instructions": [_instruction(_Call(program, [payer], b"", 1), [payer, program])],
    }
    meta: Json = {
        "err": None,
        "status": status(None),
        "fee": FEE_LAMPORTS,
        "preBalances": [10**9, 1],
        "postBalances": [10**9 - FEE_LAMPORTS, 1],
        "preTokenBalances": [],
        "postTokenBalances": [],
        "innerInstructions": [],
        "logMessages": [f"Program {program} invoke [1]", f"Program {program} success"],
        "rewards": [],
        "loadedAddresses": {"writable": [], "readonly": []},
    }
    return Content.of(message, meta, "legacy")
