"""The consumer's loop: read a batch, hand it over, and move the cursor when it asks for more."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from reeflog.journal.reader import Hold, Reader, Skip, poll_interval

RowT = TypeVar("RowT")
PositionT = TypeVar("PositionT")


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


class Cursor(Protocol[PositionT]):
    def read(self) -> PositionT | None: ...

    def write(self, value: PositionT, /) -> None: ...


@dataclass
class Unstored(Generic[PositionT]):
    """The cursor of a consumer that stores its position itself. It lasts as long as the feed."""

    position: PositionT | None

    def read(self) -> PositionT | None:
        return self.position

    def write(self, value: PositionT) -> None:
        self.position = value


@dataclass(frozen=True)
class Feed(Generic[RowT, PositionT]):
    """Batches for `for` or `async for`. Each loop opens the journal for itself, read-only."""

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
            position, hold = self._cursor.read(), None
            while True:
                batch = self._read(reader, position)
                moved = batch.position != batch.after
                if moved or batch.hold not in (None, hold):
                    yield batch
                if moved:
                    self._cursor.write(batch.position)
                position, hold = batch.position, batch.hold
                caught_up = hold is not None or not moved
                if self._until() or (caught_up and not self._follow):
                    return
                quiet_since = time.monotonic()
                while caught_up and not reader.has_changed():
                    yield poll_interval(time.monotonic() - quiet_since)
                    if self._until():
                        return
