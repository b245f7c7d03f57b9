"""Finding any kept event by its signature.

An index led by the signature would scatter its writes over ever more pages as the journal grows.
This one is led by a band of seqs, so a step writes only to the newest band, and a look-up probes
each band once. It trails the log, and the events past its end are searched directly.
"""

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.messages.signatures import IndexSignatures

EVENTS_PER_STEP = 2048
BAND_BITS = 16  # A band fills about a megabyte.
KEY_CHARS = 6


def seqs_of(db: Database, signature: str) -> list[int]:
    """Oldest first. There are several if the transaction was retracted and came back."""
    return db.column(
        f"""SELECT seq FROM signature_bands CROSS JOIN signatures USING (band)
                CROSS JOIN events USING (seq)
            WHERE key = substr(?1, -{KEY_CHARS}) AND signature = ?1
            UNION ALL SELECT seq FROM events NOT INDEXED WHERE seq > ?2 AND signature = ?1
            ORDER BY 1""",
        signature,
        indexed_through(db),
    )


def waiting_slot(db: Database, signature: str) -> int | None:
    """Where the audit has found a signature that is not yet an event."""
    slot: int | None = db.value("SELECT slot FROM waiting WHERE signature = ? LIMIT 1", signature)
    return slot


def indexed_through(db: Database) -> int:
    return db.value("SELECT last_seq FROM signature_bands ORDER BY band DESC LIMIT 1") or 0


def is_step_due(db: Database) -> bool:
    """Whole steps only, since a short one would write nearly as many pages."""
    return db.counter("seq") - indexed_through(db) >= EVENTS_PER_STEP and bool(
        _end_of_step(db, EVENTS_PER_STEP)
    )


def extend(change: Change, step: IndexSignatures) -> None:
    db = change.db
    unindexed = "FROM events NOT INDEXED WHERE seq > ? AND seq <= ?"
    seqs = (indexed_through(db), _end_of_step(db, step.events) or 0)
    db.run(
        f"""INSERT INTO signatures
            SELECT seq >> {BAND_BITS}, substr(signature, -{KEY_CHARS}), seq {unindexed}""",
        *seqs,
    )
    db.run(
        f"""INSERT OR REPLACE INTO signature_bands
            SELECT seq >> {BAND_BITS}, max(seq) {unindexed} GROUP BY 1""",
        *seqs,
    )


def prune(db: Database, through_seq: int) -> None:
    """A band goes with the last of its events."""
    sql = "DELETE FROM signature_bands WHERE last_seq <= ? RETURNING band"
    db.executemany("DELETE FROM signatures WHERE band = ?", db.rows(sql, through_seq))


def _end_of_step(db: Database, events: int) -> int | None:
    sql = "SELECT seq FROM events WHERE seq > ? ORDER BY seq LIMIT 1 OFFSET ?"
    last: int | None = db.value(sql, indexed_through(db), events - 1)
    return last
