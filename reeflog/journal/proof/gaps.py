"""Gap episodes: the operator's record of when the socket could not be relied on.

They change nothing about what is audited. Episodes that overlap are one record.
"""

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import Span
from reeflog.messages.audit import Unreachable
from reeflog.messages.ingest import StreamsDown, StreamsUp

HOLE = "hole"


def streams_down(change: Change, down: StreamsDown) -> None:
    db = change.db
    if db.value("SELECT 1 FROM gaps WHERE last_slot IS NULL"):
        return
    unproven = db.fact("complete_through_slot") + 1
    first = unproven if down.first_slot is None else down.first_slot
    # The audit may have seen a stalled socket's holes before the stall itself was noticed, and a
    # socket that came back but never delivered has not ended its episode.
    same = db.column(
        """SELECT id FROM gaps WHERE (last_slot > ?1 AND cause = ?2)
           OR (last_slot >= ?1 AND cause = ?3) ORDER BY first_slot""",
        first,
        HOLE,
        down.cause,
    )
    if not same:
        _open(change, down.cause, first, None)
        return
    db.executemany("DELETE FROM gaps WHERE id = ?", [(extra,) for extra in same[1:]])
    db.run(
        """UPDATE gaps SET cause = ?, first_slot = min(first_slot, ?), last_slot = NULL,
           closed_at = NULL WHERE id = ?""",
        down.cause,
        first,
        same[0],
    )
    change.announce("gap.widened", id=same[0], cause=down.cause, first_slot=first)


def streams_up(change: Change, up: StreamsUp) -> None:
    change.db.run("UPDATE gaps SET last_slot = max(first_slot, ?) WHERE last_slot IS NULL", up.slot)


def outages(db: Database, within: Span) -> list[Span]:
    """Where no socket was delivering."""
    return db.rows_as(
        Span,
        """SELECT first_slot, coalesce(last_slot, ?1) FROM gaps
           WHERE (last_slot >= ?2 OR last_slot IS NULL) AND first_slot <= ?1 AND cause != ?3""",
        within.last,
        within.first,
        HOLE,
    )


def note_hole(change: Change, listing: Span, first_missing: int) -> None:
    """Record that a listing found events which a live socket did not deliver."""
    widened = change.db.run(
        """UPDATE gaps SET first_slot = min(first_slot, ?1), last_slot = max(last_slot, ?2),
           closed_at = NULL WHERE id = (
               SELECT max(id) FROM gaps WHERE last_slot >= ?3 - 1 AND first_slot <= ?2 + 1
               AND cause = ?4)""",
        first_missing,
        listing.last,
        listing.first,
        HOLE,
    )
    if not widened:
        _open(change, HOLE, first_missing, listing.last)


def unreachable(change: Change, found: Unreachable) -> None:
    span = Span(found.first_slot, found.last_slot)
    coverage.cut(change.db, "relistings", found.address, span)  # No second listing can be had.
    on_record = change.db.value(
        """SELECT 1 FROM gaps WHERE closed_at IS NULL
           AND (last_slot >= ? OR last_slot IS NULL) AND first_slot <= ?""",
        *span,
    )
    if not on_record and not coverage.is_proven(change.db, span):
        _open(change, HOLE, *span)  # The socket was up, but nothing can vouch for it now.
    for gap_id in change.db.column(
        """UPDATE gaps SET detail = ?1 WHERE closed_at IS NULL AND detail IS NOT ?1
           AND (last_slot >= ?2 OR last_slot IS NULL) AND first_slot <= ?3 RETURNING id""",
        found.detail,
        *span,
    ):
        change.announce("gap.unreachable", id=gap_id, detail=found.detail)


def close_proven(change: Change) -> None:
    db = change.db
    ended = db.rows(
        """SELECT id, first_slot, last_slot FROM gaps INDEXED BY gaps_open
           WHERE closed_at IS NULL AND last_slot IS NOT NULL AND NOT EXISTS (
               SELECT 1 FROM waiting WHERE slot BETWEEN first_slot AND last_slot)"""
    )
    for gap_id, first, last in ended:
        if coverage.is_proven(db, Span(first, last)):
            db.run("UPDATE gaps SET closed_at = ? WHERE id = ?", change.now_ms, gap_id)
            change.announce("gap.closed", id=gap_id, slots=str(Span(first, last)))


def _open(change: Change, cause: str, first: int, last: int | None) -> None:
    gap_id = change.db.value(
        "INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, NULL, NULL) RETURNING id",
        cause,
        first,
        last,
        change.now_ms,
    )
    change.announce("gap.opened", id=gap_id, cause=cause, first_slot=first, last_slot=last)
