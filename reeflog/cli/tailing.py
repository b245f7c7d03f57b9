"""Printing a channel and moving its cursor: the loop behind `tail`, `reorg tail` and `watch`."""

import errno
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import click

from reeflog.base.signals import Signals
from reeflog.cli.flags import COUNT, together
from reeflog.cli.output import INCOMPLETE, note
from reeflog.delivery.cursor import CursorFile
from reeflog.journal.reader import PAGE_ROWS_MAX, Channel, Hold, Reader, Row, View

LIMIT = 1000
WAIT_S = 0.1
SAVE_EVERY_S = 0.2  # While following: an fsync for each page would delay the next.
STALLED_S = 5  # A write that takes this long may be cut short by a stop.

cursor_options = together(
    click.option("--cursor", metavar="FILE", help="Resume from this file, and keep it current."),
    click.option("--after", type=COUNT, help="Start after this id, whatever the cursor says."),
    click.option(
        "--limit", type=COUNT, help=f"Rows at most.  [default: {LIMIT}; all if following]"
    ),
    click.option("--follow", is_flag=True, help="Wait for more, until signalled."),
)


def write_json(rows: Sequence[Row]) -> None:
    left = memoryview(b"".join([row.json + b"\n" for row in rows]))
    while left:  # Under PYTHONUNBUFFERED, a write may take only a part and raise nothing.
        left = left[sys.stdout.buffer.write(left) :]
    sys.stdout.buffer.flush()


@contextmanager
def _stoppable(signals: Signals) -> Iterator[None]:
    """A signal only sets a flag, which a write to a full pipe would never look at."""

    def look(*_: object) -> None:
        if signals.stopping:
            raise TimeoutError(errno.ETIMEDOUT, "its reader has stalled")

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, STALLED_S, STALLED_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Tail:
    def __init__(
        self,
        reader: Reader,
        channel: Channel,
        view: View,
        cursor: str | None,
        after: int | None,
        write: Callable[[Sequence[Row]], None] = write_json,
    ) -> None:
        self._reader = reader
        self._channel: Channel = channel
        self._view = view
        self._write = write
        self._file = CursorFile(cursor, channel, reader.journal_id) if cursor else None
        self._saved = self._file.read() if self._file else None
        self._saved_at = float("-inf")
        start = self._saved if after is None else after
        self._start = self._position = reader.first(channel) if start is None else start
        self._count = 0
        self._hold: Hold | None = None
        self._signals: Signals | None = None  # Set once they no longer end the process.

    def drain(self, limit: int) -> None:
        """Print what is there, up to a limit."""
        while self._count < limit and self._print_page(limit):
            pass
        self.finish()
        if self._hold:
            sys.exit(INCOMPLETE)

    def follow(self, limit: int | None, signals: Signals, goes_on: Callable[[], bool]) -> None:
        self._signals = signals
        while (limit is None or self._count < limit) and goes_on():
            moved = self._print_page(limit)
            if time.monotonic() - self._saved_at >= SAVE_EVERY_S:
                self._save()
            if not moved:
                self._reader.wait(WAIT_S)

    def finish(self) -> None:
        self._save()
        if self._hold:
            note(str(self._hold))
        noun = "reorg(s)" if self._channel == "reorgs" else "events"
        note(f"{self._count} {noun} after cursor {self._start} → cursor now {self._position}")

    def _print_page(self, limit: int | None) -> bool:
        size = PAGE_ROWS_MAX if limit is None else limit - self._count
        page = self._reader.read(self._channel, self._position, size, self._view)
        try:
            if page.rows:
                with _stoppable(self._signals) if self._signals else nullcontext():
                    self._write(page.rows)
        except OSError as error:
            self._save()
            raise OSError(
                f"cannot write to stdout: {error.strerror}; the cursor stays at "
                f"{self._position}, so the rows after it will come again"
            ) from None
        for skip in page.skipped:
            note(f"SKIPPED seq {skip.seq} {skip.signature}: its envelope is {skip.state}")
        self._count += len(page.rows)
        self._position, self._hold = page.cursor, page.hold
        return page.cursor != page.after

    def _save(self) -> None:
        if self._file and self._position != self._saved:
            self._file.write(self._position)
            self._saved, self._saved_at = self._position, time.monotonic()


def run(tail: Tail, limit: int | None, follow: bool) -> None:
    if follow:
        signals = Signals()
        tail.follow(limit, signals, lambda: not (signals.stopping or signals.take_hangup()))
        tail.finish()
    else:
        tail.drain(LIMIT if limit is None else limit)
