"""From a gRPC update to the transaction that `getTransaction` would give, less its block time.

This runs for every transaction in the stream. A protobuf field is built anew at each access, and
a slice of a repeated field is quicker than a walk over it; hence the locals and the `[:]`.
"""

from collections.abc import Sequence
from functools import lru_cache

from based58 import b58encode

from reeflog.solana.transaction import (
    Header,
    InnerInstructions,
    Instruction,
    LoadedAddresses,
    Message,
    Meta,
    Signed,
    TokenAmount,
    TokenBalance,
    Transaction,
)
from reeflog.solana.yellowstone import base58
from reeflog.solana.yellowstone import geyser_pb2 as wire
from reeflog.solana.yellowstone.bincode import decode_error

NUMBER_MAX = 2**62  # Of a slot or an index, as over JSON-RPC.
DATA_MAX_BYTES = 16 * 1024  # Base58 is quadratic. The runtime allows an instruction 10 KiB.


class Malformed(Exception):
    """An update that no Solana node can have made."""


def to_transaction(update: wire.TransactionUpdate) -> Transaction:
    executed = update.executed
    signature, message = executed.signature, executed.transaction.message
    if len(signature) != 64 or not any(signature):
        raise Malformed("a transaction has no valid signature")
    if not message.account_keys:
        raise Malformed("a transaction has no accounts")
    return Transaction(
        Signed([b58encode(signature).decode()], _message(message)),
        _meta(executed.meta) if executed.HasField("meta") else None,
        slot=bounded(update.slot),
        transaction_index=bounded(executed.index),
        version=1 if message.HasField("config") else 0 if message.versioned else "legacy",
    )


def bounded(number: int) -> int:
    if number > NUMBER_MAX:
        raise Malformed(f"{number} is too large for a slot or an index")
    return number


def _message(message: wire.Message) -> Message:
    header = message.header
    return Message(
        [*_addresses(message.account_keys)],
        _instructions(message.instructions),
        Header(header.signers, header.readonly_signers, header.readonly_others)
        if message.HasField("header")
        else None,
    )


def _meta(meta: wire.Meta) -> Meta:
    inner = [
        InnerInstructions(group.index, _instructions(group.instructions))
        for group in meta.inner_instructions[:]
    ]
    return Meta(
        err=decode_error(meta.err.bincode) if meta.HasField("err") else None,
        fee=meta.fee,
        pre_balances=meta.pre_balances[:],
        post_balances=meta.post_balances[:],
        log_messages=None if meta.log_messages_none else meta.log_messages[:],
        inner_instructions=None if meta.inner_instructions_none else inner,
        pre_token_balances=_token_balances(meta.pre_token_balances),
        post_token_balances=_token_balances(meta.post_token_balances),
        loaded_addresses=LoadedAddresses(
            _addresses(meta.loaded_writable), _addresses(meta.loaded_readonly)
        ),
        compute_units_consumed=meta.compute_units_consumed
        if meta.HasField("compute_units_consumed")
        else None,
    )


def _addresses(keys: Sequence[bytes]) -> list[str]:
    return list(map(_address, keys[:]))


@lru_cache(maxsize=4096)  # Programs, mints and pools recur.
def _address(key: bytes) -> str:
    if len(key) != 32:
        raise Malformed(f"an account key has {len(key)} bytes")
    return b58encode(key).decode()


def _instructions(instructions: Sequence[wire.Instruction]) -> list[Instruction]:
    return [
        Instruction(
            each.program_id_index, [*each.accounts], _data(each.data), each.stack_height or None
        )
        for each in instructions[:]
    ]


def _data(data: bytes) -> str:
    if len(data) > DATA_MAX_BYTES:
        raise Malformed(f"an instruction has {len(data)} bytes of data")
    return base58.encode(data)


def _token_amount(amount: wire.TokenAmount) -> TokenAmount:
    return TokenAmount(amount.amount, amount.decimals)


def _token_balances(balances: Sequence[wire.TokenBalance]) -> list[TokenBalance]:
    return [
        TokenBalance(
            each.account_index,
            each.mint,
            _token_amount(each.token_amount),
            each.owner or None,
            each.program_id or None,
        )
        for each in balances[:]
    ]
