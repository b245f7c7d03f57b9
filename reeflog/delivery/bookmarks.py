"""A cursor kept as two bookmarks, so that saving it also tells pruning how far to go."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from reeflog.base.errors import Refused, StorageError
from reeflog.delivery.cursor import Cursor, Position
from reeflog.journal import bookmarks, consumers
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.locks import Lock
from reeflog.journal.reader import Channel
from reeflog.messages.commands import Bookmark
from reeflog.runtime.client import commit_to


@dataclass
class BookmarkCursor(Cursor[Position]):
    db: Database
    kind: str  # The way of delivering, such as "relay".
    name: str
    channel: Channel = "events"

    def read(self) -> Position | None:
        marks = bookmarks.of_holder(self.db, self.kind, self.name)
        if marks and self.channel not in marks:
            raise Refused(
                f"{self.kind}: {self.name} is the cursor of another channel than {self.channel}; "
                "give another name"
            )
        return Position(marks[self.channel], marks["reorgs"]) if marks else None

    def write(self, position: Position) -> None:
        self._commit({self.channel: position.seq, "reorgs": position.reorg_id})

    def report(self, error: str | None) -> None:
        """Tell `health` what keeps this consumer from going on, or with None that nothing does."""
        note = consumers.error_note(holder := f"{self.kind} {self.name}", error)
        with suppress(StorageError):
            with storage_errors(self.db.path):
                is_news = consumers.errors(self.db).get(holder) != note.value
            if is_news:
                commit_to(self.db.path, note)

    def alone(self) -> Lock:
        lock = Lock(self.db.path, f"{self.kind}-{self.name}")
        return lock.require(f"{self.kind}: {self.name} is running on {self.db.path}; stop it first")

    def forget(self) -> None:
        known = bookmarks.of_kind(self.db, self.kind)
        if self.name not in known:
            names = ", ".join(known) or "none"
            raise Refused(f"{self.db.path} has no {self.kind} {self.name}; it has {names}")
        with self.alone():
            self._commit(dict.fromkeys(known[self.name]))
            self.report(None)

    def _commit(self, marks: dict[Channel, int | None]) -> None:
        commit(self.db, self.kind, {self.name: marks})


def commit(db: Database, kind: str, holders: Mapping[str, Mapping[Channel, int | None]]) -> None:
    """Move the bookmarks of several holders at once. None forgets one."""
    results = [
        Bookmark(f"{kind} {name}", *mark)
        for name, marks in holders.items()
        for mark in marks.items()
    ]
    commit_to(db.path, *results)
