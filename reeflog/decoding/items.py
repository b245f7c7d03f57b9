"""Flat items: each event or instruction of a decoded row as a record of its own, counted once."""

from typing import Any

import msgspec

from reeflog.decoding.decoder import State
from reeflog.decoding.model import Kind


class Item(msgspec.Struct, frozen=True):
    """Fields are declared in sorted order, as in a row."""

    accounts: dict[str, str | None] | None  # None for an event.
    block_time: int | None
    fields: Any  # An event's fields, or an instruction's arguments.
    happened: bool
    id: str
    idl: str | None
    kind: Kind
    name: str | None
    program: str
    raw: str | None
    reason: str | None
    remaining_accounts: list[str | None]
    seq: int
    signature: str
    slot: int
    source: str | None  # None for an instruction.
    state: State


def items_of(row: dict[str, Any], kind: Kind) -> list[Item]:
    """Also those that did not happen, and those that could not be read."""
    block_time = row.get("block_time")
    if block_time is None and row.get("accounts"):
        block_time = row["accounts"]["block_time"]
    return [
        Item(
            accounts=each.get("accounts"),
            block_time=block_time,
            fields=each["fields" if kind == "event" else "args"],
            happened=each["happened"],
            id=f"{row['signature']}:{_place(each)}",
            idl=each["idl"],
            kind=kind,
            name=each["name"],
            program=each["program"],
            raw=each["raw"],
            reason=each["reason"],
            remaining_accounts=each.get("remaining_accounts", []),
            seq=row["seq"],
            signature=row["signature"],
            slot=row["slot"],
            source=each.get("source"),
            state=each["state"],
        )
        for each in row["decoded"][f"{kind}s"]
        if not each.get("duplicate")
    ]


def has_all_items(row: dict[str, Any], kind: Kind) -> bool:
    """False if the transaction may have more of them than the row shows."""
    return bool(row["decoded"][f"{kind}s_complete"])


def _place(decoded: dict[str, Any]) -> str:
    """A place in the transaction, which depends on neither the IDLs nor the other items."""
    if "log_index" in decoded:
        return f"log.{decoded['log_index']}"
    inner = decoded["inner_index"]
    return f"ix.{decoded['outer']}" if inner is None else f"ix.{decoded['outer']}.{inner}"
