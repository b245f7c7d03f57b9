"""Reading the three channels. Holds, skips, filters and decoding are decided here, for everyone."""

import difflib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import msgspec

from reeflog.base.errors import Refused
from reeflog.journal import addresses
from reeflog.journal.database import Database, Fact, open_to_read, storage_errors
from reeflog.journal.rows import (
    COLUMNS,
    COLUMNS_WITHOUT_CONTENT,
    Stored,
    event_json,
    retraction_json,
)
from reeflog.messages.filters import Filter

Channel = Literal["events", "settled", "reorgs"]

PAGE_ROWS_MAX = 1000
PAGE_BYTES_MAX = 16 * 2**20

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

    @property
    def reads_content(self) -> bool:
        return self.logs or self.with_accounts or bool(self.filter) or self.decoder is not None


class Row(NamedTuple):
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
    """A row that was passed over, because its envelope can never be had."""

    seq: int
    signature: str
    state: str

    def __str__(self) -> str:
        return f"SKIPPED seq {self.seq} {self.signature}: its envelope is {self.state}"


@dataclass
class Page:
    after: int
    cursor: int  # The last id consumed, which is past any rows that were filtered out.
    rows: list[Row] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    hold: Hold | None = None


class Reader:
    """Opens a journal read-only, and holds no transaction between calls."""

    def __init__(self, path: str) -> None:
        self.db: Database = open_to_read(path)
        self.journal_id: str = self.db.fact("journal_id")
        self.program: str | None = self.db.fact("program")
        self._version_read = -1
        self._path = Path(path).absolute()
        self._file = self._path.stat()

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
        with self._page(channel, after) as page:
            self._read_events(page, channel, min(limit, PAGE_ROWS_MAX), view, most)
        return page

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
                    page.rows.append(_retraction(stored))
        return page

    def retractions_within(self, page: Page) -> list[Row]:
        """Those of the events that a page of the events channel has looked at."""
        sql = "SELECT * FROM retractions WHERE seq > ? AND seq <= ?"
        return list(map(_retraction, self.db.rows(sql, page.after, page.cursor)))

    def has_changed(self) -> bool:
        """Whether anything was committed since the last read."""
        # Otherwise it would wait for ever on a file that nobody writes to any more.
        if not (self._path.exists() and os.path.samestat(self._path.stat(), self._file)):
            raise Refused(
                f"{self.db.path} was moved or replaced while it was read; run again once it is "
                "back, from the same cursor"
            )
        with storage_errors(self.db.path):
            return bool(self.db.pragma("data_version") != self._version_read)

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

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

    def _read_events(self, page: Page, channel: Channel, limit: int, view: View, most: int) -> None:
        content, settled = view.reads_content, channel == "settled"
        shaped = bool(view.filter) or view.decoder is not None
        size = 0
        cursor = self.db.execute(_select(content, channel), (page.after, limit))
        for stored in starmap(Stored, cursor):
            row_id = (stored.position or 0) if settled else stored.seq
            if stored.seal == "reverted" and (settled or not view.reverted):
                page.cursor = row_id
                continue
            if content and stored.account_state != "held":
                if hold := hold_on(self.db, stored, view.with_accounts):
                    page.hold = hold
                    break
                if view.with_accounts and view.skips:
                    page.skipped.append(Skip(stored.seq, stored.signature, stored.account_state))
                    page.cursor = row_id
                    continue
            json = event_json(stored, content=content, logs=view.logs or shaped, settled=settled)
            if line := _shape(json, view) if shaped else json:
                page.rows.append(Row(row_id, line, stored.seq))
                size += len(line)
            page.cursor = row_id
            if size > PAGE_BYTES_MAX or len(page.rows) >= most:
                break
        cursor.close(force=True)


def hold_on(db: Database, stored: Stored, with_accounts: bool) -> Hold | None:
    if stored.payload_state != "owed" and not (with_accounts and stored.account_state == "owed"):
        return None
    command = f"reeflog hydrate --db {shlex.quote(db.path)}"
    if with_accounts:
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


def last_id(db: Database, channel: Channel) -> int:
    """Of the newest row. After `restore` the channel's counter is far past it."""
    table, key, members = TABLES[channel]
    return db.value(f"SELECT max({key}) FROM {table} WHERE {members}") or 0


def hold_after(db: Database, channel: Channel, after: int, with_accounts: bool) -> Hold | None:
    """The hold on the very next event, found without reading its content."""
    row = db.row(_select(False, channel), after, 1)
    return hold_on(db, Stored(*row), with_accounts) if row else None


def _retraction(stored: Sequence[Any]) -> Row:
    return Row(stored[0], retraction_json(stored), stored[1], "reorg")


def _select(content: bool, channel: Channel) -> str:
    _, key, members = TABLES[channel]
    columns = COLUMNS if content else COLUMNS_WITHOUT_CONTENT
    join = "LEFT JOIN envelopes USING (seq)" if content else ""
    return (
        f"SELECT {columns} FROM events {join} WHERE {members} AND {key} > ? ORDER BY {key} LIMIT ?"
    )


def _shape(json: bytes, view: View) -> bytes | None:
    row = msgspec.json.decode(json)
    if view.decoder is not None:
        row["decoded"] = view.decoder(row)
    if not view.filter.matches(row):
        return None
    if not view.logs:
        for key in _LOG_KEYS if view.with_accounts else _LOG_KEYS + _ENVELOPE_KEYS:
            del row[key]
    return msgspec.json.encode(row, order="sorted")
