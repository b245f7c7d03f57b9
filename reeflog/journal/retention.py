"""Pruning: the oldest events go, a few at a time, and SQLite reuses their pages.

It stops at the first event that anyone is still owed, so each channel keeps an unbroken tail and
one number says where it now begins.
"""

from itertools import takewhile
from typing import NamedTuple

from reeflog.journal import recent
from reeflog.journal.change import Change
from reeflog.journal.database import Database, Fact
from reeflog.messages.findings import Bookmark, Prune

EVENTS_PER_STEP = 500


class Old(NamedTuple):
    seq: int
    slot: int
    first_seen: int
    position: int | None
    reorg_id: int
    open: bool


def bookmark(change: Change, mark: Bookmark) -> None:
    key = (mark.name, mark.channel)
    if mark.value is None:
        change.db.run("DELETE FROM bookmarks WHERE name = ? AND channel = ?", *key)
    else:
        change.db.run("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?)", *key, mark.value)


def used_bytes(db: Database) -> int:
    return int((db.pragma("page_count") - db.pragma("freelist_count")) * db.pragma("page_size"))


def prunable(db: Database, limit: Prune) -> tuple[list[Old], str | None]:
    """The events that the next step would remove, and what stops it if a limit asks for more."""
    too_big = limit.max_bytes is not None and used_bytes(db) > limit.max_bytes
    rows = db.rows(
        """SELECT seq, slot, first_seen, position, reorg_id,
               payload_state = 'owed' OR seq IN (SELECT seq FROM suspects)
           FROM events ORDER BY seq LIMIT ?""",
        EVENTS_PER_STEP,
    )
    cutoff = limit.before_ms or 0
    due = list(takewhile(lambda old: too_big or old.first_seen < cutoff, map(Old._make, rows)))
    watermark = db.fact("complete_through_slot")
    marks = db.rows("SELECT name, channel, value FROM bookmarks")
    # The second listing of a slot would take its pruned events for missing ones.
    unconfirmed = db.value("SELECT min(first_slot) FROM relistings")
    for count, old in enumerate(due):
        stands = not old.reorg_id
        if old.open or (stands and (old.position is None or old.slot > watermark)):
            return due[:count], f"seq {old.seq} is not settled, or its payload is owed"
        if stands and unconfirmed is not None and old.slot >= unconfirmed:
            return due[:count], f"slot {unconfirmed} is owed its second listing"
        ids = {"events": old.seq, "settled": old.position or 0, "reorgs": old.reorg_id}
        for name, channel, value in marks:
            if ids[channel] > value:
                return due[:count], f"seq {old.seq} is still owed to {name}"
    return due, None


def prune(change: Change, limit: Prune) -> None:
    db = change.db
    doomed, _ = prunable(db, limit)
    if not doomed:
        return
    last = doomed[-1].seq
    recent.forget(db, "seq <= ?", last)
    db.run("DELETE FROM events WHERE seq <= ?", last)
    _raise_edge(db, "pruned_events", last)
    _raise_edge(db, "pruned_settled", max(old.position or 0 for old in doomed))
    _raise_edge(db, "pruned_slot", max(0 if old.reorg_id else old.slot for old in doomed))
    # Retractions go in their own order, up to the first whose event is still here.
    kept = db.value("SELECT min(reorg_id) FROM retractions WHERE seq > ?", last)
    gone = db.column(
        "DELETE FROM retractions WHERE reorg_id < coalesce(?, reorg_id + 1) RETURNING reorg_id",
        kept,
    )
    _raise_edge(db, "pruned_reorgs", max(gone, default=0))
    db.run(
        "DELETE FROM gaps WHERE last_slot <= ? AND closed_at IS NOT NULL", db.fact("pruned_slot")
    )
    change.tally["pruned"] += len(doomed)


def _raise_edge(db: Database, edge: Fact, value: int) -> None:
    if value > (db.fact(edge) or 0):
        db.set_fact(edge, value)
