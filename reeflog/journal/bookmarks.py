"""Reading the bookmarks that consumers keep in the journal."""

from typing import NamedTuple

import msgspec

from reeflog.journal.database import Database, storage_errors
from reeflog.journal.reader import Channel, rows_after

Marks = dict[Channel, int]


class Place(NamedTuple):
    """A consumer's cursor on one channel."""

    consumer: str  # Its kind and its name, such as `relay main`.
    channel: Channel
    after: int


class ConsumerLag(msgspec.Struct):
    kind: str  # The way of delivering, such as "api" or "relay".
    name: str
    lag: int  # Rows after its cursor, whatever it filters by.


def places(db: Database) -> list[Place]:
    return db.rows_as(Place, "SELECT name, channel, value FROM bookmarks")


def of_kind(db: Database, kind: str) -> dict[str, Marks]:
    """Each holder that is named `kind NAME`, by that name."""
    found = _holders(db, f"{kind} *")
    return {holder.removeprefix(f"{kind} "): marks for holder, marks in found.items()}


def of_holder(db: Database, kind: str, name: str) -> Marks:
    with storage_errors(db.path):
        return dict(
            db.rows("SELECT channel, value FROM bookmarks WHERE name = ?", f"{kind} {name}")
        )


def lags(db: Database) -> list[ConsumerLag]:
    return [
        ConsumerLag(*holder.partition(" ")[::2], lag(db, marks))
        for holder, marks in _holders(db, "* *").items()
    ]


def lag(db: Database, marks: Marks) -> int:
    return sum(rows_after(db, channel, value) for channel, value in marks.items())


def _holders(db: Database, pattern: str) -> dict[str, Marks]:
    found: dict[str, Marks] = {}
    sql = "SELECT name, channel, value FROM bookmarks WHERE name GLOB ? ORDER BY name"
    with storage_errors(db.path):
        for holder, channel, value in db.rows(sql, pattern):
            found.setdefault(holder, {})[channel] = value
    return found
