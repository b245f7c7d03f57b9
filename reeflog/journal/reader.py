"""Reading the three channels. Holds, skips, filters and decoding are decided here, for everyone."""

import difflib
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.files import identity
from reeflog.journal import addresses
from reeflog.journal.database import Database, Fact, open_to_read, storage_errors
from reeflog.journal.places import Range, seqs_in
from reeflog.journal.rows import (
    COLUMNS,
    COLUMNS_WITHOUT_CONTENT,
    Stored,
    entry_ids,
    event_json,
    retraction_json,
)
from reeflog.messages.filters import Filter

if TYPE_CHECKING:  # Most readers never pay for importing the decoder.
    from reeflog.decoding.filters import ItemFilter, ItemPicker

Channel = Literal["events", "settled", "reorgs"]

PAGE_ROWS_MAX = 1000
PAGE_BYTES_MAX = 16 * 2**20

# Ids are consecutive but for the holes that `restore` leaves, and each of those is wider than this.
HOLE_MIN_IDS = 100_000
_LOG_KEYS = ("logs", "logs_truncated")
_ENVELOPE_KEYS = ("payload_state", "accounts", "account_state")
PRUNED: dict[Channel, Fact] = {
    "events": "pruned_events",
    "settled": "pruned_settled",
    "reorgs": "pruned_reorgs",
}
# For each channel: its table, its id (which names its counter too), and which rows are on it.
TABLES: dict[Channel, tuple[str, str, str]] = {
    "events": ("events", "seq", "TRUE"),
    "settled": ("events", "position", "position > 0"),
    "reorgs": ("retractions", "reorg_id", "TRUE"),
}


@dataclass(frozen=True)
class View:
    """What a consumer wants of each event, and so what it must wait for."""

    logs: bool = True
    with_accounts: bool = False
    filter: Filter = field(default_factory=Filter)
    decoder: Callable[[dict[str, Any]], Any] | None = None
    reverted: bool = True  # False passes over events that are already retracted.
    skips: bool = True  # False keeps an event whose envelope can never be had.
    transfers: bool = False  # Such an event is then always kept, since it may be a payment.
    waits: bool = True  # False gives null for content that is still owed, and never holds.
    item_filter: "ItemFilter | None" = None
    items: "ItemPicker | None" = None  # Gives a row for each item, in place of the event's.

    @cached_property
    def parses(self) -> bool:
        """Otherwise a row is only spliced together from what is stored."""
        return bool(self.filter) or self.decoder is not None

    @cached_property
    def needs_envelope(self) -> bool:
        return self.with_accounts or self.transfers

    @cached_property
    def reads_content(self) -> bool:
        return self.logs or self.needs_envelope or self.parses


class Row(msgspec.Struct, frozen=True, gc=False):
    id: int  # seq, position or reorg_id, by channel.
    json: bytes
    seq: int  # Of the event, or of the event that is taken back.
    type: Literal["event", "reorg"] = "event"

    def with_type(self) -> bytes:
        """For a stream of both types. `type` sorts after every key of a row."""
        return b'%b,"type":"%b"}' % (self.json[:-1], self.type.encode())


class Hold(NamedTuple):
    """The row at which a page stopped, because its content is still owed."""

    seq: int
    signature: str
    owed: Literal["payload", "envelope"]
    command: str

    def __str__(self) -> str:
        return (
            f"HELD at seq {self.seq} {self.signature}: its {self.owed} is owed; "
            f"run `{self.command}` with your --rpc or --settings"
        )


class Skip(NamedTuple):
    """A row that was passed over for want of its envelope, or that may lack some of its items."""

    seq: int
    signature: str
    state: str  # Of its envelope, or "incomplete".

    def __str__(self) -> str:
        if self.state == "incomplete":
            return (
                f"INCOMPLETE seq {self.seq} {self.signature}: it may have more items than its "
                "logs and envelope show"
            )
        return f"SKIPPED seq {self.seq} {self.signature}: its envelope is {self.state}"


@dataclass
class Page:
    after: int
    cursor: int  # The last id consumed, which is past any rows that were filtered out.
    rows: list[Row] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    hold: Hold | None = None


