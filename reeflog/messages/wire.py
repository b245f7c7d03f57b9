"""The messages that cross a socket, as msgpack."""

from enum import StrEnum
from typing import Literal

import msgspec

from reeflog.base.settings import Endpoint
from reeflog.messages import audit, commands, hydrate, ingest, probe, reorg, seal, webhooks
from reeflog.messages.base import Cost, Tagged
from reeflog.solana.failures import Failure

Task = (
    probe.Probe
    | audit.Walk
    | audit.Order
    | hydrate.Hydrate
    | hydrate.Enrich
    | seal.Seal
    | reorg.Review
    | reorg.Examine
    | webhooks.Push
)
Result = (
    ingest.Notified
    | probe.Probed
    | audit.Listed
    | audit.ListingChunk
    | audit.Unreachable
    | audit.Receded
    | audit.Ordered
    | hydrate.Fetched
    | hydrate.Enriched
    | seal.Checked
    | reorg.Verdict
    | ingest.StreamsDown
    | ingest.StreamsUp
    | commands.Watch
    | commands.Unwatch
    | hydrate.RetryUnavailable
    | hydrate.GiveUp
    | commands.Prune
    | commands.Bookmark
    | commands.Note
    | webhooks.Delivery
)


class Role(StrEnum):
    JOURNAL = "journal"
    INGESTOR = "ingestor"
    GAP_FILLER = "gap-filler"
    REORG_CHECKER = "reorg-checker"
    SEALER = "sealer"
    HYDRATOR = "hydrator"
    WEBHOOK_PUSHER = "webhook-pusher"


class Outcome(msgspec.Struct, frozen=True):
    """What a job returns. One that fails midway still hands in what it has."""

    result: Result | None = None
    failure: Failure | None = None
    rest: audit.Walk | None = None


class Stream(msgspec.Struct, frozen=True):
    name: str
    transport: Literal["ws", "grpc"]
    endpoint: Endpoint


class StreamState(msgspec.Struct, frozen=True):
    """Whole state, not a change, so that a lost heartbeat or a restarted journal loses nothing."""

    name: str
    live_since_slot: int | None = None  # None while it is not delivering.
    last_slot: int | None = None  # The last that it is believed to have delivered.
    connects: int = 0
    failures: int = 0
    reason: str | None = None  # Of the last failure.
    detail: str | None = None
    discarded: int = 0  # Frames that could not be an event.
    overflowed: int = 0  # Events dropped because the journal did not keep up.


# To the journal. `sender` is the name of the sender's inbox.


class Heartbeat(Tagged, frozen=True):
    sender: str
    role: Role
    capacity: int = 0
    held: tuple[str, ...] = ()
    streams: tuple[StreamState, ...] = ()
    flushed_for: str | None = None  # The epoch of a draining journal that has its last batch.


class Goodbye(Tagged, frozen=True):
    sender: str


class TaskDone(Tagged, frozen=True):
    token: str
    outcome: Outcome
    calls: dict[str, Cost]  # By endpoint.


class Submit(Tagged, frozen=True):
    """Results that no task asked for. The sender keeps them until they are acknowledged."""

    sender: str
    number: int
    results: list[Result]


class AskPermit(Tagged, frozen=True):
    """A one-shot command asks to spend from the daemon's rate budget."""

    sender: str
    number: int
    url_hash: str
    cost: Cost


# From the journal.


class Assignment(Tagged, frozen=True):
    token: str
    task: Task
    endpoints: tuple[Endpoint, ...]
    timeout_s: float


class Subscriptions(Tagged, frozen=True):
    """What the ingestor should be listening to."""

    epoch: str  # Changes when the journal restarts.
    sources: tuple[Stream, ...]
    cleared: tuple[str, ...]  # The sources that may be opened: their cluster is known to be ours.
    tip_slot: int | None  # If lately probed.
    addresses: tuple[str, ...]
    stall_s: float
    timeout_s: float
    # The audit has listed several transactions in or after this slot: a healthy socket heard one.
    busy_slot: int
    draining: bool


class Ack(Tagged, frozen=True):
    """The results are on disk."""

    number: int
    tally: dict[str, int]


class Nack(Tagged, frozen=True):
    """The results could not be written."""

    number: int
    error: str


class Permit(Tagged, frozen=True):
    number: int


Message = (
    Heartbeat
    | Goodbye
    | TaskDone
    | Submit
    | AskPermit
    | Assignment
    | Subscriptions
    | Ack
    | Nack
    | Permit
)

encode = msgspec.msgpack.encode
decode = msgspec.msgpack.Decoder(Message).decode
