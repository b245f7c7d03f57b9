"""A cursor as it crosses the network. It names its journal and its feed, as a cursor file does."""

import re
from typing import Literal, NamedTuple, Self

from reeflog.delivery.cursor import Position
from reeflog.journal.reader import Channel

FeedName = Literal["events", "settled", "retractions", "changes", "settled-changes"]

# The channels that each feed reads, in the order of a cursor's ids.
CHANNELS: dict[FeedName, tuple[Channel, ...]] = {
    "events": ("events",),
    "settled": ("settled",),
    "retractions": ("reorgs",),
    "changes": ("events", "reorgs"),
    "settled-changes": ("settled", "reorgs"),
}
_ID = r"\.[0-9]{1,18}"
PATTERN = rf"[0-9a-f]{{16}}\.((events|settled|retractions){_ID}|(settled-)?changes{_ID}{_ID})"


class FeedCursor(NamedTuple):
    journal_id: str
    feed: FeedName
    ids: tuple[int, ...]

    @classmethod
    def at(cls, journal_id: str, feed: FeedName, position: int | Position) -> Self:
        return cls(journal_id, feed, (position,) if isinstance(position, int) else tuple(position))

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not re.fullmatch(PATTERN, text):
            return None
        journal_id, name, *ids = text.split(".")
        [feed] = (each for each in CHANNELS if each == name)
        return cls(journal_id, feed, tuple(map(int, ids)))

    @property
    def position(self) -> int | Position:
        return self.ids[0] if len(self.ids) == 1 else Position(*self.ids)

    @property
    def marks(self) -> dict[Channel, int]:
        return dict(zip(CHANNELS[self.feed], self.ids, strict=True))

    def __str__(self) -> str:
        return ".".join([self.journal_id, self.feed, *map(str, self.ids)])


def feed_of(*channels: Channel) -> FeedName:
    [feed] = (name for name, its in CHANNELS.items() if set(its) == set(channels))
    return feed
