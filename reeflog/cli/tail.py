"""`tail`, and the printing that it shares with `reorg tail` and `watch`."""

import errno
import json
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from operator import attrgetter
from typing import Any

import click

from reeflog.base.signals import Signals
from reeflog.cli.flags import ADDRESS, COUNT, pass_reader, together
from reeflog.cli.output import INCOMPLETE, note
from reeflog.delivery.cursor import Cursor, CursorFile, MemoryCursor, PairedCursor, Position
from reeflog.delivery.feed import Batch, Feed, beginning, read_changes, read_channel
from reeflog.delivery.views import make_view
from reeflog.journal.database import Database
from reeflog.journal.reader import Channel, Hold, Reader, Row, View, last_id

LIMIT = 1000
PAGE_ROWS = 250  # Few enough to be printed while they are still in the processor's cache.
SAVE_EVERY_S = 0.2  # An fsync for each page would delay the next.
STALLED_S = 5  # After a stop, a reader that has taken nothing for this long is given up.
LOOK_S = 0.1
CHUNK_BYTES = 2**16

_BEYOND_ASCII = re.compile(r"[^\x00-~]")

cursor_options = together(
    click.option("--cursor", metavar="FILE", help="Resume from this file, and keep it current."),
    click.option("--after", type=COUNT, help="Start after this id, whatever the cursor says."),
    click.option(
        "--limit", type=COUNT, help=f"Rows at most.  [default: {LIMIT}; all if following]"
    ),
    click.option("--follow", is_flag=True, help="Wait for more, until signalled."),
)
filter_options = together(
    click.option("--idl", metavar="FILE", multiple=True, help="Add `decoded`. May be repeated."),
    click.option("--outcome", type=click.Choice(["succeeded", "failed"], case_sensitive=False)),
    click.option("--invoked", type=ADDRESS, help="Only events in which this program ran."),
    click.option("--log-contains", metavar="TEXT", help="Only events with this in a log line."),
    click.option("--event", metavar="NAME", multiple=True, help="Only with this decoded event."),
    click.option("--instruction", metavar="NAME", multiple=True, help="Only with this one."),
    click.option("--mentions", type=ADDRESS, multiple=True, help="Only if an item names this."),
    click.option("--where", metavar="FIELD=VALUE", multiple=True, help="Also != < <= > >=."),
)
view_options = together(
    click.option("--settled", is_flag=True, help="Only finalized events, in chain order."),
    click.option("--no-logs", is_flag=True, help="Leave out the logs, and do not wait for them."),
    click.option("--with-accounts", is_flag=True, help="Wait for each event's envelope."),
    click.option("--transfers", is_flag=True, help="Add `entries`, `transfers` and `memos`."),
    click.option("--address", type=ADDRESS, multiple=True, help="Only events that matched this."),
    filter_options,
)
item_options = together(
    click.option(
        "--items",
        type=click.Choice(["events", "instructions"], case_sensitive=False),
        help="A line for each decoded event or instruction, in place of its transaction.",
    ),
    click.option("--all-items", is_flag=True, help="Also the items that did not happen."),
)


def view_of(db: Database | None, no_logs: bool = False, **wants: Any) -> View:
    """From the values of `view_options`, less `settled`, and of `item_options`."""
    return make_view(db, logs=not no_logs, **wants)


@click.command()
@pass_reader
@cursor_options
@click.option("--changes", is_flag=True, help="Retractions too, in order; each row has a `type`.")
@view_options
@item_options
def tail(
    reader: Reader,
    cursor: str | None,
    after: int | None,
    limit: int | None,
    follow: bool,
    changes: bool,
    settled: bool,
    **wants: Any,
) -> None:
    """Print events as JSON lines.

    It holds, and exits 3, at the first event whose content is still owed; --follow waits instead.
    """
    view = view_of(reader.db, **wants)
    channel: Channel = "settled" if settled else "events"
    Tail(reader, channel, view, cursor, after, changes).run(limit, follow)


