"""Asking each endpoint how far it has finalized. A new tip is what makes the live edge owed."""

from reeflog.messages.probe import Probe, Probed
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.planner import Context, PlannedTask, Planner

WITHOUT_AUDIT_EVERY_S = 5
IDENTIFY_EVERY_S = 60


class ProbePlanner(Planner):
    role = Role.GAP_FILLER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._every_s = context.settings.repair_every or WITHOUT_AUDIT_EVERY_S
        self._due_at = dict.fromkeys(context.endpoints.nodes, float("-inf"))
        self._identify_at = dict(self._due_at)
        self._asked: set[EndpointState] = set()

    def next_task(self) -> PlannedTask | None:
        now = self.context.clock.now()
        for node, due_at in self._due_at.items():
            if now < due_at or node in self._asked or node.refusal:
                continue
            genesis = self.context.db.fact("genesis_hash")
            if genesis is None and self._asked:
                return None  # The first to answer names the cluster, so they go in order.
            task = Probe(now >= self._identify_at[node] or not node.answers, genesis)
            if self.context.endpoints.admits(node, task.cost()):
                self._asked.add(node)
                return PlannedTask(task, [node], subject=now)
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        [node], asked_at = planned.nodes, planned.subject
        self._asked.remove(node)
        if isinstance(outcome.result, Probed):
            self.context.endpoints.note_probe(node, outcome.result)
            self._due_at[node] = asked_at + self._every_s
            if outcome.result.genesis_hash:
                self._identify_at[node] = asked_at + IDENTIFY_EVERY_S
        elif outcome.failure and not outcome.failure.endpoint:
            self._due_at[node] = self.context.clock.now() + 1

    def hurry(self) -> None:
        self._due_at = dict.fromkeys(self._due_at, float("-inf"))


def planners(context: Context) -> list[Planner]:
    return [ProbePlanner(context)]