class Reader(AbstractContextManager["Reader"]):
    """Opens a journal read-only, and holds no transaction between calls."""

    def __init__(self, path: str) -> None:
        self.db: Database = open_to_read(path)
        self.journal_id: str = self.db.fact("journal_id")
        self.program: str | None = self.db.fact("program")
        self._version_read = -1
        self._path = Path(path).absolute()
        self._file = identity(self._path)

    def first(self, channel: Channel) -> int:
        """The cursor that reads everything that is kept."""
        return self.db.fact(PRUNED[channel]) or 0

    def last(self, channel: Channel) -> int:
        """The cursor that reads only what is yet to come."""
        return self.db.counter(TABLES[channel][1])

    def read(
        self, channel: Channel, after: int | None, limit: int, view: View, most: int = PAGE_ROWS_MAX
    ) -> Page:
        """Look at up to `limit` rows and keep `most`. There may be more while the cursor moves."""
        if channel == "reorgs":
            return self.retractions("events", after, min(limit, most))
        settled, sql = channel == "settled", _select(view.reads_content, channel)
        with (
            self._page(channel, after) as page,
            closing(self.db.execute(sql, (page.after, min(limit, PAGE_ROWS_MAX)))) as rows,
        ):
            return self._fill(page, starmap(Stored, rows), view, most, settled, by_position=settled)

    def read_seqs(self, seqs: Iterable[int], view: View) -> Page:
        """These events in this order, with their positions. Those that are not kept are left out.

        The cursor is the last seq consumed: a full page ends early, as any does.
        """
        with storage_errors(self.db.path), self.db:
            return self._fill(Page(0, 0), self._events(seqs, view), view, PAGE_ROWS_MAX, True)

    def read_range(self, wanted: Range, after: int | None, limit: int, view: View) -> Page:
        """Events that stand, in chain order. The cursor is a seq; there may be more if it moves."""
        limit = min(limit, PAGE_ROWS_MAX)
        with storage_errors(self.db.path), self.db:
            events = self._events(seqs_in(self.db, wanted, after, limit), view)
            page = Page(after or 0, after or 0)
            return self._fill(page, events, replace(view, reverted=False), limit, True)

    def retraction_of(self, seq: int) -> Row | None:
        with storage_errors(self.db.path), self.db:
            stored = self.db.row("SELECT * FROM retractions WHERE seq = ?", seq)
            return self._retraction(stored) if stored else None

    def retractions(self, of: Channel, after: int | None, limit: int) -> Page:
        """The retractions that a consumer of a channel hears: of every event that was ever on it.

        It may never have been given the event. But a filter may have passed that when less was
        known, or the consumer may have acted on it and died before its cursor moved.
        """
        sql = """SELECT (SELECT position > 0 FROM events WHERE seq = retractions.seq), *
                 FROM retractions WHERE reorg_id > ? ORDER BY reorg_id LIMIT ?"""
        with self._page("reorgs", after) as page:
            for was_settled, *stored in self.db.rows(sql, page.after, min(limit, PAGE_ROWS_MAX)):
                page.cursor = stored[0]
                if was_settled or of != "settled":
                    page.rows.append(self._retraction(stored))
        return page

    def retractions_within(self, page: Page) -> list[Row]:
        """Those of the events that a page of the events channel has looked at."""
        sql = "SELECT * FROM retractions WHERE seq > ? AND seq <= ?"
        return list(map(self._retraction, self.db.rows(sql, page.after, page.cursor)))

    def look(self) -> tuple[int, dict[Channel, int]]:
        """A read of no rows: a number that changes with every commit, and each channel's end."""
        with self._page("events", None):
            return self._version_read, {channel: self.last(channel) for channel in TABLES}

    def has_changed(self) -> bool:
        """Whether anything was committed since the last read."""
        # Otherwise it would wait for ever on a file that nobody writes to any more.
        if identity(self._path) != self._file:
            raise Refused(
                f"{self.db.path} was moved or replaced while it was read; run again once it is "
                "back, from the same cursor"
            )
        with storage_errors(self.db.path):
            return bool(self.db.pragma("data_version") != self._version_read)

    def close(self) -> None:
        self.db.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _page(self, channel: Channel, after: int | None) -> Iterator[Page]:
        with storage_errors(self.db.path), self.db:
            edge = self.first(channel)
            self._version_read = self.db.pragma("data_version")
            if after is not None and after < edge:
                raise Refused(
                    f"the cursor is at {after}, but the {channel} channel of {self.db.path} is "
                    f"pruned through {edge}; accept the loss and resume with --after {edge}"
                )
            yield Page(after or edge, after or edge)

    def _events(self, seqs: Iterable[int], view: View) -> Iterator[Stored]:
        sql = f"{_columns(view.reads_content)} WHERE seq = ?"
        return (Stored(*row) for seq in seqs if (row := self.db.row(sql, seq)))

    def _retraction(self, stored: Sequence[Any]) -> Row:
        reorg_id, seq = stored[:2]
        event = next(self._events([seq], View()), None)
        return Row(reorg_id, retraction_json(stored, entry_ids(self.db, event)), seq, "reorg")

    def _fill(
        self,
        page: Page,
        events: Iterable[Stored],
        view: View,
        most: int,
        positions: bool,
        by_position: bool = False,
    ) -> Page:
        """An event is consumed whole, so a page never ends between two of its items."""
        size = 0
        for stored in events:
            row_id = (stored.position or 0) if by_position else stored.seq
            if stored.seal != "reverted" or (view.reverted and not by_position):
                for line in self._lines(page, stored, view, positions):
                    page.rows.append(Row(row_id, line, stored.seq))
                    size += len(line)
                if page.hold:
                    break
            page.cursor = row_id
            if size > PAGE_BYTES_MAX or len(page.rows) >= most:
                break
        return page

    def _lines(self, page: Page, stored: Stored, view: View, positions: bool) -> list[bytes]:
        """What a consumer gets of one event. A hold or a skip is noted on the page."""
        if stored.account_state != "held" and view.reads_content and view.waits:
            if hold := hold_on(self.db, stored, view.needs_envelope):
                page.hold = hold
                return []
            if view.with_accounts and view.skips and not view.transfers:
                page.skipped.append(Skip(stored.seq, stored.signature, stored.account_state))
                return []
        # Many subscriptions to one address each would otherwise each parse every row.
        if view.filter.address and not any(a in stored.addresses for a in view.filter.address):
            return []
        parses = view.parses
        json = event_json(
            self.db,
            stored,
            content=view.logs or view.with_accounts or parses,
            logs=view.logs or parses,
            settled=positions,
            moves=view.transfers,
        )
        if not parses:
            return [json]
        row = msgspec.json.decode(json)
        if view.decoder is not None:
            row["decoded"] = view.decoder(row)
        if not view.filter.matches(row):
            return []
        if view.items is None:
            return _whole(row, view)
        if view.items.may_miss_some(row):
            page.hold = hold_on(self.db, stored, needs_envelope=True) if view.waits else None
            if page.hold:
                return []
            page.skipped.append(Skip(stored.seq, stored.signature, "incomplete"))
        return [msgspec.json.encode(item, order="sorted") for item in view.items.pick(row)]


