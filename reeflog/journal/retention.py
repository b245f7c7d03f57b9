"""Pruning: the oldest events go, a few at a time, and SQLite reuses their pages.

It stops at the first event that anyone is still owed, so each channel keeps an unbroken tail and
one number says where it now begins.
"""

from itertools import takewhile
from typing import NamedTuple

from reeflog.journal import bookmarks, signatures
from reeflog.journal.bookmarks import Place
from reeflog.journal.change import Change
from reeflog.journal.database import Database, Fact
from reeflog.journal.events import mentions, recent
from reeflog.journal.proof import balances, coverage, histories
from reeflog.journal.webhooks import deliveries, receipts
from reeflog.messages.commands import Bookmark, Prune

EVENTS_PER_STEP = 500
DAY_MS = 86_400_000
MEGABYTE = 1_000_000


class Old(NamedTuple):
    seq: int
    slot: int
    first_seen: int
    position: int | None
    reorg_id: int
    payload_state: str


class Step(NamedTuple):
    events: list[Old]
    held_by: str | None  # Why it takes fewer than the limit asks for.


def limit_of(days: int | None, megabytes: int | None, now_ms: int) -> Prune:
    return Prune(
        before_ms=None if days is None else now_ms - days * DAY_MS,
        max_bytes=None if megabytes is None else megabytes * MEGABYTE,
    )


def bookmark(change: Change, mark: Bookmark) -> None:
    key = (mark.name, mark.channel)
    if mark.value is None:
        change.db.run("DELETE FROM bookmarks WHERE name = ? AND channel = ?", *key)
    else:
        change.db.run("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?)", *key, mark.value)


def used_bytes(db: Database) -> int:
    return int((db.pragma("page_count") - db.pragma("freelist_count")) * db.pragma("page_size"))


def file_bytes(db: Database) -> int:
    return int(db.pragma("page_count") * db.pragma("page_size"))


def next_step(db: Database, limit: Prune) -> Step:
    too_big = limit.max_bytes is not None and used_bytes(db) > limit.max_bytes
    rows = db.rows(
        f"SELECT {', '.join(Old._fields)} FROM events ORDER BY seq LIMIT ?", EVENTS_PER_STEP
    )
    cutoff = limit.before_ms or 0
    due = list(takewhile(lambda old: too_big or old.first_seen < cutoff, map(Old._make, rows)))
    if not due:
        return Step([], "no event is left to prune" if too_big else None)
    open_slot, marks = _first_open_slot(db), _marks(db)
    for count, old in enumerate(due):
        if held_by := _hold(old, open_slot, marks):
            return Step(due[:count], held_by)
    return Step(due, None)


def prune(change: Change, limit: Prune) -> None:
    db = change.db
    doomed = next_step(db, limit).events
    if not doomed:
        return
    last = doomed[-1].seq
    recent.forget(db, "seq <= ?", last)
    mentions.prune(db, last)
    signatures.prune(db, last)
    db.run("DELETE FROM events WHERE seq <= ?", last)
    _raise_edge(db, "pruned_events", last)
    _raise_edge(db, "pruned_settled", max(old.position or 0 for old in doomed))
    _raise_edge(db, "pruned_slot", max(0 if old.reorg_id else old.slot for old in doomed))
    histories.write_off_pruned(db)
    balances.prune(db, last)
    _prune_retractions(db, last)
    db.run(
        "DELETE FROM gaps WHERE last_slot <= ? AND closed_at IS NOT NULL", db.fact("pruned_slot")
    )
    receipts.prune(db)
    change.tally["pruned"] += len(doomed)


def _first_open_slot(db: Database) -> tuple[int, str]:
    """The lowest slot that the audit may have to read again, and why.

    It never goes below a pruned event, so pruning one at or above this slot would write off a debt.
    The watermark alone does not tell: it stays where it is when a listing below it proves unsound.
    """
    relisting, waiting, suspect = db.row(
        """SELECT (SELECT min(first_slot) FROM relistings), (SELECT min(slot) FROM waiting),
                  (SELECT min(first_slot) FROM suspects)"""
    )
    unproven = min(coverage.proven_through(db), db.fact("complete_through_slot")) + 1
    candidates = [
        (suspect, "has an event in doubt"),
        (waiting, "has a signature that waits for its payload"),
        (relisting, "is owed its second listing"),
        (unproven, "is not proven"),
    ]
    return min((each for each in candidates if each[0] is not None), key=lambda each: each[0])


def _marks(db: Database) -> list[Place]:
    return bookmarks.places(db) + deliveries.bookmarks(db)


def _hold(old: Old, open_slot: tuple[int, str], marks: list[Place]) -> str | None:
    if not old.reorg_id:
        slot, why = open_slot
        if old.position is None:
            return f"seq {old.seq} is not settled"
        if old.payload_state == "owed":
            return f"the payload of seq {old.seq} is owed"
        if old.slot >= slot:
            return f"slot {slot} {why}"
    ids = {"events": old.seq, "settled": old.position or 0, "reorgs": old.reorg_id}
    for mark in marks:
        if ids[mark.channel] > mark.after:
            return f"seq {old.seq} is still owed to {mark.consumer}"
    return None


def _prune_retractions(db: Database, last_seq: int) -> None:
    """They go in their own order, up to the first whose event is kept or that a reader is owed."""
    kept = db.value("SELECT min(reorg_id) - 1 FROM retractions WHERE seq > ?", last_seq)
    read = [mark.after for mark in _marks(db) if mark.channel == "reorgs"]
    through = min([db.counter("reorg_id") if kept is None else kept, *read])
    gone = db.column("DELETE FROM retractions WHERE reorg_id <= ? RETURNING reorg_id", through)
    _raise_edge(db, "pruned_reorgs", max(gone, default=0))


def _raise_edge(db: Database, edge: Fact, value: int) -> None:
    if value > (db.fact(edge) or 0):
        db.set_fact(edge, value)
