"""Whose turn it is: planners by priority, with a share for the background and for one-shots."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from reeflog.base import urls
from reeflog.base.crashes import crash_of
from reeflog.messages.wire import AskPermit, Permit
from reeflog.runtime.dispatch import Dispatcher, Send
from reeflog.runtime.planner import Context, Planner

TURNS_WAITED_MAX = 4  # So a background planner has one task in five, if it wants them.
CRASH_REST_S = 5.0
PERMIT_WAIT_S = 5.0  # A one-shot that still wants it asks again sooner than this.

T = TypeVar("T")


class Scheduler:
    def __init__(
        self, context: Context, planners: Sequence[Planner], dispatcher: Dispatcher, send: Send
    ) -> None:
        self.planners = planners
        self._context = context
        self._dispatcher = dispatcher
        self._send = send
        self._turns_waited = {planner: 0 for planner in planners if planner.background}
        self._resting_until: dict[Planner, float] = {}
        self._asked: dict[str, tuple[AskPermit, float]] = {}
        self._permits_turn = False
        self._by_hash = {urls.fingerprint(n.endpoint.rpc): n for n in context.endpoints.nodes}

    def ask(self, permit: AskPermit) -> None:
        self._asked[permit.sender] = (permit, self._context.clock.now() + PERMIT_WAIT_S)

    def run(self, discovering: bool) -> None:
        self._context.endpoints.forget_waits()
        if self._permits_turn:
            self._grant_permits()
        if discovering:
            for planner in self.planners:
                self._guard(planner, planner.tick)
            hopeful = [planner for planner in self.planners if planner.role]
            while hopeful:
                planner = min(hopeful, key=self._rank)
                if not self._serve(planner):
                    hopeful.remove(planner)
        self._grant_permits()

    def _rank(self, planner: Planner) -> int:
        if not planner.background:
            return 0
        waited = self._turns_waited[planner]
        return -waited if waited >= TURNS_WAITED_MAX else TURNS_WAITED_MAX - waited

    def _serve(self, planner: Planner) -> bool:
        worker = self._dispatcher.free_worker(planner)
        planned = self._guard(planner, planner.next_task) if worker else None
        if worker is None or planned is None:
            return False
        self._dispatcher.assign(planned, planner, worker)
        if planned.nodes:
            self._permits_turn = True
            for other in self._turns_waited:
                self._turns_waited[other] = 0 if other is planner else self._turns_waited[other] + 1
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

    def _guard(self, planner: Planner, discover: Callable[[], T]) -> T | None:
        """A planner that raises must not stop the journal from taking events."""
        now = self._context.clock.now()
        if now < self._resting_until.get(planner, now):
            return None
        try:
            return discover()
        except Exception as error:
            crash_of(error, self._context.settings.endpoints).announce(type(planner).__name__)
            self._resting_until[planner] = now + CRASH_REST_S
            return None
