"""Rows as the Python client hands them out: the keys of `reeflog tail`, as attributes.

Unknown keys are ignored and states are plain strings, so a later journal's rows still decode.
"""

from typing import Any

import msgspec

from reeflog.solana.envelope import Envelope
from reeflog.solana.transfers import Entry, Transfer


class _Row(msgspec.Struct, frozen=True):
    pass


class EnrichedEnvelope(Envelope, frozen=True):
    """With the two keys that the journal stores apart, since they are fetched later."""

    account_owners: dict[str, Any] | None = None
    account_data: dict[str, Any] | None = None


class Event(_Row, frozen=True):
    seq: int
    signature: str
    slot: int
    err: str | None  # JSON text.
    source: str
    seal: str
    first_seen: int
    addresses: list[str]
    replaces: int | None
    # Left out with `logs=False`.
    logs: list[str] | None = None
    logs_truncated: bool = False
    payload_state: str | None = None
    accounts: EnrichedEnvelope | None = None
    account_state: str | None = None
    # On the settled channel only.
    position: int | None = None
    late: bool = False
    # With `idl=` or `decoder=` only.
    decoded: Any = None
    block_time: int | None = None  # Unix seconds; known once it is settled.
    # With `transfers=True` only. None if the envelope cannot be had, or cannot tell.
    entries: list[Entry] | None = None
    transfers: list[Transfer] | None = None
    memos: list[str] | None = None


class Retraction(_Row, frozen=True):
    reorg_id: int
    seq: int  # Of the event that is taken back.
    signature: str
    slot: int
    reason: str
    replaced_by: int | None
    detected_at: int
    status_source: str
    tx_source: str
    detail: str
    entry_ids: list[str] | None = None  # Of the entries that it takes back.


decode_event = msgspec.json.Decoder(Event).decode
decode_retraction = msgspec.json.Decoder(Retraction).decode
