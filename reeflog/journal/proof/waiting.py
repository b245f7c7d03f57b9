"""Signatures that the audit found, kept outside the log so that they hold no consumer."""

import json

from msgspec.structs import replace

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.events import appending, recent
from reeflog.journal.proof import coverage, suspects
from reeflog.messages.audit import Entry
from reeflog.messages.ingest import TxRecord


def add(change: Change, entry: Entry, rank: int, address: str, source: str) -> bool:
    """Returns whether the signature is news."""
    db = change.db
    key = (entry.slot, entry.signature)
    known = db.value("SELECT addresses FROM waiting WHERE slot = ? AND signature = ?", *key)
    db.run(
        """INSERT INTO waiting
               (slot, signature, err, source, addresses, tx_index, listed_rank, block_time)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               err = excluded.err, addresses = excluded.addresses, tx_index = excluded.tx_index,
               listed_rank = excluded.listed_rank""",
        *key,
        entry.err,
        source,
        json.dumps(sorted({*json.loads(known or "[]"), address})),
        entry.tx_index,
        rank,
        entry.block_time,
    )
    return known is None


def is_contested(db: Database, slot: int, signature: str) -> bool:
    """If another event stands for this signature, put it on trial and make this one wait."""
    rival = recent.find(db, [signature]).get(signature) or recent.at(db, slot, signature)
    if rival:
        suspects.doubt(db, rival.seq)
        db.run(
            "UPDATE waiting SET rival = ? WHERE slot = ? AND signature = ?",
            rival.seq,
            slot,
            signature,
        )
    return rival is not None


def find(db: Database, slot: int, signature: str) -> TxRecord | None:
    """What the listing said, as a record without a payload."""
    row = db.row(
        "SELECT err, addresses, tx_index, block_time FROM waiting WHERE slot = ? AND signature = ?",
        slot,
        signature,
    )
    if row is None:
        return None
    err, addresses, tx_index, block_time = row
    return TxRecord(
        signature,
        slot,
        err,
        tuple(json.loads(addresses)),
        None,
        False,
        tx_index=tx_index,
        block_time=block_time,
    )


def admit(change: Change, listed: TxRecord, payload: TxRecord | None = None) -> int | None:
    """Move a waiting signature into the log. Returns its seq, or None if it has a rival."""
    if is_contested(change.db, listed.slot, listed.signature):
        return None
    source, rank = remove(change.db, listed.slot, listed.signature)
    record = listed
    if payload:
        index = payload.tx_index if listed.tx_index is None else listed.tx_index
        record = replace(
            payload,
            err=listed.err,
            addresses=listed.addresses,
            owners=(),
            tx_index=index,
            block_time=listed.block_time or payload.block_time,
        )
    change.tally[f"{source}_new"] += 1
    return appending.append(
        change, [appending.NewEvent(record, source, appending.final_seal(record.err), rank)]
    )


def remove(db: Database, slot: int, signature: str) -> tuple[str, int | None]:
    """Returns the source and the rank that the listing gave, if the signature was waiting."""
    row: tuple[str, int] | None = db.row(
        "DELETE FROM waiting WHERE slot = ? AND signature = ? RETURNING source, listed_rank",
        slot,
        signature,
    )
    return row or ("repair", None)


def distrust(db: Database, slot: int, signature: str) -> None:
    """The chain contradicts the listing that found this signature, so its slot is owed again."""
    if listed := find(db, slot, signature):
        remove(db, slot, signature)
        for address in listed.addresses:
            coverage.void(db, address, coverage.Span(slot, slot))
