"""What an operator or a consumer asks the journal to write."""

from typing import Literal

from msgspec import field

from reeflog.messages.base import BaseResult, ProofResult

Audit = Literal["index", "blocks"]


class Watch(BaseResult, frozen=True):
    """For an address that is watched already, this only widens what is watched, or relabels it."""

    addresses: list[str]
    wallet: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    mints: tuple[str, ...] = ()  # Empty for every mint.
    since_slot: int | None = None


class Unwatch(ProofResult, frozen=True):
    addresses: list[str]


class UseAudit(BaseResult, frozen=True):
    """Sent at each start."""

    audit: Audit


class Prune(BaseResult, frozen=True):
    """Take one small step towards a retention limit."""

    before_ms: int | None
    max_bytes: int | None


class Bookmark(BaseResult, frozen=True):
    """A reader's durable position, which pruning will not pass. None forgets it."""

    name: str
    channel: str
    value: int | None


class Note(BaseResult, frozen=True):
    """Set one of the journal's facts."""

    name: str
    value: str | int | None
