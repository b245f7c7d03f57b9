"""Where the consumers that the journal knows stand: webhook targets and holders of bookmarks."""

from reeflog.journal.database import Database


def failing_since(db: Database) -> dict[str, int | None]:
    """When each webhook target first failed the item that it is at."""
    return dict(db.rows("SELECT target, min(first_failed_at) FROM webhook_outbox GROUP BY target"))
