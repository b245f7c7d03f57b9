"""Running the daemon's planners in this process until their work is done, for one-shot commands."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from typing import NamedTuple

from msgspec.structs import replace

from reeflog.base.clock import Clock
from reeflog.base.errors import Refused
from reeflog.base.settings import SECONDS_MAX, Settings
from reeflog.journal.database import open_to_read
from reeflog.messages.wire import Outcome, Result
from reeflog.pipeline.probe import work as probe
from reeflog.pipeline.probe.plan import ProbePlanner
from reeflog.runtime.client import JournalClient
from reeflog.runtime.endpoints import Endpoints
from reeflog.runtime.jobs import Jobs, perform
from reeflog.runtime.planner import Context, PlannedTask, Planner
from reeflog.solana.failures import Failure, Reason, RpcError

WAIT_MAX_S = 30.0
SAMPLE_SIZE = 20  # Signatures in a report's sample.
# An endpoint is given up at so many strikes in a row. A failure that is not listed counts two.
STRIKES_MAX = 6
STRIKES: dict[str, int] = {
    Reason.RATE_LIMITED: 1,
    Reason.TOO_MANY_KEYS: 1,
    Reason.TIMEOUT: 6,
    Reason.WRONG_CLUSTER: 6,
}

Observer = Callable[[Result], None]


class Done(NamedTuple):
    planned: PlannedTask
    outcome: Outcome
    tally: Counter[str]


class _FixedDate(Clock):
    """The date stands still, so that what is put off or arrives during the run is not yet due."""

    def __init__(self) -> None:
        self._started_ms = super().wall_ms()

    def wall_ms(self) -> int:
        return self._started_ms


class Once(AbstractContextManager["Once"]):
    """Results go through the daemon if one runs. Giving up on the endpoints raises RpcError."""

    def __init__(self, settings: Settings, command: str, writes: bool = True) -> None:
        self._resources = ExitStack()
        self.db = self._resources.enter_context(closing(open_to_read(settings.db)))
        self.db.require_watched(settings.program, command)
        self._client = self._resources.enter_context(JournalClient(settings.db))
        if settings.names_no_endpoint:
            settings = replace(settings, endpoints=self._client.endpoints() or settings.endpoints)
        single_pass = replace(settings, seal_every=SECONDS_MAX, reorg_every=SECONDS_MAX)
        clock = _FixedDate()
        self.endpoints = Endpoints(settings.endpoints, clock)
        self.context = Context(single_pass, self.db, clock, self.endpoints, last_round=True)
        self._writes = writes
        self._strikes: Counter[str] = Counter()
        self._failure = Failure(Reason.TIMEOUT, f"no room in the rate budget in {WAIT_MAX_S:g} s")

    def commit(self, *results: Result) -> Counter[str]:
        self.context.revision += 1
        return self._client.commit(*results) if results and self._writes else Counter()

    def connect(self) -> int:
        """Probe the endpoints, the first time that any is needed, and return the finalized tip."""
        nodes = self.endpoints.nodes
        if not any(node.tip is not None or node.given_up for node in nodes):
            with suppress(RpcError):  # One that cannot be waited for is left out.
                for _ in self._run([ProbePlanner(self.context)], probe.JOBS):
                    if all(node.tip is not None or node.given_up for node in nodes):
                        break
            for node in self.endpoints.usable():
                self.endpoints.note_lag(node)
        if refusal := self.endpoints.refusal():
            raise Refused(refusal)
        if (tip := self.endpoints.tip()) is None:
            raise RpcError(self._failure)
        return tip

    def run(
        self, planners: Sequence[Planner], jobs: Jobs, before_commit: Observer | None = None
    ) -> Iterator[Done]:
        """Yield each task as it ends, until no planner has another."""
        self.connect()
        yield from self._run(planners, jobs, before_commit)
        self.connect()

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _run(
        self, planners: Sequence[Planner], jobs: Jobs, before_commit: Observer | None = None
    ) -> Iterator[Done]:
        context, endpoints = self.context, self.endpoints
        while not all(node.given_up for node in endpoints.nodes):
            endpoints.forget_waits()
            for planner in planners:
                planner.tick()
                if planned := planner.next_task():
                    outcome = self._perform(planned, jobs)
                    if outcome.result and before_commit:
                        before_commit(outcome.result)
                    tally = self.commit(*filter(None, [outcome.result]))
                    planner.closed(planned, outcome)
                    self.commit(*context.post)
                    context.post.clear()
                    yield Done(planned, outcome, tally)
                    break
            else:
                waits = [at for at in (endpoints.budget_frees_at, endpoints.rest_ends_at) if at]
                if not waits:
                    return
                if (wait_s := min(waits) - context.clock.now()) > WAIT_MAX_S:
                    raise RpcError(self._failure)
                time.sleep(max(wait_s, 0))

    def _perform(self, planned: PlannedTask, jobs: Jobs) -> Outcome:
        task, nodes, clock = planned.task, planned.nodes, self.context.clock
        if not all(self._client.permit(node.endpoint, task.cost()) for node in nodes):
            raise RpcError(self._failure)
        sent_at = clock.now()
        for node in nodes:
            node.charge(task.cost(), sent_at)
        timeout_s = self.context.settings.timeout_seconds
        outcome, calls = perform(jobs, planned.assignment("", timeout_s))
        failure = outcome.failure
        for node in nodes:
            node.settle(task.cost(), calls[node.name], failure, sent_at, clock.now())
            if failure is None:
                self._strikes[node.name] = 0
            elif failure.endpoint == node.name:
                self._failure = failure
                self._strikes[node.name] += STRIKES.get(failure.reason, 2)
                node.given_up = self._strikes[node.name] >= STRIKES_MAX
        return outcome
