"""Reading the bookmarks that consumers keep in the journal."""

from reeflog.journal.database import Database, storage_errors
from reeflog.journal.reader import Channel


def of_kind(db: Database, kind: str) -> dict[str, dict[Channel, int]]:
    """Each holder that is named `kind NAME`, by that name."""
    found: dict[str, dict[Channel, int]] = {}
    sql = "SELECT name, channel, value FROM bookmarks WHERE name GLOB ? ORDER BY name"
    with storage_errors(db.path):
        for holder, channel, value in db.rows(sql, f"{kind} *"):
            found.setdefault(holder.removeprefix(f"{kind} "), {})[channel] = value
    return found