def hold_on(db: Database, stored: Stored, needs_envelope: bool) -> Hold | None:
    if stored.payload_state != "owed" and not (needs_envelope and stored.account_state == "owed"):
        return None
    command = f"reeflog hydrate --db {shlex.quote(db.path)}"
    if needs_envelope:
        return Hold(stored.seq, stored.signature, "envelope", f"{command} --accounts")
    return Hold(stored.seq, stored.signature, "payload", command)


def require_matchable(db: Database, wanted: Filter) -> None:
    """A filter by an address that no event can match would spend a cursor and deliver nothing."""
    sql = "SELECT 1 FROM mentions WHERE address = ? LIMIT 1"
    with storage_errors(db.path):
        for address in wanted.address:
            if not db.watches(address) and not db.value(sql, address):
                some = addresses.oldest(db, wallet=False) + addresses.oldest(db, wallet=True)
                near = difflib.get_close_matches(address, some, n=1)
                fix = f"did you mean {near[0]}?" if near else "see `reeflog address list`"
                raise Refused(
                    f"cannot filter by address {address}: {db.path} does not watch it and has no "
                    f"event of it; {fix}"
                )


def past(channel: Channel, cursor: str = "?") -> str:
    """SQL for the rows after a cursor. Of two lower bounds, SQLite seeks to the one named first."""
    _, key, members = TABLES[channel]
    return f"{key} > {cursor} AND {members}"


def last_id(db: Database, channel: Channel) -> int:
    """Of the newest row. After `restore` the channel's counter is far past it."""
    table, key, members = TABLES[channel]
    return db.value(f"SELECT max({key}) FROM {table} WHERE {members}") or 0


def rows_after(db: Database, channel: Channel, after: int, through: int = 2**63 - 1) -> int:
    """Count without a scan: halve the range until no piece is wide enough to hide a hole."""
    table, key, _ = TABLES[channel]
    within = f"FROM {table} WHERE {past(channel, '?1')} AND {key} <= ?2"
    first, last = db.row(
        f"SELECT (SELECT min({key}) {within}), (SELECT max({key}) {within})", after, through
    )
    if first is None:
        return 0
    if last - first < HOLE_MIN_IDS:
        return int(last - first + 1)
    middle = (first + last) // 2
    return rows_after(db, channel, after, middle) + rows_after(db, channel, middle, through)


def hold_after(db: Database, channel: Channel, after: int, needs_envelope: bool) -> Hold | None:
    """The hold on the very next event, found without reading its content."""
    row = db.row(_select(False, channel), after, 1)
    return hold_on(db, Stored(*row), needs_envelope) if row else None


def _columns(content: bool) -> str:
    if content:
        return f"SELECT {COLUMNS} FROM events LEFT JOIN envelopes USING (seq)"
    return f"SELECT {COLUMNS_WITHOUT_CONTENT} FROM events"


def _select(content: bool, channel: Channel) -> str:
    _, key, _ = TABLES[channel]
    return f"{_columns(content)} WHERE {past(channel)} ORDER BY {key} LIMIT ?"


def _whole(row: dict[str, Any], view: View) -> list[bytes]:
    if view.item_filter and not view.item_filter.may_match(row):
        return []
    if not view.logs:
        for key in _LOG_KEYS if view.with_accounts else _LOG_KEYS + _ENVELOPE_KEYS:
            del row[key]
    return [msgspec.json.encode(row, order="sorted")]
