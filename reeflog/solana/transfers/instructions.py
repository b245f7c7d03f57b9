"""The System, Token and Token-2022 instructions that bear on a balance, and memos."""

import struct
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import cast

import msgspec
from based58 import b58decode, b58encode

from reeflog.solana.envelope import Envelope, Instruction

SYSTEM = "11111111111111111111111111111111"
TOKEN = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
TOKEN_2022 = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
MEMO_PROGRAMS = {
    "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo",
    "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr",
    "Memo4c2pN8afCj432Lb7RMVKi9PbQnnW7ewFFaV3oAH",
}

_PROGRAMS = {SYSTEM, TOKEN, TOKEN_2022}
_BATCH = b"\xff"
_ACCOUNT_OWNER = b"\2\1"  # SetAuthority's type for the owner, then Some.
_PIECE_DIGITS = 128


class Step(msgspec.Struct, gc=False):
    pass


class Pay(Step):
    source: str
    destination: str
    lamports: int
    space: int | None = None  # Given if it creates an account that had no lamports.


class Send(Step):
    """Tokens. A side is None where they enter or leave the balances that a node reports."""

    kind: str
    source: str | None
    destination: str | None
    mint: str | None
    amount: int | None  # None if the instruction does not state it, and so with `withheld`.
    decimals: int | None = None
    withheld: int | None = 0


class InitializeMint(Step):
    mint: str
    decimals: int


class InitializeAccount(Step):
    account: str
    mint: str
    owner: str


class SetOwner(Step):
    account: str
    former_owner: str
    owner: str


class Close(Step):
    account: str
    destination: str


class SyncNative(Step):
    account: str


class Unwrap(Step):
    account: str
    destination: str
    amount: int | None  # None for all of it.


class WithdrawExcess(Step):
    account: str
    destination: str


def steps(envelope: Envelope) -> Iterator[tuple[Instruction, Step]]:
    """In the order run. What cannot be read is left out, and the balances then speak for it."""
    if envelope.err is not None:
        return
    for instruction in _calls(envelope, _PROGRAMS):
        if instruction.data is None or instruction.accounts is None or None in instruction.accounts:
            continue
        accounts = cast("list[str]", instruction.accounts)
        try:
            data = _from_base58(instruction.data)
            if instruction.program_id == SYSTEM:
                if payment := _system(data, accounts):
                    yield instruction, payment
                continue
            for part in _batch(data, accounts) if data[:1] == _BATCH else [(data, accounts)]:
                if step := _token(*part, may_withhold=instruction.program_id == TOKEN_2022):
                    yield instruction, step
        except (ValueError, IndexError, OverflowError, struct.error):
            continue


def memos(envelope: Envelope) -> list[str] | None:
    """Outer and inner, in order. Only a failed transaction can have one that is not UTF-8."""
    texts = []
    for instruction in _calls(envelope, MEMO_PROGRAMS):
        if instruction.data is None:
            return None
        try:
            texts.append(_from_base58(instruction.data).decode(errors="replace"))
        except ValueError:
            return None
    return texts


def _calls(envelope: Envelope, programs: Collection[str]) -> list[Instruction]:
    calls = [each for each in envelope.instructions if each.program_id in programs]
    calls.sort(key=attrgetter("outer"))  # Stable, and the envelope lists the outer ones first.
    return calls


def _system(data: bytes, accounts: list[str]) -> Pay | None:
    match int.from_bytes(data[:4], "little"):
        case 2 | 5:  # Transfer, WithdrawNonceAccount
            return Pay(accounts[0], accounts[1], _u64(data, 4))
        case 0:  # CreateAccount
            return Pay(accounts[0], accounts[1], _u64(data, 4), _u64(data, 12))
        case 3:  # CreateAccountWithSeed
            seed_end = 44 + _u64(data, 36)
            return Pay(accounts[0], accounts[1], _u64(data, seed_end), _u64(data, seed_end + 8))
        case 11:  # TransferWithSeed
            return Pay(accounts[0], accounts[2], _u64(data, 4))
        case 13 if lamports := _u64(data, 4):  # CreateAccountAllowPrefund
            return Pay(accounts[1], accounts[0], lamports)
    return None


