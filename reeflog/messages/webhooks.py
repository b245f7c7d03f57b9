"""A webhook target, the task of sending to it, and what the pusher reports."""

from typing import Literal

import msgspec

from reeflog.base import urls
from reeflog.messages.base import BaseResult, BaseTask, Cost, Record
from reeflog.messages.filters import Filter

PUSH_SLICE_S = 1.0  # No request starts after this long, so a drain waits for no backlog.
Kind = Literal["event", "reorg"]
KINDS: tuple[Kind, ...] = ("reorg", "event")  # Retractions go first.
EventChannel = Literal["events", "settled"]
Start = Literal["earliest", "latest"] | int


class Target(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    url: str
    secret: str
    timeout_ms: int
    dead_letter_after: int  # 0: never.
    batch: int | None  # None: each event is a request's whole body.
    channel: EventChannel
    start: Start
    with_accounts: bool
    filter: Filter
    idl: tuple[str, ...]  # Absolute paths.
    standard_keys: tuple[bytes, ...]  # Each signs the Standard Webhooks headers.
    transfers: bool = False

    @property
    def needs_envelope(self) -> bool:
        return self.with_accounts or self.transfers

    def __repr__(self) -> str:
        return f"Target({self.id}, {urls.redact(self.url)})"


class Push(BaseTask, frozen=True):
    """Send a target its next events, or its next retractions."""

    kind = "push"
    target: Target
    what: Kind
    limit: int
    config_read_at: int  # An IDL is read again whenever the config has been.

    def cost(self) -> Cost:
        return {}

    def extra_seconds(self) -> float:
        return PUSH_SLICE_S + self.target.timeout_ms / 1000

    def describe(self) -> dict[str, object]:
        return {"target": self.target.id, "kind": self.what}


class Enrol(BaseResult, frozen=True):
    """Give a webhook target its cursors, unless it has them."""

    target: str
    url: str  # Redacted.
    url_hash: str
    channel: EventChannel
    start: Start


class Forget(BaseResult, frozen=True):
    target: str


class FrozenRow(Record, frozen=True):
    id: int  # On its channel.
    seq: int
    body: bytes


class Freeze(BaseResult, frozen=True):
    """Fix the bytes of a target's next items, if its cursor is still at `after`."""

    changes_debts = False
    target: str
    kind: Kind
    after: int
    passed: int  # Up to here there is nothing to send.
    items: list[FrozenRow]


class Delivered(BaseResult, frozen=True):
    changes_debts = makes_work = False
    target: str
    kind: Kind
    last_id: int
    count: int
    sha256: str


# What follows from a request that failed. Only the last two hold it against one event.
Step = Literal["retry", "narrow", "count", "quarantine"]


class Bounced(BaseResult, frozen=True):
    target: str
    kind: Kind
    first_id: int
    count: int
    attempt: int
    status: int | None  # None: there was no reply.
    error: str
    step: Step


class Replayed(BaseResult, frozen=True):
    """A dead letter was sent again, and was delivered unless there is an error."""

    target: str
    seq: int
    attempt: int
    status: int | None
    error: str | None
    sha256: str
