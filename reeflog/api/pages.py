"""Pages of a feed: where one starts, waiting for the next, and how it is written out."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from reeflog.api.errors import ApiError
from reeflog.api.served import ServedJournal
from reeflog.api.watcher import Heads, Topic
from reeflog.base.text import quote
from reeflog.delivery.feed import Batch, read_changes, read_channel
from reeflog.delivery.feed_cursor import CHANNELS, FeedCursor, FeedName
from reeflog.journal.reader import Reader, Row, View, last_id

NOW = "now"


class Hold(msgspec.Struct):
    """The event at which a page stopped, because its content is still owed."""

    seq: int
    signature: str
    owed: str
    command: str


class Skip(msgspec.Struct):
    """An event that was passed over, because its envelope can never be had."""

    seq: int
    signature: str
    state: str


class Progress(msgspec.Struct):
    after: str  # Where its last read began. No row of the feed lies between the request's and it.
    next: str
    more: bool
    hold: Hold | None
    skipped: list[Skip]
    complete_through_slot: int | None


class Reading(NamedTuple):
    """What a consumer reads, apart from where."""

    view: View
    view_key: object  # Equal for equal views.
    limit: int


@dataclass
class Page:
    batch: Batch[Row, Any]
    after: FeedCursor
    next: FeedCursor
    more: bool
    complete_through_slot: int | None
    heads: Heads  # The watcher's, from before the read.

    @cached_property
    def json(self) -> bytes:
        return b'{"items":[%b],%b' % (b",".join(self._items()), self._progress()[1:])

    @cached_property
    def event_stream(self) -> bytes:
        """A message for each row, whose id resumes after it, and then one named `progress`."""
        prefix = f"{self.next.journal_id}.{self.next.feed}.".encode()
        rows = b"".join(
            b"id: %b%b\ndata: %b\n\n" % (prefix, ids, item)
            for ids, item in zip(self._ids_after_rows(), self._items(), strict=True)
        )
        last = str(self.next).encode()
        return b"%bevent: progress\nid: %b\ndata: %b\n\n" % (rows, last, self._progress())

    def _items(self) -> list[bytes]:
        is_mixed = len(self.next.ids) > 1
        return [row.with_type() if is_mixed else row.json for row in self.batch]

    def _progress(self) -> bytes:
        hold = Hold(*self.batch.hold) if self.batch.hold else None
        skipped = [Skip(*each) for each in self.batch.skipped]
        return msgspec.json.encode(
            Progress(
                str(self.after),
                str(self.next),
                self.more,
                hold,
                skipped,
                self.complete_through_slot,
            )
        )

    def _ids_after_rows(self) -> Iterator[bytes]:
        rows = self.batch.rows
        if len(self.next.ids) == 1:
            yield from (b"%d" % row.id for row in rows)
            return
        (first, _), (_, last_reorg), ids = self.after.ids, self.next.ids, self.after.ids
        settled = self.next.feed == "settled-changes"
        for row, following in zip_longest(rows, rows[1:]):
            if row.type == "reorg" and (settled or row.seq <= first):
                ids = (first, row.id)
            # An event that brings its own retraction is not passed until that is, too.
            elif not (following and following.seq == row.seq):
                ids = (row.id if row.type == "event" else row.seq, last_reorg)
            yield b"%d.%d" % ids


def first(reader: Reader, feed: FeedName) -> FeedCursor:
    return FeedCursor(reader.journal_id, feed, tuple(map(reader.first, CHANNELS[feed])))


def last(reader: Reader, feed: FeedName) -> FeedCursor:
    return FeedCursor(reader.journal_id, feed, tuple(map(reader.last, CHANNELS[feed])))


def parse(text: str) -> FeedCursor:
    if (cursor := FeedCursor.parse(text)) is None:
        raise ApiError("refused", f"{quote(text)} is not a cursor; give a page's `next`")
    return cursor


def require_ours(reader: Reader, journal_id: str) -> None:
    if journal_id != reader.journal_id:
        raise ApiError(
            "cursor_foreign",
            f"the cursor is of journal {journal_id}, and this is {reader.journal_id}; "
            "use the server that gave it, or start again without one",
        )


def require_valid(reader: Reader, cursor: FeedCursor, feed: FeedName) -> None:
    require_ours(reader, cursor.journal_id)
    if cursor.feed != feed:
        raise ApiError(
            "cursor_foreign",
            f"the cursor is of the feed {cursor.feed}, not of {feed}; keep a cursor for each",
        )
    if any(at > reader.last(channel) for channel, at in cursor.marks.items()):
        raise ApiError(
            "cursor_ahead",
            f"the cursor {cursor} is past the journal's end, {last(reader, feed)}; if this is an "
            "older copy of the journal, put it in place with `reeflog restore`",
        )
    resume = cursor._replace(ids=tuple(map(max, cursor.ids, first(reader, feed).ids)))
    if resume != cursor:
        raise ApiError(
            "cursor_pruned",
            f"rows after the cursor {cursor} were pruned; accept the loss and resume from {resume}",
            str(resume),
        )


async def next_page(
    journal: ServedJournal, at: FeedCursor, reading: Reading, wait_s: float
) -> Page:
    """The next page that has a row or a skip, or else the last one read when the time is up."""
    watcher, deadline = journal.watcher, time.monotonic() + wait_s
    while True:
        key = (at, reading.view_key, reading.limit)
        page = await journal.read_shared(key, partial(_read, at, reading, watcher.heads))
        left_s = deadline - time.monotonic()
        if page.batch.rows or page.batch.skipped or left_s <= 0 or watcher.is_stopped:
            return page
        at = page.next
        if not page.more:
            topics: tuple[Topic, ...] = ("commits",) if page.batch.hold else CHANNELS[at.feed]
            await watcher.wait(topics, page.heads, left_s)


def _read(at: FeedCursor, reading: Reading, heads: Heads, reader: Reader) -> Page:
    require_valid(reader, at, at.feed)
    read: Any = read_channel if len(at.ids) == 1 else read_changes
    batch = read(reader, at.position, CHANNELS[at.feed][0], reading.view, reading.limit)
    reached = FeedCursor.at(at.journal_id, at.feed, batch.position)
    is_short = any(last_id(reader.db, channel) > id_ for channel, id_ in reached.marks.items())
    complete = reader.db.fact("complete_through_slot")
    return Page(batch, at, reached, is_short and not batch.hold, complete, heads)
