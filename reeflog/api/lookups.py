"""What `status`, `show` and `history` print."""

import time
from typing import Annotated, Any

import msgspec
from litestar import Response, get
from litestar.di import NamedDependency
from litestar.params import FromPath, QueryParameter

from reeflog.api.errors import ApiError, documented
from reeflog.api.pages import Hold, Skip, require_ours
from reeflog.api.served import ServedJournal
from reeflog.api.views import Views, Wants, limited
from reeflog.base import moments
from reeflog.base.moments import Moment
from reeflog.base.text import quote
from reeflog.delivery import lookups
from reeflog.delivery.rows import Event
from reeflog.journal import status
from reeflog.journal.places import seqs_in
from reeflog.journal.proof import periods
from reeflog.journal.proof.coverage import Span
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader
from reeflog.journal.status import Status

_CURSOR = r"^[0-9a-f]{16}\.history\.[0-9]{1,18}$"
_MOMENT = "A date, a time, an age such as 7d, or a slot."


class Transaction(lookups.Shown, frozen=True):
    """For the OpenAPI file, with the event's keys spelled out."""

    event: Event | None = None  # type: ignore[assignment]


class HistoryPage(msgspec.Struct):
    items: list[Event]
    next: str
    more: bool
    hold: Hold | None
    skipped: list[Skip]
    shortfalls: list[periods.Shortfall]  # Slots of the period whose events may be missing.


@get("/v1/status", operation_id="status", responses=documented())
async def get_status(journal: NamedDependency[ServedJournal]) -> Status:
    """The journal's counts, the end of its proof, and its endpoints."""
    return await journal.read(lambda reader: status.read(reader.db))


@get("/v1/transactions/{signature:str}", operation_id="show", responses=documented("not_found"))
async def show(
    journal: NamedDependency[ServedJournal], signature: FromPath[str]
) -> Response[Transaction]:
    """All that the journal knows of a signature, or why it does not have it. No node is asked."""
    shown: Any = await journal.read(lambda reader: lookups.show(reader, signature))
    return Response(shown)


@get(
    "/v1/addresses/{address:str}/history",
    operation_id="history",
    responses=documented("not_found", "cursor_foreign"),
)
async def history(
    journal: NamedDependency[ServedJournal],
    views: NamedDependency[Views],
    of_any_address: NamedDependency[Wants],
    address: FromPath[str],
    since: Annotated[str | None, QueryParameter(description=_MOMENT)] = None,
    until: Annotated[str | None, QueryParameter(description=f"{_MOMENT} It is left out.")] = None,
    settled: Annotated[bool, QueryParameter(description="Only finalized events.")] = False,
    after: Annotated[
        str | None, QueryParameter(**limited(pattern=_CURSOR), description="A page's `next`.")
    ] = None,
    limit: Annotated[int, QueryParameter(ge=1, le=PAGE_ROWS_MAX)] = PAGE_ROWS_MAX,
) -> HistoryPage:
    """An address's events in chain order, a wallet's token accounts included."""
    period = _moment("since", since), _moment("until", until)

    def read(reader: Reader) -> HistoryPage:
        journal_id, _, seq = (after or f"{reader.journal_id}.history.0").split(".")
        require_ours(reader, journal_id)
        wanted = lookups.history_range(reader.db, address, *period, settled)
        batch = lookups.history(reader, wanted, views.of(of_any_address, reader), int(seq), limit)
        spliced: list[Any] = [msgspec.Raw(row.json) for row in batch]
        return HistoryPage(
            spliced,
            f"{journal_id}.history.{batch.position}",
            more=not batch.hold and bool(seqs_in(reader.db, wanted, batch.position, 1)),
            hold=Hold(*batch.hold) if batch.hold else None,
            skipped=[Skip(*each) for each in batch.skipped],
            shortfalls=periods.shortfalls(
                reader.db, Span(wanted.first_slot, wanted.last_slot), address
            ),
        )

    return await journal.read(read)


ROUTES = [get_status, show, history]


def _moment(name: str, text: str | None) -> Moment | None:
    try:
        return None if text is None else moments.parse(text, time.time())
    except ValueError as error:
        raise ApiError("refused", f"{name} {quote(text or '')} {error}") from None
