"""What `status`, `show` and `history` print."""

from litestar import get
from litestar.di import NamedDependency

from reeflog.api.errors import documented
from reeflog.api.served import ServedJournal
from reeflog.journal import status
from reeflog.journal.status import Status


@get("/v1/status", operation_id="status", responses=documented())
async def get_status(journal: NamedDependency[ServedJournal]) -> Status:
    """The journal's counts, the end of its proof, and its endpoints."""
    return await journal.read(lambda reader: status.read(reader.db))


ROUTES = [get_status]
