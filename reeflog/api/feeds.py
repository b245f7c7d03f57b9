"""The four feeds, a page at a time or as server-sent events."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

from litestar import Request, Response, get
from litestar.di import NamedDependency
from litestar.params import HeaderParameter, QueryParameter, SkipValidation
from litestar.response import Stream
from msgspec import json

from reeflog.api import consumers, pages
from reeflog.api.errors import documented, problem_of
from reeflog.api.pages import NOW, Page, Progress, Reading
from reeflog.api.served import ServedJournal
from reeflog.api.views import Views, Wants, limited
from reeflog.delivery.feed_cursor import PATTERN, FeedCursor, FeedName
from reeflog.delivery.rows import Event, Retraction
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader

WAIT_MAX_S = 60
HEARTBEAT_S = 30  # Half of the silence that proxies commonly allow.
STREAM_ROWS_MAX = 200  # What a stalled stream keeps in memory.
JSON, EVENT_STREAM = "application/json", "text/event-stream"

_RESPONSES = documented("not_found", "cursor_foreign", "cursor_pruned")
_STREAM_HEADERS = {"X-Accel-Buffering": "no"}  # Or nginx would hold the events back.


# Rows are spliced into replies as they are stored. These types only describe the result.


class EventChange(Event, frozen=True, tag_field="type", tag="event"):
    pass


class RetractionChange(Retraction, frozen=True, tag_field="type", tag="reorg"):
    pass


class EventPage(Progress):
    items: list[Event]


class RetractionPage(Progress):
    items: list[Retraction]


class ChangePage(Progress):
    items: list[EventChange | RetractionChange]


@dataclass
class Pager:
    """One request's way through a feed."""

    journal: ServedJournal
    views: Views
    after: str | None
    consumer: str | None
    limit: int
    wait_s: float
    streams: bool

    async def respond(self, feed: FeedName, wants: Wants) -> Response[Any]:
        limit = min(self.limit, STREAM_ROWS_MAX) if self.streams else self.limit

        def begin(reader: Reader) -> tuple[FeedCursor, Reading]:
            return self._start(reader, feed), Reading(self.views.of(wants, reader), wants, limit)

        start, reading = await self.journal.read(begin)
        # A stream's first page too is read now, while a refusal can still have its status.
        page = await pages.next_page(
            self.journal, start, reading, 0 if self.streams else self.wait_s
        )
        if not self.streams:
            return Response(page.json, media_type=JSON)
        return Stream(self._stream(page, reading), media_type=EVENT_STREAM, headers=_STREAM_HEADERS)

    def _start(self, reader: Reader, feed: FeedName) -> FeedCursor:
        kept = consumers.cursor_of(reader, self.consumer) if self.consumer else None
        if self.after is None:
            start = kept or pages.first(reader, feed)
        elif self.after == NOW:
            start = kept or pages.last(reader, feed)
        else:
            start = pages.parse(self.after)
        pages.require_valid(reader, start, feed)
        return start

    async def _stream(self, page: Page, reading: Reading) -> AsyncIterator[bytes]:
        try:
            while not self.journal.watcher.is_stopped:
                yield page.event_stream
                page = await pages.next_page(self.journal, page.next, reading, HEARTBEAT_S)
        except Exception as error:
            yield b"event: problem\ndata: %b\n\n" % json.encode(problem_of(error))


async def pager(
    request: Request[Any, Any, Any],
    journal: NamedDependency[ServedJournal],
    views: NamedDependency[Views],
    after: Annotated[
        str | None,
        QueryParameter(
            **limited(pattern=f"^({NOW}|{PATTERN})$"),
            description="A page's `next`, or `now`. Without it, the feed starts at its beginning.",
        ),
    ] = None,
    consumer: Annotated[
        str | None,
        QueryParameter(
            **limited(pattern=consumers.NAME_PATTERN),
            description="Start at its cursor, if it has one and `after` is none. It is not moved.",
        ),
    ] = None,
    limit: Annotated[
        int, QueryParameter(ge=1, le=PAGE_ROWS_MAX, description="Rows to look at, before filters.")
    ] = PAGE_ROWS_MAX,
    wait: Annotated[
        float, QueryParameter(ge=0, le=WAIT_MAX_S, description="Seconds to wait for a first row.")
    ] = 0,
    last_event_id: Annotated[
        str | None,
        HeaderParameter(
            name="Last-Event-ID",
            description="With which a stream resumes. It takes the place of `after`.",
        ),
    ] = None,
) -> Pager:
    streams = EVENT_STREAM in request.headers.get("accept", "").lower()
    if last_event_id:
        after = str(pages.parse(last_event_id))
    return Pager(journal, views, after, consumer, limit, wait, streams)


Paging = NamedDependency[SkipValidation[Pager]]


@get("/v1/events", operation_id="events", responses=_RESPONSES)
async def events(pager: Paging, wants: NamedDependency[Wants]) -> Response[EventPage]:
    """Every event in order of arrival, before it is final."""
    return await pager.respond("events", wants)


@get("/v1/settled", operation_id="settled", responses=_RESPONSES)
async def settled(pager: Paging, wants: NamedDependency[Wants]) -> Response[EventPage]:
    """Finalized events in chain order, with nothing missing before them."""
    return await pager.respond("settled", wants)


@get("/v1/retractions", operation_id="retractions", responses=_RESPONSES)
async def retractions(pager: Paging) -> Response[RetractionPage]:
    """Every retraction, in the order of the verdicts."""
    return await pager.respond("retractions", Wants())


@get("/v1/changes", operation_id="changes", responses=_RESPONSES)
async def changes(
    pager: Paging,
    wants: NamedDependency[Wants],
    settled: Annotated[bool, QueryParameter(description="Only finalized events.")] = False,
) -> Response[ChangePage]:
    """Events and retractions: a retraction follows its event and precedes the replacement."""
    return await pager.respond("settled-changes" if settled else "changes", wants)


ROUTES = [events, settled, retractions, changes]
