"""Instructions of the System, token, associated token and Memo programs: bytes and effects."""

import json
import struct
from collections.abc import Sequence
from typing import Literal

from reeflog.simnet import keys
from reeflog.simnet.accounts import Account
from reeflog.simnet.execution import Failure, Instruction, Key, Run
from reeflog.simnet.tokens import U64_MAX, Holding, Mint, rent

TransferKind = Literal["Transfer", "TransferChecked", "TransferCheckedWithFee"]

# The System program's error codes.
_ALREADY_IN_USE = 0
_TOO_FEW_LAMPORTS = 1
# The token programs'.
_INSUFFICIENT_FUNDS = 1
_MINT_MISMATCH = 3
_OWNER_MISMATCH = 4
_NATIVE_NOT_SUPPORTED = 10
_HAS_BALANCE = 11
_OVERFLOW = 14
_MINT_REQUIRED = 31
_IMMUTABLE_OWNER = 34
_HAS_WITHHELD_FEES = 35
# The associated token program's.
_INVALID_OWNER = 0

_SUPPLY = slice(36, 44)


def transfer_sol(sender: str, to: str, lamports: int) -> Instruction:
    def effect(run: Run) -> None:
        _require(run[sender].lamports >= lamports, _TOO_FEW_LAMPORTS)
        run.credit(sender, -lamports)
        run.credit(to, lamports)

    accounts = [Key(sender, True, True), Key(to, True)]
    return Instruction(keys.SYSTEM_PROGRAM, accounts, struct.pack("<IQ", 2, lamports), effect)


def create_account(payer: str, account: str, holding: Holding) -> Instruction:
    """Make room for a token account."""
    size, program = len(holding.pack()), holding.mint.program

    def effect(run: Run) -> None:
        _require(not run[account].lamports, _ALREADY_IN_USE)
        transfer_sol(payer, account, rent(size)).effect(run)
        run[account] = Account(program, bytes(size), lamports=rent(size))

    accounts = [Key(payer, True, True), Key(account, True, True)]
    data = struct.pack("<IQQ32s", 0, rent(size), size, keys.raw(program))
    return Instruction(keys.SYSTEM_PROGRAM, accounts, data, effect)


def initialize_account(account: str, holding: Holding) -> Instruction:
    return Instruction(
        holding.mint.program,
        [Key(account, True), Key(holding.mint.address)],
        b"\x12" + keys.raw(holding.owner),
        lambda run: _store(run, account, holding),
        "Instruction: InitializeAccount3",
    )


def create_associated(payer: str, wallet: str, mint: Mint) -> Instruction:
    account, holding = mint.account_of(wallet), Holding(mint, wallet, associated=True)

    def effect(run: Run) -> None:
        if held := run[account].holding:
            _require(held.owner == wallet, _INVALID_OWNER)
            return
        sizing, fixing = "Instruction: GetAccountDataSize", "Instruction: InitializeImmutableOwner"
        run.invoke(Instruction(mint.program, [Key(mint.address)], b"\x15\x07\0", says=sizing))
        run.invoke(create_account(payer, account, holding))
        run.logs.append("Program log: Initialize the associated token account")
        run.invoke(Instruction(mint.program, [Key(account, True)], b"\x16", says=fixing))
        run.invoke(initialize_account(account, holding))

    readonly = map(Key, (wallet, mint.address, keys.SYSTEM_PROGRAM, mint.program))
    accounts = [Key(payer, True, True), Key(account, True), *readonly]
    return Instruction(keys.ASSOCIATED_TOKEN_PROGRAM, accounts, b"\1", effect, "CreateIdempotent")


def transfer_tokens(
    source: str, to: str, owner: str, mint: Mint, amount: int, kind: TransferKind
) -> Instruction:
    fee = mint.fee(amount)

    def effect(run: Run) -> None:
        held = _holding(run, source, owner)
        _require(held.amount >= amount, _INSUFFICIENT_FUNDS)
        _require(held.mint == _holding(run, to).mint == mint, _MINT_MISMATCH)
        _require(kind != "Transfer" or not mint.fee_bps, _MINT_REQUIRED)
        if source != to:
            _add(run, source, -amount)
            _add(run, to, amount - fee, withheld=fee)

    data = {
        "Transfer": struct.pack("<BQ", 3, amount),
        "TransferChecked": struct.pack("<BQB", 12, amount, mint.decimals),
        "TransferCheckedWithFee": struct.pack("<BBQBQ", 26, 1, amount, mint.decimals, fee),
    }[kind]
    checked = [] if kind == "Transfer" else [Key(mint.address)]
    accounts = [Key(source, True), *checked, Key(to, True), Key(owner, signs=True)]
    family = "TransferFeeInstruction" if kind == "TransferCheckedWithFee" else "Instruction"
    return Instruction(mint.program, accounts, data, effect, f"{family}: {kind}")


