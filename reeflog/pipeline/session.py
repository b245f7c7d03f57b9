"""What every one-shot command stands on: the journal, the one writer, and patient endpoints."""

import time
from collections import Counter
from contextlib import ExitStack, closing
from typing import Self

from reeflog.base.clock import Clock
from reeflog.base.errors import Refused
from reeflog.base.settings import Settings
from reeflog.journal.database import open_to_read
from reeflog.messages.base import Cost
from reeflog.messages.probe import Probe, Probed
from reeflog.messages.wire import Assignment, Outcome, Result, Task
from reeflog.pipeline.audit import work as audit
from reeflog.pipeline.hydrate import work as hydrate
from reeflog.pipeline.probe import work as probe
from reeflog.pipeline.reorg import work as reorg
from reeflog.pipeline.seal import work as seal
from reeflog.runtime.client import JournalClient
from reeflog.runtime.endpoints import Endpoints, EndpointState
from reeflog.runtime.jobs import perform
from reeflog.solana.failures import Failure, Reason, RpcError

JOBS = {**probe.JOBS, **audit.JOBS, **seal.JOBS, **hydrate.JOBS, **reorg.JOBS}
TRIES_PER_ENDPOINT = 3
TRIES_WHEN_LIMITED = 6
WAIT_MAX_S = 30.0

# Asking the same endpoint again would cost its whole time limit, or bring the same answer.
_NOT_RETRIED = (Reason.TIMEOUT, Reason.HISTORY_MISSING, Reason.WRONG_CLUSTER, Reason.INVALID_KEY)


class Session:
    """Runs the daemon's own jobs in this process. A method that gives up raises RpcError."""

    def __init__(self, db_path: str, settings: Settings, command: str) -> None:
        self._resources = ExitStack()
        self.db = self._resources.enter_context(closing(open_to_read(db_path)))
        self.db.require_watched(settings.program, command)
        self.settings = settings
        self.calls: Counter[str] = Counter()
        self._clock = Clock()
        self._endpoints = Endpoints(settings.endpoints, self._clock)
        self._client = self._resources.enter_context(JournalClient(db_path))
        self._probes: dict[EndpointState, Probed] = {}

    def commit(self, *results: Result) -> Counter[str]:
        return self._client.commit(*results)

    def connect(self) -> Endpoints:
        """Learn each endpoint's cluster and tip, the first time that any is needed."""
        if not self._probes:
            self._probe_all()
        return self._endpoints

    def probed(self) -> Probed:
        return self._probes[self.connect().best()[0]]

    def run(self, task: Task, avoid: set[str] | None = None) -> Outcome:
        """Go round the endpoints until one does the task, or does a part of it."""
        tries = Tries(self.connect())
        while True:
            node = tries.next_node(avoid)
            outcome = self.ask(task, [node])
            if outcome.failure is None:
                return outcome
            tries.note(outcome.failure)

    def ask(self, task: Task, nodes: list[EndpointState]) -> Outcome:
        """One try, within the rate budget."""
        cost = task.cost()
        for node in nodes:
            if failure := self._wait_for(node, cost):
                return Outcome(failure=failure)
        sent_at = self._clock.now()
        for node in nodes:
            node.charge(cost, sent_at)
        endpoints = tuple(node.endpoint for node in nodes)
        outcome, calls = perform(
            JOBS, Assignment("", task, endpoints, self.settings.timeout_seconds)
        )
        for node in nodes:
            self.calls.update(calls[node.name])
            node.settle(cost, calls[node.name], outcome.failure, sent_at, self._clock.now())
        return outcome

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _wait_for(self, node: EndpointState, cost: Cost) -> Failure | None:
        now = self._clock.now()
        rest_s = node.rested_at(cost) - now
        if rest_s <= WAIT_MAX_S:
            time.sleep(max(rest_s, node.budget.ready_at(cost) - now, 0))
            if self._client.permit(node.endpoint, cost):
                return None
        detail = f"no room in the rate budget within {WAIT_MAX_S:g} s"
        return Failure(Reason.TIMEOUT, detail, node.name, next(iter(cost)))

    def _probe_all(self) -> None:
        genesis = self.db.fact("genesis_hash")
        failures = []
        for node in self._endpoints.nodes:
            for tries in range(1, TRIES_WHEN_LIMITED + 1):
                outcome = self.ask(Probe(True, genesis), [node])
                if outcome.failure is None or tries >= _tries_allowed(outcome.failure):
                    break
            if isinstance(probed := outcome.result, Probed):
                self._endpoints.note_probe(node, probed)
                self._probes[node], genesis = probed, probed.genesis_hash
            elif outcome.failure:
                failures.append(outcome.failure)
        for node, probed in self._probes.items():  # Now that each can be set beside the others.
            self._endpoints.note_probe(node, probed)
        if refusal := self._endpoints.refusal():
            raise Refused(refusal)
        if not self._probes:
            raise RpcError(failures[0])


class Tries:
    """Bounds the retries of one piece of work, and spreads them over the endpoints."""

    def __init__(self, endpoints: Endpoints) -> None:
        self._endpoints = endpoints
        self._failures: Counter[str | None] = Counter()
        self._spent: set[str] = set()

    def next_node(self, avoid: set[str] | None = None) -> EndpointState:
        left = self._endpoints.best(self._spent)
        wanted = [node for node in left if node.name not in (avoid or ())] or left
        return min(wanted, key=lambda node: self._failures[node.name])

    def note(self, failure: Failure) -> None:
        """Raises once every endpoint has had its tries."""
        self._failures[failure.endpoint] += 1
        if self._failures[failure.endpoint] >= _tries_allowed(failure):
            self._spent.add(failure.endpoint or "")
        if all(node.name in self._spent for node in self._endpoints.usable()):
            raise RpcError(failure)


def _tries_allowed(failure: Failure) -> int:
    if failure.reason in _NOT_RETRIED:
        return 1
    return TRIES_WHEN_LIMITED if failure.reason == Reason.RATE_LIMITED else TRIES_PER_ENDPOINT
