"""Reading a period of the settled channel as it was at one moment, with no long snapshot."""

from collections.abc import Iterator

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.moments import Moment, Time
from reeflog.delivery.export.tables import Fields, Record, Table
from reeflog.journal.database import storage_errors
from reeflog.journal.places import Range
from reeflog.journal.proof import periods
from reeflog.journal.proof.coverage import Span
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader, View

NAMED_MAX = 3


class Period:
    """What settles later is left out by its position. Rollbacks and pruning are sought at the end.

    A snapshot would do the same, but the daemon's WAL would grow for as long as it was held.
    """

    def __init__(
        self, reader: Reader, since: Moment | None, until: Moment | None, address: str | None
    ) -> None:
        self._reader, self._since, self._until, self._address = reader, since, until, address
        db = reader.db
        with storage_errors(db.path), db:
            first, last = periods.slots_of(db, since, until)
            if until is None and (complete := db.fact("complete_through_slot")) is not None:
                last = max(first, complete)
            self.span = Span(first, last)
            self._last_position, self._last_reorg = reader.last("settled"), reader.last("reorgs")
            self.doubts = self._shortfalls()  # Why the records may not be all. Reading adds more.
        self.count = 0

    def pages(self, view: View, table: Table) -> Iterator[list[Record]]:
        wanted = Range(self._address, *self.span, True, self._last_position)
        after, unknown, first_unknown = 0, 0, 0
        while True:
            try:
                page = self._reader.read_range(wanted, after, PAGE_ROWS_MAX, view)
            except Refused:
                if self._reader.first("events") < after or not after:
                    raise
                self.doubts.append("rows were pruned while they were read")
                break
            records: list[Record] = []
            lacking = [skip.seq for skip in page.skipped]
            for row in page.rows:
                if self._includes(fields := msgspec.json.decode(row.json)):
                    found = table.records(fields)
                    records += found or ()
                    if found is None:
                        lacking.append(row.seq)
            unknown += len(lacking)
            first_unknown = first_unknown or min(lacking, default=0)
            self.count += len(records)
            yield records
            if page.hold:
                self.doubts.append(str(page.hold))
            if page.hold or page.cursor == after:
                break
            after = page.cursor
        if unknown:
            self.doubts.append(
                f"{unknown} transaction(s), from seq {first_unknown} on, lack the logs or the "
                "envelope that would tell all their records"
            )
        self.doubts += [*self._shortfalls(), *self._rollbacks()]
        self.doubts = list(dict.fromkeys(self.doubts))

    def _includes(self, row: Fields) -> bool:
        """The slots only bound a period that is given in times."""
        since, until, time = self._since, self._until, row["block_time"]
        if not (isinstance(since, Time) or isinstance(until, Time)):
            return True
        if time is None:
            doubt = "some rows have no block time, and may lie outside the period; give slots"
            if doubt not in self.doubts:
                self.doubts.append(doubt)
            return True
        early = isinstance(since, Time) and time < since.seconds
        return not (early or (isinstance(until, Time) and time >= until.seconds))

    def _shortfalls(self) -> list[str]:
        found = periods.shortfalls(self._reader.db, self.span, self._address)
        asked = [each for each in found if self._since or each.reason != "before_origin"]
        return list(map(str, asked[:NAMED_MAX]))

    def _rollbacks(self) -> Iterator[str]:
        after = max(self._last_reorg, self._reader.first("reorgs"))
        while (page := self._reader.retractions("settled", after, PAGE_ROWS_MAX)).cursor > after:
            for row in page.rows:
                if self.span.first <= msgspec.json.decode(row.json)["slot"] <= self.span.last:
                    yield f"seq {row.seq} was rolled back meanwhile; export again"
                    return
            after = page.cursor
