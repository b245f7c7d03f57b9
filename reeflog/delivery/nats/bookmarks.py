"""The relay's side of the journal: what comes next on its channel, and how far it has got.

Its cursor is a pair of bookmarks, so the one write that saves it also tells pruning how far to go.
"""

from typing import Literal

from reeflog.base.errors import Refused
from reeflog.delivery.changes import Item, Position, has_retractions_after, read_items
from reeflog.delivery.feed import Batch
from reeflog.delivery.rows import decode_retraction
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.locks import Lock
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader, View
from reeflog.messages.commands import Bookmark
from reeflog.runtime.client import JournalClient

Relayed = Literal["events", "settled"]


class Source:
    """On the settled channel, a position's `seq` counts positions."""

    def __init__(self, reader: Reader, name: str, channel: Relayed, view: View) -> None:
        self.reader = reader
        self.channel: Relayed = channel
        self._name = name
        self._view = view

    def saved(self) -> Position | None:
        marks = _bookmarks(self.reader.db, self._name)
        if marks and self.channel not in marks:
            raise Refused(
                f"relay: {self._name} is the cursor of another channel than {self.channel}; "
                "give another --subject or --name"
            )
        return Position(marks[self.channel], marks["reorgs"]) if marks else None

    def start(self, after: int | None) -> Position:
        first = Position(self.reader.first(self.channel), self.reader.first("reorgs"))
        start = self.saved() or first
        return start if after is None else start._replace(seq=after)

    def save(self, position: Position) -> None:
        # Without a daemon a client takes the writer lock, so one left open would keep it out.
        with JournalClient(self.reader.db.path) as client:
            client.commit(
                Bookmark(_holder(self._name), self.channel, position.seq),
                Bookmark(_holder(self._name), "reorgs", position.reorg_id),
            )

    def read(self, after: Position) -> Batch[Item, Position]:
        if self.channel == "events":
            return read_items(self.reader, after, PAGE_ROWS_MAX, self._view)
        return self._read_settled(after)

    def id_of(self, item: Item) -> str:
        channel = "reorgs" if item.type == "reorg" else self.channel
        return f"{self.reader.journal_id}:{channel}:{item.id}"

    def _read_settled(self, after: Position) -> Batch[Item, Position]:
        """Only a rollback takes back a settled event, and it goes before whatever settles next."""
        reader = self.reader
        with storage_errors(reader.db.path), reader.db:
            news = reader.read("reorgs", after.reorg_id, PAGE_ROWS_MAX, self._view)
            rollbacks = (r for r in news.rows if decode_retraction(r.json).reason == "rollback")
            items = [Item("reorg", *row) for row in rollbacks]
            if has_retractions_after(reader, news.cursor):
                return Batch(items, after, Position(after.seq, news.cursor))
            page = reader.read("settled", after.seq, PAGE_ROWS_MAX, self._view)
        items += [Item("event", *row) for row in page.rows]
        return Batch(items, after, Position(page.cursor, news.cursor), page.hold, page.skipped)


def alone(db_path: str, name: str) -> Lock:
    lock = Lock(db_path, f"relay-{name}")
    if not lock.acquire(wait_s=1):
        raise Refused(f"relay: {name} is running on {db_path}; stop it first")
    return lock


def forget(db: Database, name: str) -> None:
    marks = _bookmarks(db, name)
    if not marks:
        holders = db.column("SELECT DISTINCT name FROM bookmarks WHERE name GLOB ?", _holder("*"))
        known = ", ".join(holder.removeprefix(_holder("")) for holder in holders)
        raise Refused(f"relay: {db.path} has no relay {name}; it has {known or 'none'}")
    with alone(db.path, name), JournalClient(db.path) as client:
        client.commit(*(Bookmark(_holder(name), channel, None) for channel in marks))


def _holder(name: str) -> str:
    return f"relay {name}"


def _bookmarks(db: Database, name: str) -> dict[str, int]:
    with storage_errors(db.path):
        return dict(db.rows("SELECT channel, value FROM bookmarks WHERE name = ?", _holder(name)))
