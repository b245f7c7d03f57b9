"""A `getTransaction` result as Yellowstone would send it, in the fields that reeflog reads.

Like the rest of the simulated node, this shares no code with the parsing that it is there to test.
"""

import struct
from typing import Any

from based58 import b58decode

from reeflog.simnet.tx import Json, Tx, Version
from reeflog.solana.yellowstone import geyser_pb2 as wire
from reeflog.solana.yellowstone.errors import INSTRUCTION_ERRORS, TRANSACTION_ERRORS

CACHED_MAX = 8192


class Encoder:
    """Remembers its work, since a cycled replay sends the same content under new signatures."""

    def __init__(self) -> None:
        self._cache: dict[tuple[bytes, Version], bytes] = {}

    def encode(self, tx: Tx) -> bytes:
        key = tx.content.before_signature, tx.version
        if (cached := self._cache.get(key)) is None:
            if len(self._cache) >= CACHED_MAX:
                self._cache.clear()
            cached = self._cache[key] = encode_update(tx.result(), 0, 0)
        update = wire.Update.FromString(cached)
        update.transaction.slot, update.transaction.executed.index = tx.place
        update.transaction.executed.signature = _raw(tx.signature)
        return update.SerializeToString()


def encode_update(result: Json, slot: int, index: int) -> bytes:
    signed = result["transaction"]
    executed = wire.Executed(
        signature=_raw(signed["signatures"][0]),
        transaction=wire.Transaction(message=_message(signed["message"], result.get("version"))),
        meta=_meta(result["meta"]) if result["meta"] else None,
        index=index,
    )
    update = wire.TransactionUpdate(executed=executed, slot=slot)
    return wire.Update(transaction=update).SerializeToString()


def encode_error(err: Any) -> bytes:
    """`{"Unknown": hex}` sends just those bytes, as a node with a newer variant would."""
    match err:
        case {"Unknown": text}:
            return bytes.fromhex(text)
        case {"InstructionError": [index, cause]}:
            return struct.pack("<IB", 8, index) + _variant(cause, INSTRUCTION_ERRORS)
    return _variant(err, TRANSACTION_ERRORS)


def _variant(err: Any, names: list[str]) -> bytes:
    [(name, value)] = [(err, None)] if isinstance(err, str) else err.items()
    number = struct.pack("<I", names.index(name))
    match value:
        case int() if name == "Custom":
            return number + struct.pack("<I", value)
        case int(index) | {"account_index": index}:
            return number + struct.pack("<B", index)
        case str():
            return number + struct.pack("<Q", len(value.encode())) + value.encode()
    return number


def _message(message: Json, version: Version | None) -> wire.Message:
    header = message["header"]
    return wire.Message(
        header=wire.Header(
            signers=header["numRequiredSignatures"],
            readonly_signers=header["numReadonlySignedAccounts"],
            readonly_others=header["numReadonlyUnsignedAccounts"],
        ),
        account_keys=map(_raw, message["accountKeys"]),
        instructions=[_instruction(each, None) for each in message["instructions"]],
        versioned=isinstance(version, int),
        config=wire.Config() if version == 1 else None,
    )


def _meta(meta: Json) -> wire.Meta:
    inner, logs = meta.get("innerInstructions"), meta.get("logMessages")
    loaded = meta.get("loadedAddresses") or {}
    return wire.Meta(
        err=None if meta["err"] is None else wire.Error(bincode=encode_error(meta["err"])),
        fee=meta["fee"],
        pre_balances=meta["preBalances"],
        post_balances=meta["postBalances"],
        inner_instructions=map(_inner_instructions, inner or ()),
        inner_instructions_none=inner is None,
        log_messages=logs,
        log_messages_none=logs is None,
        pre_token_balances=map(_token_balance, meta.get("preTokenBalances") or ()),
        post_token_balances=map(_token_balance, meta.get("postTokenBalances") or ()),
        loaded_writable=map(_raw, loaded.get("writable", ())),
        loaded_readonly=map(_raw, loaded.get("readonly", ())),
        compute_units_consumed=meta.get("computeUnitsConsumed"),
    )


def _inner_instructions(group: Json) -> wire.InnerInstructions:
    calls = [_instruction(each, each.get("stackHeight")) for each in group["instructions"]]
    return wire.InnerInstructions(index=group["index"], instructions=calls)


def _instruction(instruction: Json, stack_height: int | None) -> wire.Instruction:
    return wire.Instruction(
        program_id_index=instruction["programIdIndex"],
        accounts=bytes(instruction["accounts"]),
        data=_raw(instruction["data"]),
        stack_height=stack_height,
    )


def _token_balance(balance: Json) -> wire.TokenBalance:
    amount = balance["uiTokenAmount"]
    return wire.TokenBalance(
        account_index=balance["accountIndex"],
        mint=balance["mint"],
        token_amount=wire.TokenAmount(amount=amount["amount"], decimals=amount.get("decimals")),
        owner=balance.get("owner"),
        program_id=balance.get("programId"),
    )


def _raw(text: str) -> bytes:
    return b58decode(text.encode())
