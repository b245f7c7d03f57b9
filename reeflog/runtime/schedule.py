"""Whose turn it is: lanes by priority, with a fixed share for the background and for one-shots."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from reeflog.base import urls
from reeflog.base.eventlog import emit
from reeflog.messages.wire import AskPermit, Permit
from reeflog.runtime.dispatch import Dispatcher, Send
from reeflog.runtime.planner import Context, Lane

TURNS_WAITED_MAX = 4  # So a background lane has one task in five, if it wants them.
CRASH_REST_S = 5.0
PERMIT_WAIT_S = 5.0  # A one-shot that still wants it asks again sooner than this.

T = TypeVar("T")


class Scheduler:
    def __init__(
        self, context: Context, lanes: Sequence[Lane], dispatcher: Dispatcher, send: Send
    ) -> None:
        self.lanes = lanes
        self._context = context
        self._dispatcher = dispatcher
        self._send = send
        self._turns_waited = {lane: 0 for lane in lanes if lane.background}
        self._resting_until: dict[Lane, float] = {}
        self._asked: dict[str, tuple[AskPermit, float]] = {}
        self._permits_turn = False
        self._by_hash = {urls.fingerprint(n.endpoint.rpc): n for n in context.endpoints.nodes}

    def ask(self, permit: AskPermit) -> None:
        self._asked[permit.sender] = (permit, self._context.clock.now() + PERMIT_WAIT_S)

    def run(self, discovering: bool) -> None:
        self._context.endpoints.budget_frees_at = None
        if self._permits_turn:
            self._grant_permits()
        if discovering:
            for lane in self.lanes:
                self._guard(lane, lane.tick)
            hopeful = [lane for lane in self.lanes if lane.role]
            while hopeful:
                lane = min(hopeful, key=self._rank)
                if not self._serve(lane):
                    hopeful.remove(lane)
        self._grant_permits()

    def _rank(self, lane: Lane) -> int:
        if not lane.background:
            return 0
        waited = self._turns_waited[lane]
        return -waited if waited >= TURNS_WAITED_MAX else TURNS_WAITED_MAX - waited

    def _serve(self, lane: Lane) -> bool:
        worker = self._dispatcher.free_worker(lane.role)
        job = self._guard(lane, lane.next_job) if worker else None
        if worker is None or job is None:
            return False
        self._dispatcher.assign(job, lane, worker)
        if job.nodes:
            self._permits_turn = True
            for other in self._turns_waited:
                self._turns_waited[other] = 0 if other is lane else self._turns_waited[other] + 1
        return True

    def _grant_permits(self) -> None:
        now = self._context.clock.now()
        for permit, expires_at in list(self._asked.values()):
            node = self._by_hash.get(permit.url_hash)
            if now > expires_at:
                del self._asked[permit.sender]
            elif node is None or self._context.endpoints.admits(node, permit.cost):
                if node:
                    node.budget.charge(permit.cost, now)
                del self._asked[permit.sender]
                self._permits_turn = False
                self._send(permit.sender, Permit(permit.number))

    def _guard(self, lane: Lane, discover: Callable[[], T]) -> T | None:
        """A lane that raises must not stop the journal from taking events."""
        now = self._context.clock.now()
        if now < self._resting_until.get(lane, now):
            return None
        try:
            return discover()
        except Exception as error:
            emit("loop.crashed", loop=type(lane).__name__, error=repr(error))
            self._resting_until[lane] = now + CRASH_REST_S
            return None
