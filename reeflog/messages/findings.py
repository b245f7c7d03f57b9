"""Findings: what a process has learned and wants written.

A finding stands alone and may be applied late or twice, so it does not matter whether it comes
from a worker or from a one-shot command.
"""

import re
from typing import Literal

import msgspec

from reeflog.messages.targets import EventChannel, Kind, Start

_BORSH_TEXT = re.compile(r'\{"BorshIoError":".*"\}')


def same_err(one: str | None, other: str | None) -> bool:
    if one is None or other is None or one == other:
        return one == other
    # Older nodes add a text to this one error, and newer ones do not.
    return _BORSH_TEXT.sub('"BorshIoError"', one) == _BORSH_TEXT.sub('"BorshIoError"', other)


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A part of a message that comes in thousands."""


class Tagged(msgspec.Struct, frozen=True, tag=True):
    """A message, or a part of one that is told apart by its class."""


class Copy(Record, frozen=True):
    """A transaction as one source gave it."""

    signature: str
    slot: int
    err: str | None
    addresses: tuple[str, ...]  # The watched ones that it is known to mention.
    logs: bytes | None
    logs_truncated: bool
    whole: bool = False  # Fetched or streamed in full, so that nothing more can be had.
    envelope: bytes | None = None
    tx_index: int | None = None

    def matches(self, slot: int, err: str | None) -> bool:
        no_metadata = self.whole and self.envelope is None
        return self.slot == slot and (no_metadata or same_err(self.err, err))


class Heard(Tagged, frozen=True):
    """What a socket said: a hint, which may be repeated, wrong or invented."""

    stream: str
    source: Literal["ws", "grpc"]
    copies: list[Copy]


class Probed(Tagged, frozen=True):
    finalized_slot: int
    genesis_hash: str | None
    first_kept: int | None = None


class Entry(Record, frozen=True):
    """One row of the finalized address index."""

    signature: str
    slot: int
    err: str | None
    tx_index: int | None


class Listed(Tagged, frozen=True):
    """Everything that an endpoint's index has for an address in these slots, in chain order."""

    address: str
    first_slot: int
    last_slot: int
    entries: list[Entry]
    endpoint: str
    proves_through: int  # Above this the listing was too near the tip to count as proof.
    again: bool = False  # The second listing of a proven range.
    at_once: bool = False  # Append what is missing now, with its payload owed.


class Excerpt(Tagged, frozen=True):
    """Part of a listing. It seals the events that it names, and proves nothing."""

    address: str
    ranked: list[tuple[int, Entry]]  # Each with its place among the entries of its slot.


class Unreachable(Tagged, frozen=True):
    """No endpoint keeps these slots."""

    address: str
    first_slot: int
    last_slot: int
    detail: str


class Receded(Tagged, frozen=True):
    """The finalized tip has gone back: a node lags, or the ledger was rolled back."""

    first_slot: int


class Ordered(Tagged, frozen=True):
    """A finalized block's signatures, in order."""

    slot: int
    signatures: list[str]


class Miss(Record, frozen=True):
    signature: str
    slot: int
    state: Literal["owed", "contradicted", "unavailable", "invalid"]
    reason: str


class Fetched(Tagged, frozen=True):
    copies: list[Copy]
    misses: list[Miss]


Enrichment = Literal["owners", "account_data"]


class Enriched(Tagged, frozen=True):
    what: Enrichment
    packed_by_seq: dict[int, bytes]


class Checked(Tagged, frozen=True):
    """What one status call said of some events, each named by its seq."""

    finalized: list[int]  # At the slot and with the err that we hold.
    confirmed: list[int]
    doubted: list[int]
    denied: list[int]  # By getTransaction as well.
    undecided: list[int]


class Stands(Tagged, frozen=True):
    """The finalized chain holds the event as we do."""

    seq: int
    addresses: tuple[str, ...] | None = None  # The watched ones that it mentions, if seen.


class Falls(Tagged, frozen=True):
    """The finalized chain shows the contrary of the event."""

    seq: int
    reason: Literal["dropped", "moved", "mismatch"]
    detail: str
    endpoint: str
    truth: Copy | None = None


class Undecided(Tagged, frozen=True):
    seq: int
    detail: str
    denied: bool = False
    pruned: bool = False


class StreamsDown(Tagged, frozen=True):
    """No socket is delivering, from this slot on."""

    cause: str
    first_slot: int | None  # None: from the end of the proof.


class StreamsUp(Tagged, frozen=True):
    slot: int


class Watch(Tagged, frozen=True):
    address: str


class Unwatch(Tagged, frozen=True):
    address: str


class RetryUnavailable(Tagged, frozen=True):
    pass


class GiveUp(Tagged, frozen=True):
    seq: int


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


class Enrol(Tagged, frozen=True):
    """Give a webhook target its cursors, unless it has them."""

    target: str
    url: str  # Redacted.
    url_hash: str
    channel: EventChannel
    start: Start


class Forget(Tagged, frozen=True):
    target: str


class Item(Record, frozen=True):
    id: int  # On its channel.
    seq: int
    body: bytes


class Freeze(Tagged, frozen=True):
    """Fix the bytes of a target's next items, if its cursor is still at `after`."""

    target: str
    kind: Kind
    after: int
    passed: int  # Up to here there is nothing to send.
    items: list[Item]


class Delivered(Tagged, frozen=True):
    target: str
    kind: Kind
    last_id: int
    count: int
    sha256: str


# What follows from a request that failed. Only the last two hold it against one event.
Step = Literal["retry", "narrow", "count", "quarantine"]


class Bounced(Tagged, frozen=True):
    target: str
    kind: Kind
    first_id: int
    count: int
    attempt: int
    status: int | None  # None: there was no reply.
    error: str
    step: Step


class Replayed(Tagged, frozen=True):
    """A dead letter was sent again, and was delivered unless there is an error."""

    target: str
    seq: int
    attempt: int
    status: int | None
    error: str | None
    sha256: str


Delivery = Enrol | Forget | Freeze | Delivered | Bounced | Replayed
Verdict = Stands | Falls | Undecided
Finding = (
    Heard
    | Probed
    | Listed
    | Excerpt
    | Unreachable
    | Receded
    | Ordered
    | Fetched
    | Enriched
    | Checked
    | Verdict
    | StreamsDown
    | StreamsUp
    | Watch
    | Unwatch
    | RetryUnavailable
    | GiveUp
    | Prune
    | Bookmark
    | Note
    | Delivery
)