def mint_to(account: str, authority: str, mint: Mint, amount: int) -> Instruction:
    return Instruction(
        mint.program,
        [Key(mint.address, True), Key(account, True), Key(authority, signs=True)],
        struct.pack("<BQ", 7, amount),
        lambda run: _issue(run, account, mint, amount),
        "Instruction: MintTo",
    )


def burn(account: str, owner: str, mint: Mint, amount: int) -> Instruction:
    def effect(run: Run) -> None:
        _require(_holding(run, account, owner).amount >= amount, _INSUFFICIENT_FUNDS)
        _issue(run, account, mint, -amount)

    accounts = [Key(account, True), Key(mint.address, True), Key(owner, signs=True)]
    data = struct.pack("<BQ", 8, amount)
    return Instruction(mint.program, accounts, data, effect, "Instruction: Burn")


def sync_native(account: str) -> Instruction:
    def effect(run: Run) -> None:
        spare = run[account].lamports - rent(len(run[account].data))
        _store(run, account, _holding(run, account)._replace(amount=spare))

    accounts = [Key(account, True)]
    return Instruction(keys.TOKEN_PROGRAM, accounts, b"\x11", effect, "Instruction: SyncNative")


def close_account(account: str, owner: str, mint: Mint) -> Instruction:
    def effect(run: Run) -> None:
        held, lamports = _holding(run, account, owner), run[account].lamports
        _require(held.is_wrapped or not held.amount, _HAS_BALANCE)
        _require(not held.withheld, _HAS_WITHHELD_FEES)
        run.credit(account, -lamports)
        run.credit(owner, lamports)

    accounts = [Key(account, True), Key(owner, True), Key(owner, signs=True)]
    return Instruction(mint.program, accounts, b"\x09", effect, "Instruction: CloseAccount")


def set_owner(account: str, owner: str, mint: Mint, new_owner: str) -> Instruction:
    def effect(run: Run) -> None:
        held = _holding(run, account, owner)
        _require(not held.has_fixed_owner, _IMMUTABLE_OWNER)
        _store(run, account, held._replace(owner=new_owner))

    accounts = [Key(account, True), Key(owner, signs=True)]
    data = b"\x06\x02\x01" + keys.raw(new_owner)
    return Instruction(mint.program, accounts, data, effect, "Instruction: SetAuthority")


def memo(text: str) -> Instruction:
    data = text.encode()
    says = f"Memo (len {len(data)}): {json.dumps(text, ensure_ascii=False)}"
    return Instruction(keys.MEMO_PROGRAM, [], data, says=says)


def call_through(program: str, instructions: Sequence[Instruction]) -> Instruction:
    """Some program's instruction, which makes these its inner ones."""

    def effect(run: Run) -> None:
        for instruction in instructions:
            run.invoke(instruction)

    accounts = {key: None for each in instructions for key in (*each.accounts, Key(each.program))}
    return Instruction(program, list(accounts), keys.digest("pay", 8), effect, "Instruction: Pay")


def _require(condition: bool, code: int) -> None:
    if not condition:
        raise Failure(code)


def _holding(run: Run, account: str, signer: str | None = None) -> Holding:
    held = run[account].holding
    if held is None:
        raise Failure("InvalidAccountData", "invalid account data for instruction")
    _require(signer in (None, held.owner), _OWNER_MISMATCH)
    return held


def _store(run: Run, account: str, holding: Holding) -> None:
    run[account] = Account.of(holding, run[account].lamports)


def _add(run: Run, account: str, amount: int, withheld: int = 0) -> None:
    held = _holding(run, account)
    if held.is_wrapped:
        run.credit(account, amount)
    withheld += held.withheld
    _store(run, account, held._replace(amount=held.amount + amount, withheld=withheld))


def _issue(run: Run, account: str, mint: Mint, amount: int) -> None:
    held, data = _holding(run, account), bytearray(run[mint.address].data)
    supply = int.from_bytes(data[_SUPPLY], "little") + amount
    _require(not held.is_wrapped, _NATIVE_NOT_SUPPORTED)
    _require(held.mint == mint, _MINT_MISMATCH)
    _require(supply <= U64_MAX, _OVERFLOW)
    data[_SUPPLY] = supply.to_bytes(8, "little")
    run[mint.address] = run[mint.address]._replace(data=bytes(data))
    _add(run, account, amount)
