"""The messages that cross a socket, as msgpack."""

from enum import StrEnum

import msgspec

from reeflog.base.crashes import Crash
from reeflog.base.settings import Endpoint
from reeflog.messages import (
    audit,
    balances,
    blocks,
    commands,
    history,
    hydrate,
    ingest,
    probe,
    reorg,
    seal,
    wallets,
    webhooks,
)
from reeflog.messages.base import Cost, RetryNow, Tagged
from reeflog.messages.signatures import IndexSignatures, Locate, Located
from reeflog.solana.failures import Failure
from reeflog.solana.replies import Checkpoint

Task = (
    probe.Probe
    | audit.Walk
    | audit.Survey
    | audit.Order
    | balances.BalanceTask
    | blocks.Scan
    | blocks.Tie
    | history.Task
    | hydrate.Hydrate
    | hydrate.Enrich
    | seal.Seal
    | reorg.Review
    | reorg.Examine
    | reorg.ReadBlock
    | wallets.LookUp
    | wallets.Inspect
    | Locate
    | webhooks.Push
)
Result = (
    ingest.Notified
    | probe.Probed
    | probe.Mend
    | audit.Listed
    | audit.ListingChunk
    | audit.Unreachable
    | audit.Surveyed
    | audit.Ordered
    | balances.BalanceResult
    | blocks.Scanned
    | history.Result
    | hydrate.Fetched
    | hydrate.Enriched
    | seal.Checked
    | reorg.Verdict
    | reorg.Denied
    | reorg.Judged
    | ingest.StreamsDown
    | ingest.StreamsUp
    | commands.Watch
    | commands.Unwatch
    | commands.UseAudit
    | wallets.LookedUp
    | wallets.AccountsKnown
    | hydrate.RetryUnavailable
    | hydrate.GiveUp
    | commands.Prune
    | commands.Bookmark
    | commands.Note
    | RetryNow
    | IndexSignatures
    | Located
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
    rest: Task | None = None  # What is left to do.


# To the journal. `sender` is the name of the sender's inbox.


class Heartbeat(Tagged, frozen=True):
    sender: str
    role: Role
    capacity: int = 0
    held: tuple[str, ...] = ()
    streams: tuple[ingest.StreamState, ...] = ()
    flushed_for: str | None = None  # The epoch of a draining journal that has its last batch.
    dropped: int = 0  # Messages that the sender has lost since its last heartbeat.
    addresses_version: str | None = None  # Of the list that the ingestor holds.


class Goodbye(Tagged, frozen=True):
    sender: str


class TaskDone(Tagged, frozen=True):
    token: str
    outcome: Outcome
    calls: dict[str, Cost]  # By endpoint.
    crash: Crash | None = None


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


class AskEndpoints(Tagged, frozen=True):
    """A one-shot command that was given no endpoint asks for the daemon's."""

    sender: str
    number: int


# From the journal.


class Assignment(Tagged, frozen=True):
    token: str
    task: Task
    endpoints: tuple[Endpoint, ...]
    checkpoints: tuple[Checkpoint | None, ...]  # The newest that each has shown.
    timeout_s: float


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


class Configured(Tagged, frozen=True):
    number: int
    endpoints: tuple[Endpoint, ...]


Message = (
    Heartbeat
    | Goodbye
    | TaskDone
    | Submit
    | AskPermit
    | AskEndpoints
    | Assignment
    | ingest.Subscriptions
    | Ack
    | Nack
    | Permit
    | Configured
)

encode = msgspec.msgpack.encode
decode = msgspec.msgpack.Decoder(Message).decode