class Tail:
    """The feed, delivered to stdout, with its cursor in a file."""

    def __init__(
        self,
        reader: Reader,
        channel: Channel,
        view: View,
        path: str | None,
        after: int | None,
        changes: bool = False,
    ) -> None:
        self._reader, self._channel, self._view, self._changes = reader, channel, view, changes
        self.render: Callable[[Row], bytes] = Row.with_type if changes else attrgetter("json")
        store: Cursor[Any] | None = CursorFile(path, channel, reader.journal_id) if path else None
        if store and changes:
            reorgs = CursorFile(f"{path}.reorgs", "reorgs", reader.journal_id)
            store = PairedCursor(store, reorgs, reader.first("reorgs"))
        first = beginning(reader, channel) if changes else reader.first(channel)
        self._cursor: MemoryCursor[Any] = MemoryCursor(first, store, SAVE_EVERY_S)
        self._cursor.resume(after)
        self._start, self._count = self._at(), 0
        self._hold: Hold | None = None

    def run(self, limit: int | None, follow: bool) -> None:
        if follow:
            signals = Signals()
            self.print(limit, True, lambda: not (signals.stopping or signals.take_hangup()))
        else:
            self.print(LIMIT if limit is None else limit, False)
            more = last_id(self._reader.db, self._channel) > self._at()
            if limit is None and self._count >= LIMIT and more:
                note(f"more rows remain; go on with --after {self._at()}, or give a --limit")
        self.finish(follow)

    def print(
        self, limit: int | None, follow: bool, goes_on: Callable[[], bool] | None = None
    ) -> None:
        """Once `goes_on` is false, following ends and a write that has stalled is given up."""
        stopping = False

        def stops() -> bool:
            nonlocal stopping
            stopping = stopping or (goes_on is not None and not goes_on())
            return stopping

        def room() -> int:
            return PAGE_ROWS if limit is None else min(limit - self._count, PAGE_ROWS)

        def read(reader: Reader, after: Any) -> Batch[Row, Any]:
            read_rows = read_changes if self._changes else read_channel
            return read_rows(reader, after, self._channel, self._view, room())

        def until() -> bool:
            return room() <= 0 or (follow and stops())

        for batch in Feed(lambda: nullcontext(self._reader), read, self._cursor, follow, until):
            try:
                lines = escaped(b"\n".join([*map(self.render, batch.rows), b""]))
                write_out(lines, stops if goes_on else None)
            except OSError as error:
                self._cursor.save()
                raise OSError(
                    f"cannot write to stdout: {error.strerror}; the cursor stays at "
                    f"{self._at()}, so the rows after it will come again"
                ) from None
            for skip in batch.skipped:
                note(str(skip))
            self._count, self._hold = self._count + len(batch.rows), batch.hold

    def finish(self, follow: bool) -> None:
        self._cursor.save()
        if self._hold:
            note(str(self._hold))
        noun = "changes" if self._changes else "items" if self._view.items else "events"
        noun = "reorg(s)" if self._channel == "reorgs" else noun
        note(f"{self._count} {noun} after cursor {self._start} → cursor now {self._at()}")
        if self._hold and not follow:
            sys.exit(INCOMPLETE)

    def _at(self) -> int:
        position: Position | int = self._cursor.position
        return position.seq if isinstance(position, Position) else position


def escaped(lines: bytes) -> bytes:
    """The same JSON, with what could steer a terminal or reorder a line spelled as an escape."""
    if lines.isascii() and b"\x7f" not in lines:
        return lines
    return _BEYOND_ASCII.sub(
        lambda char: char[0] if char[0].isprintable() else json.dumps(char[0])[1:-1], lines.decode()
    ).encode()


def write_out(lines: bytes, stops: Callable[[], bool] | None = None) -> None:
    """A timer goes on asking `stops` while a full pipe blocks, since `watch` supervises in it."""
    left, moved_at, writing = memoryview(lines), time.monotonic(), True

    def look(*_: object) -> None:
        if writing and stops:
            if stops() and time.monotonic() - moved_at >= STALLED_S:
                raise TimeoutError(errno.ETIMEDOUT, "its reader has stalled")
            signal.setitimer(signal.ITIMER_REAL, LOOK_S)  # One at a time, so that none nests.

    if stops:
        signal.signal(signal.SIGALRM, look)
        signal.setitimer(signal.ITIMER_REAL, LOOK_S)
    try:
        while left:  # Under PYTHONUNBUFFERED, a write may take only a part and raise nothing.
            left, moved_at = left[sys.stdout.buffer.write(left[:CHUNK_BYTES]) :], time.monotonic()
        sys.stdout.buffer.flush()
    finally:
        writing = False
        if stops:
            signal.setitimer(signal.ITIMER_REAL, 0)
