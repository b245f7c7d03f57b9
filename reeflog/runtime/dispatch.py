"""Dispatch by credit: who is alive, what each holds, and what has gone unanswered too long."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from reeflog.base.clock import Clock
from reeflog.base.eventlog import emit
from reeflog.messages.wire import Heartbeat, Message, Role
from reeflog.runtime.planner import PlannedTask, Planner
from reeflog.runtime.sockets import HEARTBEAT_S

SILENCE_S = 4 * HEARTBEAT_S
REQUESTS_TIMED_MAX = 12
DEADLINE_GRACE_S = 5.0

Send = Callable[[str, Message], None]


@dataclass
class Worker:
    name: str
    role: Role
    capacity: int = 0
    heard_at: float = 0
    tokens: set[str] = field(default_factory=set)
    stale: set[str] = field(default_factory=set)  # Closed here, but still running there.

    @property
    def credit(self) -> int:
        return self.capacity - len(self.tokens) - len(self.stale)


@dataclass
class Sent:
    token: str
    planned: PlannedTask
    planner: Planner
    worker: Worker
    sent_at: float
    deadline: float


class Dispatcher:
    def __init__(self, epoch: str, send: Send, clock: Clock, timeout_s: float) -> None:
        self.workers: dict[str, Worker] = {}
        self.sent: dict[str, Sent] = {}
        self._tokens = (f"{epoch}-{number}" for number in count(1))
        self._send = send
        self._clock = clock
        self._timeout_s = timeout_s
        # Limits run on time spent listening, so that a stall here is not blamed on the workers.
        self._listened_s = 0.0
        self._looked_at = clock.now()

    def hear(self, beat: Heartbeat) -> None:
        worker = self.workers.get(beat.sender)
        if worker is None:
            worker = self.workers[beat.sender] = Worker(beat.sender, beat.role)
            emit("worker.joined", worker=worker.name, role=worker.role, capacity=beat.capacity)
        worker.capacity = beat.capacity
        worker.heard_at = self._listened_s
        worker.stale = set(beat.held) - worker.tokens

    def free_worker(self, planner: Planner) -> Worker | None:
        free = [w for w in self.workers.values() if w.role == planner.role and w.credit > 0]
        if most := planner.tasks_per_worker:
            free = [
                w for w in free if sum(self.sent[t].planner is planner for t in w.tokens) < most
            ]
        return max(free, key=lambda worker: worker.credit, default=None)

    def assign(self, planned: PlannedTask, planner: Planner, worker: Worker) -> None:
        task, token, now = planned.task, next(self._tokens), self._clock.now()
        cost = task.cost()
        for node in planned.nodes:
            node.charge(cost, now)
        requests = min(sum(cost.values()) + 1, REQUESTS_TIMED_MAX) * len(planned.nodes)
        limit_s = requests * self._timeout_s + task.extra_seconds() + DEADLINE_GRACE_S
        self.sent[token] = Sent(token, planned, planner, worker, now, self._listened_s + limit_s)
        worker.tokens.add(token)
        emit("task.enqueued", task=task.kind, id=token, **task.describe())
        endpoint = planned.nodes[0].name if planned.nodes else None
        emit("task.dispatched", task=task.kind, id=token, worker=worker.name, endpoint=endpoint)
        self._send(worker.name, planned.assignment(token, self._timeout_s))

    def take(self, token: str) -> Sent | None:
        """Close a task. None if the token is stale: that task has had its terminal event."""
        sent = self.sent.pop(token, None)
        if sent:
            sent.worker.tokens.discard(token)
        return sent

    def remove(self, name: str) -> list[Sent]:
        """Forget a worker, and close what it held."""
        worker = self.workers.pop(name)
        return [self.sent.pop(token) for token in sorted(worker.tokens)]

    def advance(self) -> None:
        now = self._clock.now()
        self._listened_s += min(now - self._looked_at, HEARTBEAT_S)
        self._looked_at = now

    def silent(self) -> list[Worker]:
        return [w for w in self.workers.values() if self._listened_s - w.heard_at > SILENCE_S]

    def take_overdue(self) -> list[Sent]:
        overdue = [sent for sent in self.sent.values() if sent.deadline < self._listened_s]
        for sent in overdue:
            self.take(sent.token)
            sent.worker.stale.add(sent.token)
        return overdue
