"""Rows as consumers see them: compact JSON with sorted keys.

Fields are declared in sorted order and stored JSON is spliced in, so nothing is sorted, and
an envelope is parsed only for its transfers.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from reeflog.base.packing import unpack
from reeflog.journal.database import Database
from reeflog.solana.envelope import Envelope, decode_envelope, with_every_key
from reeflog.solana.transfers import Entry, Transfer, Watched, entries, memos, transfers
from reeflog.solana.transfers.holdings import token_holdings

_encode = msgspec.json.Encoder().encode
_NULL = Raw(b"null")


class Stored(msgspec.Struct, gc=False):
    seq: int
    signature: str
    slot: int
    err: str | None
    source: str
    seal: str
    first_seen: int
    addresses: str
    replaces: int | None
    position: int | None
    late: int
    block_time: int | None
    payload_state: str
    account_state: str
    logs_truncated: int
    logs: bytes | None = None
    envelope: bytes | None = None
    owners: bytes | None = None
    account_data: bytes | None = None


COLUMNS = ", ".join(Stored.__struct_fields__)
COLUMNS_WITHOUT_CONTENT = ", ".join(Stored.__struct_fields__[:-4])


class _Event(msgspec.Struct, kw_only=True, gc=False):
    account_state: str | UnsetType | None = UNSET
    accounts: Raw | UnsetType = UNSET
    addresses: Raw
    block_time: int | None
    entries: list[Entry] | UnsetType | None = UNSET
    err: str | None
    first_seen: int
    late: bool | UnsetType = UNSET
    logs: Raw | UnsetType = UNSET
    logs_truncated: bool | UnsetType = UNSET
    memos: list[str] | UnsetType | None = UNSET
    payload_state: str | UnsetType | None = UNSET
    position: int | UnsetType | None = UNSET
    replaces: int | None
    seal: str
    seq: int
    signature: str
    slot: int
    source: str
    transfers: list[Transfer] | UnsetType | None = UNSET


def _entries(db: Database, stored: Stored, envelope: Envelope) -> list[Entry] | None:
    """Of the event's addresses, and of any other that was watched in its slot.

    An event gains each address as that one's stream or listing reports it, and may be read sooner.
    A removed address is what it last was.
    """
    changed = {each.address for each in envelope.lamport_changes or ()}
    for each in token_holdings(envelope):
        changed.update((each.account, each.former_owner, each.owner))
    rows = db.execute(
        """SELECT address, label, wallet AND coalesce(wallet_slot, origin_slot) <= ?1
           FROM json_each(?4) CROSS JOIN addresses ON address = value WHERE origin_slot <= ?1
           UNION ALL
           SELECT value, label, coalesce(wallet, (
               SELECT wallet FROM removals WHERE address = value ORDER BY version DESC LIMIT 1
           )) OR EXISTS (
               SELECT 1 FROM mentions WHERE (address, slot, seq) = (value, ?1, ?2) AND via > '')
           FROM json_each(?3) LEFT JOIN addresses ON addresses.address = value""",
        (stored.slot, stored.seq, stored.addresses, _encode(changed).decode()),
    )
    watched = {address: Watched(address, label, bool(wallet)) for address, label, wallet in rows}
    return entries(envelope, stored.signature, watched.values())


def event_json(
    db: Database, stored: Stored, *, content: bool, logs: bool, settled: bool, moves: bool
) -> bytes:
    """With `moves`, the row has its entries, its transfers and its memos."""
    envelope = unpack(stored.envelope) if stored.envelope else None
    event = _Event(
        addresses=Raw(stored.addresses),
        block_time=stored.block_time,
        err=stored.err,
        first_seen=stored.first_seen,
        replaces=stored.replaces,
        seal=stored.seal,
        seq=stored.seq,
        signature=stored.signature,
        slot=stored.slot,
        source=stored.source,
    )
    if settled:
        event.position = stored.position
        event.late = bool(stored.late)
    if content:
        event.payload_state = None if stored.payload_state == "owed" else stored.payload_state
        event.account_state = None if stored.account_state == "owed" else stored.account_state
        event.accounts = _envelope(envelope, stored) if envelope else _NULL
    if logs:
        event.logs = Raw(unpack(stored.logs)) if stored.logs else _NULL
        event.logs_truncated = bool(stored.logs_truncated)
    if moves:
        event.entries = event.memos = event.transfers = None
        if envelope:
            parsed = decode_envelope(envelope)
            event.entries = _entries(db, stored, parsed)
            event.memos, event.transfers = memos(parsed), transfers(parsed)
    return _encode(event)


def entry_ids(db: Database, stored: Stored | None) -> list[str] | None:
    """None if the event is pruned, or has no envelope that can tell."""
    if stored is None or stored.envelope is None:
        return None
    found = _entries(db, stored, decode_envelope(unpack(stored.envelope)))
    return None if found is None else [entry.id for entry in found]


def retraction_json(stored: Sequence[Any], entry_ids: list[str] | None) -> bytes:
    reorg_id, seq, signature, slot, reason, replaced_by, detected_at, endpoint, detail = stored
    return _encode(
        {
            "detail": detail,
            "detected_at": detected_at,
            "entry_ids": entry_ids,
            "reason": reason,
            "reorg_id": reorg_id,
            "replaced_by": replaced_by,
            "seq": seq,
            "signature": signature,
            "slot": slot,
            "status_source": endpoint,
            "tx_source": endpoint,
        }
    )


def _envelope(envelope: bytes, stored: Stored) -> Raw:
    # These two keys sort before every key of the envelope.
    return Raw(
        b'{"account_data":%b,"account_owners":%b,%b'
        % (
            unpack(stored.account_data) if stored.account_data else b"null",
            unpack(stored.owners) if stored.owners else b"null",
            with_every_key(envelope)[1:],
        )
    )
