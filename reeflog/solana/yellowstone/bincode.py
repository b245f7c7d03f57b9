"""A transaction's error: from the bincode that gRPC carries to the JSON that JSON-RPC gives."""

from typing import Any

from reeflog.solana.yellowstone.errors import INSTRUCTION_ERRORS, TRANSACTION_ERRORS


def decode_error(raw: bytes) -> Any:
    """Bytes that we cannot read are kept whole, so that a failure never passes for a success."""
    return _transaction_error(raw) or {"Unknown": raw.hex()}


def _transaction_error(raw: bytes) -> Any:
    name, payload = _variant(raw, TRANSACTION_ERRORS)
    match name:
        case "InstructionError":
            cause = _instruction_error(payload[1:])
            return {name: [payload[0], cause]} if cause else None
        case "DuplicateInstruction":
            return {name: payload[0]} if len(payload) == 1 else None
        case "InsufficientFundsForRent" | "ProgramExecutionTemporarilyRestricted":
            return {name: {"account_index": payload[0]}} if len(payload) == 1 else None
    return None if payload else name


def _instruction_error(raw: bytes) -> Any:
    name, payload = _variant(raw, INSTRUCTION_ERRORS)
    match name:
        case "Custom":
            return {name: _number(payload)} if len(payload) == 4 else None
        case "BorshIoError" if payload:  # Only older nodes add a text.
            text = _text(payload)
            return None if text is None else {name: text}
    return None if payload else name


def _variant(raw: bytes, names: list[str]) -> tuple[str | None, bytes]:
    number = _number(raw[:4])
    return (names[number] if len(raw) >= 4 and number < len(names) else None), raw[4:]


def _text(raw: bytes) -> str | None:
    try:
        return raw[8:].decode() if _number(raw[:8]) == len(raw) - 8 else None
    except UnicodeDecodeError:
        return None


def _number(raw: bytes) -> int:
    return int.from_bytes(raw, "little")