def _token(data: bytes, accounts: list[str], *, may_withhold: bool) -> Step | None:
    first = accounts[0]
    match data[0]:
        case 12:  # TransferChecked. A mint with a fee refuses the unchecked form.
            withheld = None if may_withhold and first != accounts[2] else 0
            amount = _u64(data, 1)
            return Send("transfer", first, accounts[2], accounts[1], amount, data[9], withheld)
        case 3:  # Transfer
            return Send("transfer", first, accounts[1], None, _u64(data, 1))
        case 9:
            return Close(first, accounts[1])
        case 16 | 18:
            return InitializeAccount(first, accounts[1], _address(data, 1))
        case 1:
            return InitializeAccount(first, accounts[1], accounts[2])
        case 17:
            return SyncNative(first)
        case 7 | 14 as tag:  # MintTo, MintToChecked
            decimals = data[9] if tag == 14 else None
            return Send("mint", None, accounts[1], first, _u64(data, 1), decimals)
        case 8 | 15 as tag:  # Burn, BurnChecked
            decimals = data[9] if tag == 15 else None
            return Send("burn", first, None, accounts[1], _u64(data, 1), decimals)
        case 0 | 20:
            return InitializeMint(first, data[1])
        case 6 if data[1:3] == _ACCOUNT_OWNER:
            return SetOwner(first, accounts[1], _address(data, 3))
        case 38:
            return WithdrawExcess(first, accounts[1])
        case 45:
            return Unwrap(first, accounts[1], _u64(data, 2) if data[1] else None)
        case 26 | 27 | 46:
            return _extension(data, accounts)
    return None


def _extension(data: bytes, accounts: list[str]) -> Send | None:
    first = accounts[0]
    match data[0], data[1]:
        case 26, 1:  # TransferCheckedWithFee
            fee = _u64(data, 11) if first != accounts[2] else 0
            return Send("transfer", first, accounts[2], accounts[1], _u64(data, 2), data[10], fee)
        case 26, 2 | 3:  # WithdrawWithheldTokensFromMint, WithdrawWithheldTokensFromAccounts
            return Send("transfer", None, accounts[1], first, None)
        case 27, 5:  # Deposit, into the account's confidential balance
            return Send("transfer", first, None, accounts[1], _u64(data, 2), data[10])
        case 27, 6:  # Withdraw, from it
            return Send("transfer", None, first, accounts[1], _u64(data, 2), data[10])
        case 46, 1 | 2:  # The permissioned Burn and BurnChecked
            return Send("burn", first, None, accounts[1], _u64(data, 2))
    return None


def _batch(data: bytes, accounts: list[str]) -> Iterator[tuple[bytes, list[str]]]:
    """Each part is its number of accounts, the length of its data, and its data."""
    at, used = 1, 0
    while at < len(data):
        count, end = data[at], at + 2 + data[at + 1]
        yield data[at + 2 : end], accounts[used : used + count]
        at, used = end, used + count


def _u64(data: bytes, offset: int) -> int:
    number: int = struct.unpack_from("<Q", data, offset)[0]
    return number


def _address(data: bytes, offset: int) -> str:
    return b58encode(struct.unpack_from("32s", data, offset)[0]).decode()


def _from_base58(text: str) -> bytes:
    digits = text.encode()
    if len(digits) <= _PIECE_DIGITS:
        return b58decode(digits)
    # Anyone can pad an instruction to 10 KiB, which based58 alone would take 0.1 s to read.
    number = 0
    for start in range(0, len(digits), _PIECE_DIGITS):
        piece = digits[start : start + _PIECE_DIGITS]
        number = number * 58 ** len(piece) + int.from_bytes(b58decode(piece))
    leading_zeros = len(digits) - len(digits.lstrip(b"1"))
    return number.to_bytes(leading_zeros + (number.bit_length() + 7) // 8)
