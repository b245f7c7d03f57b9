"""What the daemon knows only in memory, written to the journal every few seconds for readers.

A field that ends in `_s` is how long something had lasted when the snapshot was taken. It is
measured on the daemon's monotonic clock, and starts from 0 with each run.
"""

import msgspec

from reeflog.journal.database import Database
from reeflog.messages.ingest import Refusal


class WorkerView(msgspec.Struct, frozen=True):
    name: str
    role: str
    capacity: int
    held: int


class StreamView(msgspec.Struct, frozen=True):
    name: str
    endpoint: str
    live: bool
    last_slot: int | None
    connects: int
    reason: str | None
    detail: str | None
    discarded: int
    overflowed: int
    down_s: float
    flapping_s: float  # It keeps connecting, and keeps failing.
    refused: Refusal | None = None


class EndpointView(msgspec.Struct, frozen=True):
    name: str
    url: str  # Redacted.
    calls: int
    errors: int
    benched: str | None  # The reason, while it is.
    benched_s: float
    last_error: str | None
    finalized_slot: int | None
    calls_per_second: dict[str, float]  # The limits in force, by method; "*" is for all.


class Backlog(msgspec.Struct, frozen=True):
    """Transactions still to be fetched, with rates over the last minute."""

    owed: int
    fetched_per_second: float
    short_by_per_second: float  # How much faster they would have to be fetched to keep up.
    growing_s: float


class Oldest(msgspec.Struct, frozen=True):
    """The event at the head of a queue."""

    seq: int
    waited_s: float  # At the head.
    why: str | None


class Shortfall(msgspec.Struct, frozen=True):
    """The endpoints' limits cannot pay for one audit of every address in a cadence."""

    keys: int  # Addresses and token accounts.
    needed_per_second: float
    round_s: float  # What one audit of them all takes instead.
    lasted_s: float


class Stalled(msgspec.Struct, frozen=True):
    """A consumer that has rows waiting, and whose cursor stands still."""

    consumer: str
    rows: int
    still_s: float
    hold: str | None  # The journal keeps its next row back.
    error: str | None  # As the consumer has recorded it.


class Snapshot(msgspec.Struct, frozen=True):
    at: int
    started_at: int
    pid: int
    running: bool
    in_flight: int
    expected_roles: list[str]
    absent_s: dict[str, float]  # The expected roles that have no process.
    workers: list[WorkerView]
    streams: list[StreamView]
    endpoints: list[EndpointView]
    backlog: Backlog
    first_owed: Oldest | None
    first_suspect: Oldest | None
    tip_still_s: float
    proof_lag_s: float
    audit_every_s: int
    proof_still_s: float = 0
    unanswered_s: float = 0  # Since an endpoint last answered a probe, while they all fail.
    first_envelope: Oldest | None = None  # Only while every envelope is to be fetched.
    shortfall: Shortfall | None = None
    stalled: list[Stalled] = []

    def workers_by_role(self) -> dict[str, list[WorkerView]]:
        """With the expected roles that have none."""
        roles = sorted({*self.expected_roles, *(worker.role for worker in self.workers)})
        return {role: [each for each in self.workers if each.role == role] for role in roles}


def read(db: Database) -> Snapshot | None:
    text = db.fact("snapshot")
    try:
        return None if text is None else msgspec.json.decode(text, type=Snapshot)
    except msgspec.ValidationError:
        return None  # Left by another release; the daemon replaces it within seconds.
