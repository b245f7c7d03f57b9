"""Where the consumers that the journal knows stand: webhook targets and holders of bookmarks."""

from reeflog.journal import bookmarks
from reeflog.journal.bookmarks import Place
from reeflog.journal.database import Database
from reeflog.journal.locks import Lock
from reeflog.journal.reader import hold_after, last_id
from reeflog.journal.webhooks import deliveries
from reeflog.messages.commands import Note

TARGET = "webhook target "
ERROR_MAX_CHARS = 500

_ERROR_OF = "error of "


def error_note(consumer: str, error: str | None) -> Note:
    """Committing this records what keeps a holder of bookmarks from going on. None clears it."""
    return Note(_ERROR_OF + consumer, error and error[:ERROR_MAX_CHARS])


def errors(db: Database) -> dict[str, str]:
    sql = "SELECT name, value FROM facts WHERE name GLOB ? AND value IS NOT NULL"
    return {name.removeprefix(_ERROR_OF): error for name, error in db.rows(sql, f"{_ERROR_OF}*")}


def behind(db: Database) -> list[Place]:
    """The cursors that have rows waiting."""
    places = bookmarks.places(db)
    # One that has failed from its first try has no bookmark, and counts while it keeps trying.
    for consumer in sorted(errors(db).keys() - {place.consumer for place in places}):
        if Lock(db.path, consumer.replace(" ", "-", 1)).is_held():
            places.append(Place(consumer, "events", 0))
    places += (Place(TARGET + at.target, at.channel, at.id) for at in deliveries.cursors(db))
    last = {channel: last_id(db, channel) for channel in {place.channel for place in places}}
    return [place for place in places if place.after < last[place.channel]]


def hold(db: Database, place: Place, with_accounts: bool) -> str | None:
    """Why the journal does not give a consumer its next row, if that is so."""
    if place.channel == "reorgs":
        return None
    held = hold_after(db, place.channel, place.after, with_accounts)
    return str(held) if held else None


def failing_since(db: Database) -> dict[str, int | None]:
    """When each webhook target first failed the item that it is at."""
    return dict(db.rows("SELECT target, min(first_failed_at) FROM webhook_outbox GROUP BY target"))
