"""What an operator or a consumer asks the journal to write."""

from reeflog.messages.base import Tagged


class Watch(Tagged, frozen=True):
    address: str


class Unwatch(Tagged, frozen=True):
    address: str


class Prune(Tagged, frozen=True):
    """Take one small step towards a retention limit."""

    before_ms: int | None
    max_bytes: int | None


class Bookmark(Tagged, frozen=True):
    """A reader's durable position, which pruning will not pass. None forgets it."""

    name: str
    channel: str
    value: int | None


class Note(Tagged, frozen=True):
    """Set one of the journal's facts."""

    name: str
    value: str | int | None
