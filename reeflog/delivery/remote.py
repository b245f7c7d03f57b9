"""`Mailbox("https://…", token=…)`: the same feeds, read from `reeflog serve`."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import requests

from reeflog.base import urls
from reeflog.base.errors import Refused, StorageError
from reeflog.delivery.client import (
    EventOptions,
    LoopOptions,
    Mailbox,
    Report,
    StrPath,
    _alone,
    _check_options,
)
from reeflog.delivery.cursor import Cursor, Position
from reeflog.delivery.feed import Batch, Feed, read_changes
from reeflog.delivery.feed_cursor import FeedCursor, FeedName, feed_of
from reeflog.delivery.rows import Event, Retraction, decode_event, decode_retraction
from reeflog.journal.reader import PAGE_ROWS_MAX, Channel, Hold, Row, Skip
from reeflog.messages.filters import Filter

WAIT_S = 1  # So that `until` is asked this often.
TIMEOUT_S = 45  # The server may wait 30 s for the journal to take a cursor.
RETRY_S = 1


class _Unreachable(StorageError):
    pass


class _NotFound(Refused):
    pass


class _Problem(msgspec.Struct):
    cause: str
    message: str


class _Page(msgspec.Struct):
    items: list[msgspec.Raw]
    after: str
    next: str
    hold: dict[str, Any] | None
    skipped: list[dict[str, Any]]


class _Kind(msgspec.Struct):
    reorg_id: int | None = None


_decode_kind = msgspec.json.Decoder(_Kind).decode
_logger = logging.getLogger(__name__)


class _Server(threading.local):
    """Each thread has its own connection."""

    def __init__(self, url: str, token: str | None) -> None:
        self._url, self._token = url, token
        self._session = requests.Session()

    def call(self, method: str, path: str, **parts: Any) -> bytes:
        shown = urls.redact(self._url)
        try:
            reply = self._session.request(
                method,
                self._url + path,
                auth=self._sign,
                timeout=TIMEOUT_S,
                allow_redirects=False,
                **parts,
            )
        except requests.exceptions.SSLError:
            raise Refused(
                f"TLS with {shown} failed; check the URL, or name its CA in REQUESTS_CA_BUNDLE"
            ) from None
        except requests.RequestException as error:
            raise _Unreachable(f"{shown} did not answer ({type(error).__name__})") from None
        if reply.status_code == 200:
            return reply.content
        status = reply.status_code
        try:
            problem = msgspec.json.decode(reply.content, type=_Problem)
        except msgspec.DecodeError:
            problem = _Problem("", f"{shown} answered {status}; is `reeflog serve` there?")
        if status == 429 or status > 500:
            raise _Unreachable(problem.message)
        raise (_NotFound if problem.cause == "not_found" else Refused)(problem.message)

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request


class RemoteMailbox(Mailbox):
    """A named consumer's cursor is kept on the server, unless `cursors` names a directory."""

    def __init__(
        self, db: str, *, cursors: StrPath | None = None, token: str | None = None, **local: object
    ) -> None:
        if given := [name for name, value in local.items() if value is not None]:
            raise Refused(f"`{given[0]}=` is not for a server; give only `token=` and `cursors=`")
        token = (token or os.environ.get("REEFLOG_API_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise Refused("the token cannot go in a header; it must be printable ASCII")
        try:
            url = urls.check(db, urls.HTTP)
        except ValueError as error:
            raise Refused(f"{urls.redact(db)} cannot be dialled: {error}") from None
        if "?" in url:
            raise Refused(f"{urls.redact(db)} has a query; give the token as `token=`")
        self.db = urls.redact(url)
        self.cursors = Path(cursors or "")
        self._keeps_cursors = cursors is not None
        self._server = _Server(url.rstrip("/"), token)
        status = self.status()
        self.journal_id, self.program = status["journal_id"], status["program"]

    def status(self) -> Report:
        try:
            return msgspec.json.decode(self._server.call("GET", "/v1/status"), type=Report)
        except msgspec.DecodeError:
            raise Refused(f"{self.db} is not `reeflog serve`; check the URL") from None

    def _load_settings(self) -> NoReturn:
        raise Refused(f"{self.db} is only served; run this where the journal is")

    def _feed(
        self,
        read: Callable[..., Batch[Row, Any]],
        channel: Channel,
        cursor: Cursor[Any],
        cursor_path: str | None,
        options: EventOptions,
    ) -> Feed[Any, Any]:
        _check_options(options, LoopOptions if channel == "reorgs" else EventOptions)
        feed = feed_of(channel, "reorgs") if read is read_changes else feed_of(channel)
        follow, until = options.get("follow", False), options.get("until", lambda: False)
        query = _query(feed, options)
        # As with a local journal, a bad filter is refused before the loop begins.
        self._server.call("GET", _path(feed), params={**query, "after": "now", "limit": 1})
        loop = _Loop(self._server, self.journal_id, feed, query, follow, until)
        if cursor_path and not self._keeps_cursors:
            cursor, cursor_path = _ServerCursor(loop, cursor_path), None

        @contextmanager
        def open_loop() -> Iterator[Any]:
            with _alone(cursor_path) if cursor_path else nullcontext():
                loop.wait_s = 0
                yield loop

        return Feed(open_loop, lambda _, after: loop.read(after), cursor, follow, until)


@dataclass
class _Loop:
    """What a Feed has in place of a Reader. Here it is the server that waits for a change."""

    server: _Server
    journal_id: str
    feed: FeedName
    query: dict[str, Any]
    follows: bool
    until: Callable[[], object]
    wait_s: int = 0

    def has_changed(self) -> bool:
        self.wait_s = WAIT_S
        return True

    def read(self, after: Any) -> Batch[Event | Retraction, Any]:
        query = {**self.query, "wait": self.wait_s}
        if after is not None:
            query["after"] = self.cursor_at(after)
        page = msgspec.json.decode(self.call("GET", _path(self.feed), params=query), type=_Page)
        self.wait_s = 0
        return Batch(
            [_row(item) for item in page.items],
            self.position_of(page.after) if after is None else after,
            self.position_of(page.next),
            Hold(**page.hold) if page.hold else None,
            [Skip(**each) for each in page.skipped],
        )

    def call(self, method: str, path: str, **parts: Any) -> bytes:
        """A following loop outlasts a restart of the server, as a local one does the daemon's."""
        while True:
            try:
                return self.server.call(method, path, **parts)
            except _Unreachable as error:
                if not self.follows or self.until():
                    raise
                _logger.warning("%s; trying again", error)
                time.sleep(RETRY_S)

    def cursor_at(self, position: int | Position) -> str:
        return str(FeedCursor.at(self.journal_id, self.feed, position))

    def position_of(self, text: str) -> int | Position:
        cursor = FeedCursor.parse(text)
        if cursor is None or (cursor.journal_id, cursor.feed) != (self.journal_id, self.feed):
            raise Refused(
                f"the server's cursor {text} is of another journal or feed than this loop"
            )
        return cursor.position


class _ServerCursor(Cursor[Any]):
    def __init__(self, loop: _Loop, name: str) -> None:
        self._loop, self._path = loop, f"/v1/consumers/{name}"

    def read(self) -> int | Position | None:
        try:
            consumer = msgspec.json.decode(self._loop.call("GET", self._path))
        except _NotFound:
            return None
        return self._loop.position_of(consumer["cursor"])

    def write(self, position: int | Position) -> None:
        self._loop.call("PUT", self._path, json={"cursor": self._loop.cursor_at(position)})


def _path(feed: FeedName) -> str:
    return f"/v1/{feed.removeprefix('settled-')}"


def _query(feed: FeedName, options: EventOptions) -> dict[str, Any]:
    if options.get("decoder") is not None:
        raise Refused("a server runs no `decoder=`; give `idl=` the name of one of its api_idls")
    given: dict[str, Any] = {**options, **msgspec.structs.asdict(options.get("filter") or Filter())}
    query = {key: given[key] for key in given.keys() - {"follow", "until", "filter", "decoder"}}
    query["limit"] = min(options.get("limit", PAGE_ROWS_MAX), PAGE_ROWS_MAX)
    if feed == "settled-changes":
        query["settled"] = True
    return query


def _row(json: msgspec.Raw) -> Event | Retraction:
    return decode_event(json) if _decode_kind(json).reorg_id is None else decode_retraction(json)
