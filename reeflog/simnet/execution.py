"""Running instructions against accounts, and writing down what a node would record of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from reeflog.base.errors import Refused
from reeflog.simnet import keys
from reeflog.simnet.accounts import Account, Accounts, Writes
from reeflog.simnet.tx import BASE_COST_UNITS, FEE_LAMPORTS, Content, Json, status, token_balance

KEYS_MAX = 256
UNITS_A_CALL = 3000

_NOBODY = Account(keys.SYSTEM_PROGRAM, b"", lamports=0)


class Key(NamedTuple):
    address: str
    writable: bool = False
    signs: bool = False


class Instruction(NamedTuple):
    program: str
    accounts: Sequence[Key]
    data: bytes
    effect: Callable[["Run"], None] = lambda run: None
    says: str | None = None  # Its first log line.


class Failure(Exception):
    """An instruction's error: a program's own code, or the name of one of the runtime's."""

    def __init__(self, cause: int | str, text: str = "") -> None:
        self.cause = {"Custom": cause} if isinstance(cause, int) else cause
        self.text = f"custom program error: {cause:#x}" if isinstance(cause, int) else text


class Run:
    """One transaction as it runs. Its writes reach no account until they are kept."""

    def __init__(self, accounts: Accounts, writes: Writes) -> None:
        self.writes = dict(writes)
        self.logs: list[str] = []
        self.calls: list[tuple[Instruction, int]] = []  # Each with its depth.
        self._accounts = accounts
        self._depth = 0

    def __getitem__(self, address: str) -> Account:
        return self.writes.get(address, self._accounts.get(address)) or _NOBODY

    def __setitem__(self, address: str, account: Account) -> None:
        self.writes[address] = account if account.lamports else None

    def credit(self, address: str, lamports: int) -> None:
        self[address] = self[address]._replace(lamports=self[address].lamports + lamports)

    def invoke(self, instruction: Instruction) -> None:
        program, calls_before = instruction.program, len(self.calls)
        self._depth += 1
        self.calls.append((instruction, self._depth))
        self.logs.append(f"Program {program} invoke [{self._depth}]")
        if instruction.says:
            self.logs.append(f"Program log: {instruction.says}")
        outcome = "success"
        try:
            instruction.effect(self)
        except Failure as failure:
            outcome = f"failed: {failure.text}"
            raise
        finally:
            self._depth -= 1
            if program != keys.SYSTEM_PROGRAM:
                units = (len(self.calls) - calls_before) * UNITS_A_CALL
                self.logs.append(f"Program {program} consumed {units} of 1400000 compute units")
            self.logs.append(f"Program {program} {outcome}")


@dataclass(frozen=True)
class Message:
    """What was signed. It runs anew each time that it is submitted, as after a fork."""

    signature: str
    payer: str
    instructions: Sequence[Instruction]
    rejection: str | None = None  # With this error it is recorded, and neither runs nor pays.

    def rejected(self, err: str) -> Self:
        return replace(self, rejection=err)

    def run(self, accounts: Accounts) -> tuple[Content, Writes]:
        before, paid = Run(accounts, {}), Run(accounts, {})
        signers = [key.address for key in self._keys if key.signs]
        fee = 0 if self.rejection else FEE_LAMPORTS * len(signers)
        if before[self.payer].lamports < fee:
            raise Refused(f"{self.payer} cannot pay the fee; deposit SOL to it, or give payer=")
        paid.credit(self.payer, -fee)
        run = Run(accounts, paid.writes)
        err = self.rejection or self._execute(run)
        after = paid if err else run
        meta: Json = {
            "err": err,
            "status": status(err),
            "fee": fee,
            "preBalances": [before[address].lamports for address in self._positions],
            "postBalances": [after[address].lamports for address in self._positions],
            "preTokenBalances": self._token_balances(before),
            "postTokenBalances": self._token_balances(after),
            "innerInstructions": None if self.rejection else self._inner_instructions(run),
            "logMessages": None if self.rejection else run.logs,
            "rewards": [],
            "loadedAddresses": {"writable": [], "readonly": []},
            "computeUnitsConsumed": len(run.calls) * UNITS_A_CALL,
            "costUnits": BASE_COST_UNITS + len(run.calls) * UNITS_A_CALL,
        }
        cosigned = tuple(keys.signature(f"{self.signature} {each}") for each in signers[1:])
        content = Content.of(self._compiled, meta, 0, cosigned)
        return replace(content, memo=self._memo()), after.writes

    @cached_property
    def _keys(self) -> list[Key]:
        """Each key once with all its rights, signers first and then the writable."""
        merged = {self.payer: Key(self.payer, True, True)}
        for instruction in self.instructions:
            for address, writable, signs in *instruction.accounts, Key(instruction.program):
                known = merged.get(address, Key(address))
                merged[address] = Key(address, writable or known.writable, signs or known.signs)
        if len(merged) > KEYS_MAX:
            raise Refused(f"a transaction has at most {KEYS_MAX} keys; pay fewer wallets at once")
        return sorted(merged.values(), key=lambda key: (not key.signs, not key.writable))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {key.address: position for position, key in enumerate(self._keys)}

    @cached_property
    def _compiled(self) -> Json:
        readonly = [key.signs for key in self._keys if not key.writable]
        return {
            "header": {
                "numRequiredSignatures": sum(key.signs for key in self._keys),
                "numReadonlySignedAccounts": readonly.count(True),
                "numReadonlyUnsignedAccounts": readonly.count(False),
            },
            "accountKeys": list(self._positions),
            "recentBlockhash": keys.address(f"blockhash of {self.signature}"),
            "instructions": [self._compile(each, 1) for each in self.instructions],
            "addressTableLookups": [],
        }

    def _compile(self, instruction: Instruction, depth: int) -> Json:
        return {
            "programIdIndex": self._positions[instruction.program],
            "accounts": [self._positions[key.address] for key in instruction.accounts],
            "data": keys.base58(instruction.data),
            "stackHeight": depth,
        }

    def _execute(self, run: Run) -> Any:
        for position, instruction in enumerate(self.instructions):
            try:
                run.invoke(instruction)
            except Failure as failure:
                return {"InstructionError": [position, failure.cause]}
        return None

    def _inner_instructions(self, run: Run) -> list[Json]:
        groups: list[Json] = []
        for instruction, depth in run.calls:
            if depth == 1:
                groups.append({"index": len(groups), "instructions": []})
            else:
                groups[-1]["instructions"].append(self._compile(instruction, depth))
        return [group for group in groups if group["instructions"]]

    def _token_balances(self, run: Run) -> list[Json]:
        # Like a real node, list none unless a token program is among the keys.
        if self._positions.keys().isdisjoint(keys.TOKEN_PROGRAMS):
            return []
        return [
            token_balance(position, held.mint, held.owner, held.amount)
            for address, position in self._positions.items()
            if (held := run[address].holding)
        ]

    def _memo(self) -> str | None:
        memos = (each.data for each in self.instructions if each.program == keys.MEMO_PROGRAM)
        return "; ".join(f"[{len(memo)}] {memo.decode()}" for memo in memos) or None
