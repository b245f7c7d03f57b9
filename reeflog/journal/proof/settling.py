"""Advancing `complete_through_slot`, and appending what it passes to the settled channel."""

from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.events import recent
from reeflog.journal.proof import coverage, histories, suspects
from reeflog.journal.reader import past
from reeflog.messages.audit import Ordered

EVENTS_PER_STEP = 100  # New events wait behind a commit, so it is kept to a few milliseconds.
BLOCKS_PER_STEP = 16


class Sealed(NamedTuple):
    seq: int
    slot: int
    listings: str  # Those that have it. Ranks compare only within one.
    tx_index: int | None
    listed_rank: int | None


def chain_order(events: list[Sealed]) -> list[Sealed] | None:
    """The events of one slot in block order, or None if only the block can tell."""
    if len(events) == 1:
        return events
    if all(event.tx_index is not None for event in events):
        return sorted(events, key=lambda event: event.tx_index or 0)
    ranks = {event.listed_rank for event in events} - {None}
    if len({event.listings for event in events}) == 1 and len(ranks) == len(events):
        return sorted(events, key=lambda event: event.listed_rank or 0)
    return None


def advance(change: Change) -> bool:
    """Take one step. Returns whether there is more to do at once."""
    db = change.db
    watermark = db.fact("complete_through_slot")
    if watermark is None:
        return False
    through = max(watermark, _ceiling(db, watermark))
    ready: list[Sealed] = []
    unordered: list[int] = []
    more = False
    with closing(_unsettled(db, through)) as rows:
        for slot, group in groupby(map(Sealed._make, rows), lambda event: event.slot):
            if len(ready) >= EVENTS_PER_STEP or len(unordered) >= BLOCKS_PER_STEP:
                through = min(through, slot - 1)
                more = not unordered
                break
            events = list(group)
            # Behind the watermark the place in the channel is lost already.
            ordered = chain_order(events) or (events if slot <= watermark else None)
            if ordered is None:
                through = min(through, slot - 1)
                unordered.append(slot)
            elif not unordered:
                ready += ordered
    db.run("DELETE FROM unordered")
    db.executemany("INSERT INTO unordered VALUES (?)", [(slot,) for slot in unordered])
    _settle(change, ready, watermark)
    if through > watermark:
        db.set_fact("complete_through_slot", through)
    return more


def order(change: Change, block: Ordered) -> None:
    db = change.db
    places = {signature: place for place, signature in enumerate(block.signatures)}
    for seq, signature in db.rows(
        "SELECT seq, signature FROM events WHERE slot = ? AND reorg_id = 0", block.slot
    ):
        if signature in places:
            db.run("UPDATE events SET tx_index = ? WHERE seq = ?", places[signature], seq)
        else:
            suspects.doubt(db, seq)


def _ceiling(db: Database, watermark: int) -> int:
    """The proof, cut short below the first thing above the watermark that is still open."""
    open_slots = db.row(
        """SELECT (SELECT min(slot) FROM waiting WHERE slot > ?1),
                  (SELECT min(first_slot) FROM suspects WHERE last_slot > ?1),
                  (SELECT min(slot) FROM events INDEXED BY events_unsealed
                   WHERE slot > ?1 AND (seal = 'confirmed' OR seal = 'missing'))""",
        watermark,
    )
    below = (slot - 1 for slot in open_slots if slot is not None)
    return min([coverage.proven_through(db), *below])


def _unsettled(db: Database, through: int) -> Any:
    return db.execute(
        """SELECT seq, slot, (
                   SELECT group_concat(address || via)
                   FROM json_each(events.addresses) CROSS JOIN mentions
                   WHERE (address, mentions.slot, mentions.seq) = (value, events.slot, events.seq)
               ), tx_index, listed_rank
           FROM events INDEXED BY events_unsettled
           WHERE position IS NULL AND (seal = 'finalized' OR seal = 'error') AND slot <= ?
               AND seq NOT IN (SELECT seq FROM suspects)
           ORDER BY slot""",
        (through,),
    )


def _settle(change: Change, events: list[Sealed], watermark: int) -> None:
    db = change.db
    origin = db.fact("origin_slot")
    watermark = max(watermark, db.fact("mended_through_slot") or 0)
    late = [event for event in events if event.slot <= watermark]
    asked_for = {event.seq for event in late if histories.includes(db, event.seq)}
    for event in events:
        if event.slot < origin and event.seq not in asked_for:
            db.run("UPDATE events SET position = 0 WHERE seq = ?", event.seq)
            recent.forget(db, "seq = ?", event.seq)
    events = [event for event in events if event.slot >= origin or event.seq in asked_for]
    if not events:
        return
    last = db.add_to_counter("position", len(events))
    first = last - len(events) + 1
    db.executemany(
        "UPDATE events SET position = ?, late = ? WHERE seq = ?",
        [(place, event.slot <= watermark, event.seq) for place, event in enumerate(events, first)],
    )
    aged = (first - 1 - recent.SETTLED_KEPT, last - recent.SETTLED_KEPT)
    recent.forget(db, f"{past('settled')} AND position <= ?", *aged)
    change.tally["settled_history"] += len(asked_for)
    for event in late:
        if event.slot >= origin and event.seq not in asked_for:
            change.tally["settled_late"] += 1
            change.announce("event.late", seq=event.seq, slot=event.slot)
