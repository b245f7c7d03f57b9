"""Reading the three channels. `tail`, the client, webhooks and the relay all come through here."""

import os
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import msgspec

from reeflog.base.errors import Refused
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
POLL_MIN_S = 0.001
POLL_MAX_S = 0.05

_CONTENT_KEYS = ("logs", "logs_truncated", "payload_state", "accounts", "account_state")
PRUNED: dict[Channel, Fact] = {
    "events": "pruned_events",
    "settled": "pruned_settled",
    "reorgs": "pruned_reorgs",
}
_ID: dict[Channel, str] = {"events": "seq", "settled": "position", "reorgs": "reorg_id"}


@dataclass(frozen=True)
class View:
    """What a consumer wants of each event, and so what it must wait for."""

    logs: bool = True
    with_accounts: bool = False
    filter: Filter = field(default_factory=Filter)
    decoder: Callable[[dict[str, Any]], Any] | None = None

    @property
    def shows_content(self) -> bool:
        return self.logs or self.with_accounts

    @property
    def reads_content(self) -> bool:
        return self.shows_content or bool(self.filter) or self.decoder is not None


class Row(NamedTuple):
    id: int  # seq, position or reorg_id, by channel.
    json: bytes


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
        self.program: str = self.db.fact("program")
        self._version_read = -1
        self._changed_at = time.monotonic()
        self._path = Path(path).absolute()
        self._file = self._path.stat()

    def first(self, channel: Channel) -> int:
        """The cursor that reads everything that is kept."""
        return self.db.fact(PRUNED[channel]) or 0

    def last(self, channel: Channel) -> int:
        """The cursor that reads only what is yet to come."""
        return self.db.counter(_ID[channel])

    def read(self, channel: Channel, after: int | None, limit: int, view: View) -> Page:
        """Look at up to `limit` rows past a cursor. There may be more while the cursor moves."""
        limit = min(limit, PAGE_ROWS_MAX)
        with storage_errors(self.db.path), self.db:
            edge = self.first(channel)
            self._version_read = self.db.pragma("data_version")
            if after is None:
                after = edge
            elif after < edge:
                raise Refused(
                    f"the cursor is at {after}, but the {channel} channel of {self.db.path} is "
                    f"pruned through {edge}; accept the loss and resume with --after {edge}"
                )
            page = Page(after, after)
            if channel == "reorgs":
                self._read_retractions(page, limit)
            else:
                self._read_events(page, limit, view, settled=channel == "settled")
        return page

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

    def wait(self, timeout_s: float) -> None:
        """Return once the journal has changed or the time is up."""
        deadline = time.monotonic() + timeout_s
        while not self.has_changed():
            if (now := time.monotonic()) >= deadline:
                return
            time.sleep(poll_interval(now - self._changed_at))
        self._changed_at = time.monotonic()

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_retractions(self, page: Page, limit: int) -> None:
        for stored in self.db.rows(
            "SELECT * FROM retractions WHERE reorg_id > ? ORDER BY reorg_id LIMIT ?",
            page.after,
            limit,
        ):
            page.cursor = stored[0]
            page.rows.append(Row(stored[0], retraction_json(stored)))

    def _read_events(self, page: Page, limit: int, view: View, settled: bool) -> None:
        content = view.reads_content
        shaped = bool(view.filter) or view.decoder is not None
        size = 0
        cursor = self.db.execute(_select(content, settled), (page.after, limit))
        for stored in starmap(Stored, cursor):
            row_id = (stored.position or 0) if settled else stored.seq
            if settled and stored.seal == "reverted":
                page.cursor = row_id  # Undone by a rollback.
                continue
            if content and stored.account_state != "held":
                if hold := hold_on(self.db, stored, view.with_accounts):
                    page.hold = hold
                    break
                if view.with_accounts:
                    page.skipped.append(Skip(stored.seq, stored.signature, stored.account_state))
                    page.cursor = row_id
                    continue
            json = event_json(stored, content=content, settled=settled)
            if line := _shape(json, view) if shaped else json:
                page.rows.append(Row(row_id, line))
                size += len(line)
            page.cursor = row_id
            if size > PAGE_BYTES_MAX:
                break
        cursor.close(force=True)


def hold_on(db: Database, stored: Stored, with_accounts: bool) -> Hold | None:
    if stored.payload_state != "owed" and not (with_accounts and stored.account_state == "owed"):
        return None
    command = f"reeflog hydrate --db {shlex.quote(db.path)}"
    if with_accounts:
        return Hold(stored.seq, stored.signature, "envelope", f"{command} --accounts")
    return Hold(stored.seq, stored.signature, "payload", command)


def poll_interval(waited_s: float) -> float:
    """Look often just after a commit, when another is likely, and seldom once all is quiet."""
    return min(POLL_MIN_S + waited_s / 200, POLL_MAX_S)


def _select(content: bool, settled: bool) -> str:
    columns = COLUMNS if content else COLUMNS_WITHOUT_CONTENT
    join = "LEFT JOIN envelopes USING (seq)" if content else ""
    where = "position > 0 AND position > ? ORDER BY position" if settled else "seq > ? ORDER BY seq"
    return f"SELECT {columns} FROM events {join} WHERE {where} LIMIT ?"


def _shape(json: bytes, view: View) -> bytes | None:
    row = msgspec.json.decode(json)
    if view.decoder is not None:
        row["decoded"] = view.decoder(row)
    if not view.filter.matches(row):
        return None
    if not view.shows_content:
        for key in _CONTENT_KEYS:
            del row[key]
    return msgspec.json.encode(row, order="sorted")
