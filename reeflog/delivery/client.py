"""The Python client: what `tail`, `status`, `verify`, `repair` and `hydrate` do, as calls."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

import msgspec

from reeflog.base import urls
from reeflog.base.errors import ReeflogError, Refused, StorageError
from reeflog.delivery.cursor import Cursor, CursorFile, MemoryCursor, PairedCursor, Position
from reeflog.delivery.feed import Batch, Feed, read_changes, read_channel
from reeflog.delivery.rows import Event, Retraction, decode_event, decode_retraction
from reeflog.delivery.views import make_view
from reeflog.journal import status
from reeflog.journal.locks import Lock
from reeflog.journal.reader import PAGE_ROWS_MAX, Channel, Reader, Row, View
from reeflog.messages.filters import Filter

if TYPE_CHECKING:
    from reeflog.base.settings import Settings
    from reeflog.decoding import Decoder

StrPath = str | os.PathLike[str]
Report = dict[str, Any]

# Lower case only, so that two names are two files on every file system.
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_DECODE = {"event": decode_event, "reorg": decode_retraction}


class Incomplete(ReeflogError):
    """A scan or a hydration stopped short. `report` says how far it got."""

    exit_code = 3

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


class LoopOptions(TypedDict, total=False):
    follow: bool
    until: Callable[[], object]
    limit: int


class EventOptions(LoopOptions, total=False):
    logs: bool
    with_accounts: bool
    transfers: bool
    filter: Filter
    idl: StrPath
    decoder: "Decoder"


class Mailbox:
    """A journal, as a consumer sees it. It holds nothing open between calls.

    `db` is its path, or the URL of `reeflog serve`, which takes a `token`.

    A loop that is given a consumer's `name` resumes from that consumer's cursor, and moves it once
    the loop's body has finished with a batch. Without a name it starts behind `after`, or at the
    beginning, and the caller keeps `batch.position`.
    """

    def __new__(cls, db: StrPath = "reeflog.db", **_: Any) -> "Mailbox":
        if isinstance(db, str) and "://" in db:
            from reeflog.delivery.remote import RemoteMailbox

            return super().__new__(RemoteMailbox)
        return super().__new__(cls)

    def __init__(
        self,
        db: StrPath = "reeflog.db",
        *,
        cursors: StrPath | None = None,
        rpc: str | None = None,
        settings: StrPath | None = None,
        token: str | None = None,
    ) -> None:
        if token is not None:
            raise Refused("a token is for a server; give its URL in place of the journal's path")
        self.db = os.fspath(db)
        with Reader(self.db) as reader:
            self.journal_id = reader.journal_id
            self.program = reader.program
        self.cursors = Path(cursors or f"{Path(self.db).resolve()}.cursors")
        self._rpc = None if rpc is None else _url(rpc)
        self._settings = None if settings is None else os.fspath(settings)

    def events(
        self, name: str | None = None, *, after: int | None = None, **options: Unpack[EventOptions]
    ) -> Feed[Event, int]:
        """Every event in order of arrival, before it is final."""
        return self._channel("events", name, after, options)

    def settled(
        self, name: str | None = None, *, after: int | None = None, **options: Unpack[EventOptions]
    ) -> Feed[Event, int]:
        """Finalized events in chain order, with nothing missing before them."""
        return self._channel("settled", name, after, options)

    def retractions(
        self, name: str | None = None, *, after: int | None = None, **options: Unpack[LoopOptions]
    ) -> Feed[Retraction, int]:
        """Every retraction, in the order of the verdicts."""
        return self._channel("reorgs", name, after, cast(EventOptions, options))

    def changes(
        self,
        name: str | None = None,
        *,
        after: tuple[int, int] | None = None,
        settled: bool = False,
        **options: Unpack[EventOptions],
    ) -> Feed[Event | Retraction, Position]:
        """Events and retractions: a retraction follows its event and precedes the replacement."""
        if after is not None and not (isinstance(after, tuple | list) and len(after) == 2):
            raise Refused(f"after is {after!r}; give a `batch.position`, which is (seq, reorg_id)")
        start = None if after is None else Position(*(_number("after", each) for each in after))
        channel: Channel = "settled" if settled else "events"
        cursor: Cursor[Any] = MemoryCursor(start)
        if path := self._cursor_path(name, "settled-changes" if settled else "changes", after):
            cursor = PairedCursor(
                CursorFile(f"{path}.{channel}", channel, self.journal_id),
                CursorFile(f"{path}.reorgs", "reorgs", self.journal_id),
            )
        return self._feed(read_changes, channel, cursor, path, options)

    def status(self) -> Report:
        with Reader(self.db) as reader:
            return status.report(reader.db)

    # These three import late, so that a consumer that only reads loads no ZeroMQ or requests.

    def verify(
        self,
        *,
        pages: int = 40,
        since_slot: int | None = None,
        anchor_slot: int | None = None,
        anchor_tries: int = 20,
    ) -> Report:
        """Compare the journal with the chain. Holes are in the report; a short scan raises."""
        return self._scan("verify", pages, since_slot, anchor_slot, anchor_tries)

    def repair(
        self,
        *,
        pages: int = 40,
        since_slot: int | None = None,
        anchor_slot: int | None = None,
        anchor_tries: int = 20,
    ) -> Report:
        """Scan as `verify` does, and append what is missing."""
        return self._scan("repair", pages, since_slot, anchor_slot, anchor_tries)

    def hydrate(
        self,
        *,
        limit: int = 500,
        accounts: bool = False,
        owners: bool = False,
        account_data: bool = False,
    ) -> Report:
        """Fetch content that is owed, which lifts a hold."""
        from reeflog.pipeline.hydrate.report import Wants, hydrate

        _number("limit", limit)
        wants = Wants(limit=limit, accounts=accounts, owners=owners, account_data=account_data)
        return _complete("hydrate", hydrate(self._load_settings(), wants))

    def _scan(
        self, command: str, pages: int, since_slot: int | None, anchor_slot: int | None, tries: int
    ) -> Report:
        from reeflog.pipeline.audit.report import Window, repair, verify

        window = Window(
            pages=_number("pages", pages),
            since_slot=_slot("since_slot", since_slot),
            anchor_slot=_slot("anchor_slot", anchor_slot),
            anchor_tries=_number("anchor_tries", tries),
        )
        scan = repair if command == "repair" else verify
        return _complete(command, scan(self._load_settings(), window))

    def _load_settings(self) -> "Settings":
        from reeflog.base.settings import load_settings

        return load_settings(self._settings, db=self.db, rpc=self._rpc)

    def _view(self, options: EventOptions) -> View:
        idl, decoder = options.get("idl"), options.get("decoder")
        if decoder is not None and not callable(decoder):
            raise Refused(f"decoder is {decoder!r:.80}; give a function, or a path as `idl=`")
        if idl is not None and not isinstance(idl, str | os.PathLike):
            raise Refused(f"idl is {idl!r:.80}; give one path, or `decoder=load_idls(paths)`")
        if idl is not None and decoder is not None:
            raise Refused("give `idl=` or `decoder=`, not both; your decoder can call `load_idl`'s")
        with Reader(self.db) as reader:
            return make_view(
                reader.db,
                logs=options.get("logs", True),
                with_accounts=options.get("with_accounts", False),
                transfers=options.get("transfers", False),
                idl=() if idl is None else [os.fspath(idl)],
                decoder=decoder,
                **msgspec.structs.asdict(options.get("filter") or Filter()),
            )

    def _channel(
        self, channel: Channel, name: str | None, after: int | None, options: EventOptions
    ) -> Feed[Any, int]:
        cursor: Cursor[Any] = MemoryCursor(None if after is None else _number("after", after))
        if path := self._cursor_path(name, channel, after):
            cursor = CursorFile(path, channel, self.journal_id)
        return self._feed(read_channel, channel, cursor, path, options)

    def _cursor_path(self, name: str | None, feed: str, after: object) -> str | None:
        if name is None:
            return None
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise Refused(f"{name!r:.80} cannot name a consumer; use 1 to 64 of a-z, 0-9, - and _")
        if after is not None:
            raise Refused(f"the consumer {name!r} has a cursor; give a name or `after`, not both")
        return str(self.cursors / f"{name}.{feed}")

    def _feed(
        self,
        read: Callable[..., Batch[Row, Any]],
        channel: Channel,
        cursor: Cursor[Any],
        cursor_path: str | None,
        options: EventOptions,
    ) -> Feed[Any, Any]:
        _check_options(options, LoopOptions if channel == "reorgs" else EventOptions)
        view, limit = self._view(options), options.get("limit", PAGE_ROWS_MAX)

        def read_typed(reader: Reader, after: object) -> Batch[Any, Any]:
            batch: Batch[Any, Any] = read(reader, after, channel, view, limit)
            return replace(batch, rows=[_DECODE[row.type](row.json) for row in batch])

        @contextmanager
        def open_reader() -> Iterator[Reader]:
            with Reader(self.db) as reader, _alone(cursor_path) if cursor_path else nullcontext():
                if reader.journal_id != self.journal_id:
                    raise Refused(f"{self.db} is now another journal; open a new Mailbox on it")
                yield reader

        until = options.get("until", lambda: False)
        return Feed(open_reader, read_typed, cursor, options.get("follow", False), until)


def _alone(cursor_path: str) -> Lock:
    """Two loops on one cursor would each act on every row."""
    directory = Path(cursor_path).parent
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(
            f"cannot keep cursors in {directory}: {error.strerror}; give `cursors=` another place"
        ) from None
    lock = Lock(cursor_path, "consumer")
    return lock.require(f"another loop is using {cursor_path}; stop it, or use another name")


def _check_options(options: LoopOptions, allowed: type[LoopOptions]) -> None:
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise Refused(f"{min(unknown)!r} is no option; use {', '.join(allowed.__annotations__)}")
    _number("limit", options.get("limit", 1), least=1)


def _url(rpc: str) -> str:
    try:
        return urls.check(rpc, urls.HTTP)
    except ValueError as error:
        raise Refused(f"rpc {urls.redact(rpc)} cannot be dialled: {error}") from None


def _number(what: str, value: int, least: int = 0, most: int = 2**63 - 1) -> int:
    if type(value) is not int or not least <= value <= most:
        raise Refused(f"{what} is {value!r}; give a whole number from {least} to {most}")
    return value


def _slot(what: str, slot: int | None) -> int | None:
    return None if slot is None else _number(what, slot, most=2**62)


def _complete(command: str, typed: msgspec.Struct) -> Report:
    report: Report = msgspec.to_builtins(typed)
    if not report["complete"]:
        raise Incomplete(f"{command} is incomplete: {report['error']}", report)
    return report
