"""The messages that cross a socket, as msgpack."""

from enum import StrEnum
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Union

import msgspec

from reeflog import messages
from reeflog.base.crashes import Crash
from reeflog.base.settings import Endpoint
from reeflog.messages import ingest
from reeflog.messages.base import BaseResult, BaseTask, Cost, Tagged
from reeflog.solana.failures import Failure
from reeflog.solana.replies import Checkpoint


def _kinds_of(base: type[Tagged]) -> list[type[Tagged]]:
    return [kind for child in base.__subclasses__() for kind in (child, *_kinds_of(child))]


if TYPE_CHECKING:
    Task = BaseTask
    Result = BaseResult
else:  # msgspec decodes only what a union names, so these name every kind in the package.
    for module in iter_modules(messages.__path__):
        import_module(f"{messages.__name__}.{module.name}")
    Task = Union[*_kinds_of(BaseTask)]
    Result = Union[*_kinds_of(BaseResult)]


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
