"""Through which slot a reader has had every event, and whether its cursor's row is still here."""

from collections import deque

from reeflog.journal.database import Database
from reeflog.journal.proof import coverage, periods
from reeflog.journal.proof.coverage import Span
from reeflog.journal.reader import TABLES, Channel, past

RUN_ROWS = 1000


def first_slot(db: Database) -> int | None:
    """From this slot on, a reader that starts at the beginning of what is kept misses nothing."""
    origin: int | None = db.fact("origin_slot")
    return None if origin is None else max(origin, coverage.first_kept_slot(db))


def signature_at(db: Database, channel: Channel, row_id: int) -> str | None:
    """None if the row was pruned, or was lost to a restore."""
    table, key, members = TABLES[channel]
    found: str | None = db.value(
        f"SELECT signature FROM {table} WHERE {members} AND {key} = ?", row_id
    )
    return found


def has_other_addresses(db: Database, seq: int, addresses: int) -> bool:
    """Whether an event no longer names that many. The number may change until it is sealed."""
    sql = "SELECT json_array_length(addresses) != ? FROM events WHERE seq = ?"
    return db.is_true(sql, addresses, seq)


class Watermark:
    """The journal's watermark, cut short below whatever one reader has yet to hear."""

    def __init__(self, db: Database, channel: Channel) -> None:
        self._db = db
        self._events, self._retractions = _Backlog(db, channel), _Backlog(db, "reorgs")
        self._history = _Backlog(db, channel)

    def at(self, after: int, reorg_after: int, first: int | None) -> tuple[int | None, int | None]:
        """The first and last slot of what a reader has whole. `first` is the previous answer's.

        Call it within a read transaction, with cursors that never go back.
        """
        db = self._db
        watermark = db.fact("complete_through_slot")
        first = first_slot(db) if first is None else first
        if watermark is None or first is None:
            return None, None
        if (earlier := _with_history(db, first)) < first:
            unread_from = self._history.lowest(after, 0)
            first = earlier if unread_from is None or unread_from >= first else first
        # The watermark stays where it is when a late event turns up below it. This does not.
        on_their_way = db.row(
            """SELECT (SELECT min(slot) FROM waiting WHERE slot >= ?1),
                      (SELECT min(slot) FROM events INDEXED BY events_unsealed
                       WHERE slot >= ?1 AND (seal = 'confirmed' OR seal = 'missing')),
                      (SELECT min(slot) FROM events INDEXED BY events_unsettled WHERE slot >= ?1
                       AND position IS NULL AND (seal = 'finalized' OR seal = 'error'))""",
            first,
        )
        unread = self._events.lowest(after, first), self._retractions.lowest(reorg_after, first)
        below = (slot - 1 for slot in (*on_their_way, *unread) if slot is not None)
        return first, min([watermark, *below])


def _with_history(db: Database, first: int) -> int:
    """The start of the whole history that leads up to a slot, or else that slot."""
    edge = Span(first - 1, first - 1)
    # The full answer takes time for each address, and nearly always one of them can say no.
    oldest = db.column(
        "SELECT (SELECT address FROM addresses WHERE wallet = column1 ORDER BY version) "
        "FROM (VALUES (0), (1))"
    )
    is_reached = any(address and coverage.proven(db, address, edge) for address in oldest)
    if not is_reached or first <= coverage.first_kept_slot(db):
        return first
    lacking = periods.shortfalls(db, Span(0, edge.last))
    return max((each.last_slot or 0) + 1 for each in lacking) if lacking else 0


class _Backlog:
    """The lowest slot past a cursor. Ids are not in the order of slots, so all must be looked at.

    It remembers the answer for each full run of rows, so that a catch-up stays linear.
    """

    def __init__(self, db: Database, channel: Channel) -> None:
        self._db = db
        table, key, _ = TABLES[channel]
        counts = "slot >= ?3" if channel == "reorgs" else "slot >= ?3 AND reorg_id = 0"
        self._sql = f"""SELECT count(*), max(id), min(slot) FROM (
                            SELECT {key} AS id, iif({counts}, slot, NULL) AS slot FROM {table}
                            WHERE {past(channel, "?1")} ORDER BY {key} LIMIT ?2)"""
        self._runs: deque[tuple[int, int, int | None]] = deque()  # After, last, lowest slot.
        self._first: int | None = None

    def lowest(self, after: int, first: int) -> int | None:
        """Slots below `first` do not count."""
        runs = self._runs
        if first != self._first:
            self._first = first
            runs.clear()
        while runs and runs[0][0] < after:
            runs.popleft()
        count, last, nearest = self._db.row(self._sql, after, RUN_ROWS, first)
        newest = None
        while count == RUN_ROWS:
            start = runs[-1][1] if runs else last
            count, last, newest = self._db.row(self._sql, start, RUN_ROWS, first)
            if count == RUN_ROWS:
                runs.append((start, last, newest))
        slots = (nearest, newest, *(slot for _, _, slot in runs))
        return min((slot for slot in slots if slot is not None), default=None)
