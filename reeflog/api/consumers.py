"""Cursors that the server keeps for named consumers. They are bookmarks, so pruning waits."""

import asyncio
from functools import partial
from typing import Annotated

import msgspec
from litestar import delete, get, put
from litestar.di import NamedDependency
from litestar.params import JSONBody, PathParameter

from reeflog.api import pages
from reeflog.api.errors import ApiError, documented
from reeflog.api.served import ServedJournal
from reeflog.delivery.bookmarks import commit
from reeflog.delivery.feed_cursor import CHANNELS, PATTERN, FeedCursor, FeedName, feed_of
from reeflog.journal import bookmarks
from reeflog.journal.reader import Reader

KIND = "api"
CONSUMERS_MAX = 1000
NAME_PATTERN = "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"

Name = Annotated[str, PathParameter(pattern=NAME_PATTERN)]


class Consumer(msgspec.Struct):
    name: str
    feed: FeedName
    cursor: str
    lag: int


class Consumers(msgspec.Struct):
    consumers: list[Consumer]


class Move(msgspec.Struct, forbid_unknown_fields=True):
    cursor: Annotated[str, msgspec.Meta(pattern=f"^{PATTERN}$")]


class CursorStore:
    """Saves that arrive during one commit share the next, so their number costs ingest little."""

    def __init__(self, journal: ServedJournal) -> None:
        self._journal = journal
        self._asked: list[tuple[str, FeedCursor]] = []
        self._next: asyncio.Task[list[ApiError | None]] | None = None
        self._committing = asyncio.Lock()

    async def save(self, name: str, cursor: FeedCursor) -> None:
        """Returns once it is on disk."""
        place = len(self._asked)
        self._asked.append((name, cursor))
        self._next = self._next or asyncio.create_task(self._commit())
        if refusal := (await asyncio.shield(self._next))[place]:
            raise refusal

    async def _commit(self) -> list[ApiError | None]:
        async with self._committing:
            asked, self._asked, self._next = self._asked, [], None
            return await self._journal.write(partial(_save, asked))


def cursor_of(reader: Reader, name: str) -> FeedCursor | None:
    marks = bookmarks.of_holder(reader.db, KIND, name)
    return _cursor(reader, marks) if marks else None


@get("/v1/consumers", operation_id="listConsumers", responses=documented())
async def list_consumers(journal: NamedDependency[ServedJournal]) -> Consumers:
    """Every consumer whose cursor the server keeps."""

    def read(reader: Reader) -> Consumers:
        known = bookmarks.of_kind(reader.db, KIND)
        return Consumers([_consumer(reader, *each) for each in known.items()])

    return await journal.read(read)


@get("/v1/consumers/{name:str}", operation_id="getConsumer", responses=documented("not_found"))
async def get_consumer(journal: NamedDependency[ServedJournal], name: Name) -> Consumer:
    """A consumer's cursor, and how many rows come after it."""
    return await journal.read(lambda reader: _consumer(reader, name, _marks(reader, name)))


@put(
    "/v1/consumers/{name:str}",
    operation_id="putConsumer",
    responses=documented("not_found", "cursor_foreign", "cursor_pruned", "too_large"),
)
async def put_consumer(
    journal: NamedDependency[ServedJournal],
    cursors: NamedDependency[CursorStore],
    name: Name,
    data: JSONBody[Move],
) -> Consumer:
    """Create a consumer or move its cursor. Pruning waits for it until it is deleted."""
    cursor = pages.parse(data.cursor)
    await cursors.save(name, cursor)
    return await journal.read(lambda reader: _consumer(reader, name, cursor.marks))


@delete(
    "/v1/consumers/{name:str}", operation_id="deleteConsumer", responses=documented("not_found")
)
async def delete_consumer(journal: NamedDependency[ServedJournal], name: Name) -> None:
    """Forget a consumer, so that pruning no longer waits for it."""
    await journal.write(
        lambda reader: commit(reader.db, KIND, {name: dict.fromkeys(_marks(reader, name))})
    )


ROUTES = [list_consumers, get_consumer, put_consumer, delete_consumer]


def _save(asked: list[tuple[str, FeedCursor]], reader: Reader) -> list[ApiError | None]:
    """The refusal of each, or None."""
    known = bookmarks.of_kind(reader.db, KIND)
    moved: dict[str, bookmarks.Marks] = {}

    def take(name: str, cursor: FeedCursor) -> ApiError | None:
        try:
            pages.require_valid(reader, cursor, feed_of(*known.get(name, cursor.marks)))
        except ApiError as refusal:
            return refusal
        if name not in known and len(known) >= CONSUMERS_MAX:
            return ApiError("refused", f"there are {CONSUMERS_MAX} consumers; delete one first")
        if known.get(name) != cursor.marks:
            known[name] = moved[name] = cursor.marks
        return None

    refusals = [take(*each) for each in asked]
    if moved:
        commit(reader.db, KIND, moved)
    return refusals


def _marks(reader: Reader, name: str) -> bookmarks.Marks:
    if not (marks := bookmarks.of_holder(reader.db, KIND, name)):
        raise ApiError("not_found", f"there is no consumer {name}; see /v1/consumers")
    return marks


def _cursor(reader: Reader, marks: bookmarks.Marks) -> FeedCursor:
    feed = feed_of(*marks)
    return FeedCursor(reader.journal_id, feed, tuple(marks[each] for each in CHANNELS[feed]))


def _consumer(reader: Reader, name: str, marks: bookmarks.Marks) -> Consumer:
    cursor = _cursor(reader, marks)
    return Consumer(name, cursor.feed, str(cursor), bookmarks.lag(reader.db, marks))
