"""The feed: read a batch, hand it over, and move the cursor when the consumer asks for more.

A way of delivering chooses `read_channel` or `read_changes`, says where its cursor is kept, and
loops over a `Feed`.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from reeflog.delivery.cursor import Cursor, Position, PositionT
from reeflog.journal.database import storage_errors
from reeflog.journal.reader import Channel, Hold, Reader, Row, Skip, View, last_id

POLL_MIN_S = 0.001
POLL_MAX_S = 0.01

RowT = TypeVar("RowT")


@dataclass(frozen=True)
class Batch(Generic[RowT, PositionT]):
    """It may have no rows, when it only reports a hold or has moved past rows that are left out."""

    rows: list[RowT]
    after: PositionT  # Where it began.
    position: PositionT  # Give this as `after` to resume behind it.
    hold: Hold | None = None
    skipped: list[Skip] = field(default_factory=list)

    def __iter__(self) -> Iterator[RowT]:
        return iter(self.rows)


def read_channel(
    reader: Reader, after: int | None, channel: Channel, view: View, limit: int
) -> Batch[Row, int]:
    page = reader.read(channel, after, limit, view, limit)
    return Batch(page.rows, page.after, page.cursor, page.hold, page.skipped)


def read_changes(
    reader: Reader, after: Position | None, channel: Channel, view: View, limit: int
) -> Batch[Row, Position]:
    """Events and retractions as one stream, in which no event overtakes a known retraction.

    They cannot be merged by id, since retractions are not in the order of their events. Instead,
    new retractions go first, and events follow only when there are no more. That covers a
    replacement, and a dropped signature that comes back, without having to recognise either.
    """
    with storage_errors(reader.db.path), reader.db:
        start = after or beginning(reader, channel)
        news = reader.retractions(channel, start.reorg_id, limit)
        # The settled channel leaves a retracted event out. The other still delivers it, so the
        # retraction of an event that is yet to come is put right behind that event.
        settled = channel == "settled"
        rows = [row for row in news.rows if settled or row.seq <= start.seq]
        if last_id(reader.db, "reorgs") > news.cursor:
            return Batch(rows, start, Position(start.seq, news.cursor))
        page = reader.read(channel, start.seq, limit, view, limit)
        if not settled:
            page.rows += reader.retractions_within(page)
            page.rows.sort(key=lambda row: row.seq)
    return Batch(
        rows + page.rows, start, Position(page.cursor, news.cursor), page.hold, page.skipped
    )


def beginning(reader: Reader, channel: Channel) -> Position:
    return Position(reader.first(channel), reader.first("reorgs"))


@dataclass(frozen=True)
class Feed(Generic[RowT, PositionT]):
    """Batches for `for` or `async for`. `_until` is asked after each batch and while waiting."""

    _open_reader: Callable[[], AbstractContextManager[Reader]]
    _read: Callable[[Reader, PositionT | None], Batch[RowT, PositionT]]
    _cursor: Cursor[PositionT]
    _follow: bool
    _until: Callable[[], object]

    def __iter__(self) -> Iterator[Batch[RowT, PositionT]]:
        with closing(self._steps()) as steps:
            for step in steps:
                if isinstance(step, Batch):
                    yield step
                else:
                    time.sleep(step)

    async def __aiter__(self) -> AsyncIterator[Batch[RowT, PositionT]]:
        steps, loop = self._steps(), asyncio.get_running_loop()
        # One thread, so that after a cancellation the close queues behind the step under way.
        thread = ThreadPoolExecutor(1, "reeflog-feed")
        try:
            while (step := await loop.run_in_executor(thread, next, steps, None)) is not None:
                if isinstance(step, Batch):
                    yield step
                else:
                    await asyncio.sleep(step)
        finally:
            thread.submit(steps.close)
            thread.shutdown(wait=False)

    def _steps(self) -> Generator[Batch[RowT, PositionT] | float, None, None]:
        """Yield each batch, or how many seconds to sleep before looking again."""
        with self._open_reader() as reader:
            position, hold, moved_at = self._cursor.read(), None, time.monotonic()
            while True:
                batch = self._read(reader, position)
                moved = batch.position != batch.after
                if moved or batch.hold not in (None, hold):
                    yield batch
                if moved:
                    self._cursor.write(batch.position)
                    moved_at = time.monotonic()
                position, hold = batch.position, batch.hold
                caught_up = hold is not None or not moved
                if self._until() or (caught_up and not self._follow):
                    return
                while caught_up and not reader.has_changed():
                    # Often just after a row, when another is likely, and seldom once quiet.
                    yield min(POLL_MIN_S + (time.monotonic() - moved_at) / 200, POLL_MAX_S)
                    self._cursor.tick()
                    if self._until():
                        return
