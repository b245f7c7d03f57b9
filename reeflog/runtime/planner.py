"""A planner turns one kind of debt into tasks. The engine asks each in order of priority."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reeflog.base.clock import Backoff, Clock
from reeflog.base.settings import Settings
from reeflog.journal.database import Database
from reeflog.journal.proof.coverage import LAST_SLOT
from reeflog.messages.wire import Assignment, Outcome, Result, Role, Task
from reeflog.runtime.endpoints import Endpoints, EndpointState
from reeflog.solana.failures import Failure, Reason

LAST_RESORT_AT_STRIKES = 5


@dataclass
class Context:
    """What the parts of the journal process share. They read `db`, and write through `post`."""

    settings: Settings
    db: Database
    clock: Clock
    endpoints: Endpoints
    counts: Counter[str] = field(default_factory=Counter)  # Added up with the next commit.
    post: list[Result] = field(default_factory=list)  # Applied in the next commit.
    revision: int = 0  # Rises with each commit that may have changed a debt.
    last_round: bool = False
    envelope_targets: set[str] = field(default_factory=set)  # Webhook targets that wait for them.


class PlannedTask(NamedTuple):
    task: Task
    nodes: list[EndpointState]  # The first does the work. Empty for a task that calls no node.
    subject: Any = None  # The planner's own note of what this is for.

    def assignment(self, token: str, timeout_s: float) -> Assignment:
        endpoints = tuple(node.endpoint for node in self.nodes)
        checkpoints = tuple(node.checkpoint for node in self.nodes)
        return Assignment(token, self.task, endpoints, checkpoints, timeout_s)


class Ending(NamedTuple):
    """A task's terminal event."""

    name: str
    fields: dict[str, Any]


class Planner:
    role: Role | None = None  # Whose workers run its tasks.
    background = False  # It goes last, but keeps a fixed share.
    tasks_per_worker: int | None = None  # If fewer than a worker's capacity.

    def __init__(self, context: Context) -> None:
        self.context = context

    def tick(self) -> None:
        """Called at every turn of the loop, until the daemon drains."""

    def next_task(self) -> PlannedTask | None:
        """Called when a worker has room. The task that it returns is sent."""
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        """Called once for each task, after its result is committed or lost."""

    def ending(self, planned: PlannedTask, outcome: Outcome, tally: Counter[str]) -> Ending:
        if outcome.failure:
            return failed(outcome.failure)
        found = "progress" if outcome.result is None else type(outcome.result).__name__.lower()
        counts = {name: count for name, count in tally.items() if count and "." not in name}
        return Ending("task.succeeded", {"outcome": found, **counts})

    def hurry(self) -> None:
        """Run a pass now, whatever the cadence."""

    def reload(self) -> None:
        """The daemon got SIGHUP."""


def failed(failure: Failure) -> Ending:
    return Ending(
        "task.failed",
        {
            "reason": failure.reason,
            "endpoint": failure.endpoint,
            "method": failure.method or None,
            "detail": failure.detail or None,
        },
    )


class Staleness:
    """Says when a query for debts is worth running again."""

    INTERVAL_S = 0.2

    def __init__(self, context: Context) -> None:
        self._context = context
        self._revision = -1
        self._at = float("-inf")

    def is_stale(self) -> bool:
        now = self._context.clock.now()
        if self._revision == self._context.revision and now < self._at + self.INTERVAL_S:
            return False
        self._revision, self._at = self._context.revision, now
        return True


@dataclass
class Attempts:
    """One piece of work goes round the endpoints, and rests when all have failed it."""

    avoid: set[str] = field(default_factory=set)
    backoff: Backoff = field(default_factory=Backoff)
    last_resort: set[str] = field(default_factory=set)  # Asked only once the others keep failing.

    def __post_init__(self) -> None:
        self.avoid |= self.last_resort

    def is_resting(self, context: Context) -> bool:
        return context.endpoints.is_resting(self.backoff.until)

    def note(
        self,
        context: Context,
        failure: Failure | None,
        among: Collection[EndpointState] | None = None,
    ) -> None:
        if failure is None:
            self.backoff = Backoff()
        elif failure.reason != Reason.RATE_LIMITED:  # That one rests the endpoint itself.
            self.avoid.add(failure.endpoint or "")
            able = context.endpoints.usable() if among is None else among
            untried = any(node.name not in self.avoid for node in able)
            if failure.endpoint is None or not untried:
                self.backoff.strike(context.clock.now())
                patient = self.backoff.strikes < LAST_RESORT_AT_STRIKES
                self.avoid = set(self.last_resort if patient else ())

    def choose(
        self,
        context: Context,
        task: Task,
        slot: int = LAST_SLOT,
        among: Collection[EndpointState] | None = None,
    ) -> EndpointState | None:
        """Those that have pruned `slot` are avoided too."""
        if self.is_resting(context):
            return None
        avoid = self.avoid | context.endpoints.lacking(slot)
        return context.endpoints.choose(task.cost(), avoid, among=among)
