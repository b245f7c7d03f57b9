"""The times of finalized blocks, which never go back, and so place any other time among the slots.

Events carry their blocks' times. For the slots in which nothing happened, the journal keeps those
of the blocks that it has probed, and of those at the start of each period that it answers for.
"""

from itertools import pairwise
from typing import NamedTuple

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof.coverage import LAST_SLOT
from reeflog.messages.history import TimedBlock, TimeRead

KEPT_EVERY_S = 60
THINNED_AT_ONCE = 8

_SOURCES = (
    "block_times WHERE true",
    """events INDEXED BY events_by_slot
       WHERE block_time IS NOT NULL AND reorg_id = 0 AND seal IN ('finalized', 'error')""",
)


class Around(NamedTuple):
    """Nothing is known of the slots between the two."""

    earlier: int  # Every block through this slot is before the time. -1 if none is known to be.
    later: int  # No block from this slot on is. Past LAST_SLOT if none is known.


def around(db: Database, time: int) -> Around:
    earlier, later = -1, LAST_SLOT + 1
    for source in _SOURCES:
        sql = (
            f"SELECT slot, block_time FROM {source} AND slot BETWEEN ? AND ? ORDER BY slot LIMIT 1"
        )
        top = later - 1
        while earlier < top:
            middle = (earlier + 1 + top) // 2
            slot, block_time = db.row(sql, middle, top) or (later, time)
            if block_time < time:
                earlier = slot
            else:
                later, top = slot, middle - 1
    return Around(earlier, later)


def note_probe(db: Database, block: TimedBlock) -> None:
    """Below the watermark one a minute is enough, and the one before each address's origin."""
    db.run("INSERT OR IGNORE INTO block_times VALUES (?, ?, 0)", block.slot, block.block_time)
    rows = db.rows(
        """SELECT slot, block_time / ?, is_edge OR slot + 1 IN (SELECT first_slot FROM versions)
           FROM block_times WHERE slot <= ? ORDER BY slot DESC LIMIT ? OFFSET 1""",
        KEPT_EVERY_S,
        db.fact("complete_through_slot"),
        THINNED_AT_ONCE,
    )
    for (slot, minute, is_edge), (_, minute_before, _) in pairwise(rows):
        if minute == minute_before and not is_edge:
            db.run("DELETE FROM block_times WHERE slot = ?", slot)


def note_edge(db: Database, block: TimedBlock | None) -> None:
    if block:
        db.run("INSERT OR REPLACE INTO block_times VALUES (?, ?, 1)", block.slot, block.block_time)
        db.run("DELETE FROM untimed WHERE slot = ? + 1", block.slot)


def want_edge(db: Database, first_slot: int) -> None:
    """Have the time read at the start of a period, unless that of the slot before it is known."""
    if not db.run("UPDATE block_times SET is_edge = 1 WHERE slot = ? - 1", first_slot):
        db.run("INSERT OR IGNORE INTO untimed VALUES (?)", first_slot)


def untimed(db: Database, through_slot: int, limit: int) -> list[int]:
    return db.column("SELECT slot FROM untimed WHERE slot <= ? LIMIT ?", through_slot, limit)


def read(change: Change, found: TimeRead) -> None:
    change.db.run("DELETE FROM untimed WHERE slot = ?", found.slot)
    note_edge(change.db, found.block)


def undo(db: Database, first_slot: int) -> None:
    db.run("DELETE FROM block_times WHERE slot >= ?", first_slot)
