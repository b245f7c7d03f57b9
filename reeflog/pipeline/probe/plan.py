"""Asking each endpoint how far it has finalized. A new tip is what makes the live edge owed."""

from dataclasses import dataclass, field

from reeflog.base.clock import Backoff
from reeflog.journal.proof import checkpoints
from reeflog.messages.probe import COUNTED_SLOTS_MAX, Contradiction, Probe, Probed
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.budget import ALL_METHODS
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.planner import Context, PlannedTask, Planner

WITHOUT_AUDIT_EVERY_S = 5
IDENTIFY_EVERY_S = 60
BUDGET_SHARE = 0.45


@dataclass
class _Schedule:
    asked_at: float = float("-inf")  # Of the last probe that was answered.
    identified_at: float = float("-inf")
    in_flight: bool = False
    backoff: Backoff = field(default_factory=Backoff)
    contradiction: Contradiction | None = None


class ProbePlanner(Planner):
    role = Role.GAP_FILLER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._every_s = context.settings.repair_every or WITHOUT_AUDIT_EVERY_S
        self._schedules = {node: _Schedule() for node in context.endpoints.nodes}

    def next_task(self) -> PlannedTask | None:
        db, endpoints, now = self.context.db, self.context.endpoints, self.context.clock.now()
        for node, schedule in self._schedules.items():
            is_due = node.tip is None or now >= schedule.asked_at + self._interval_s(node)
            if not is_due or schedule.in_flight or node.given_up:
                continue
            genesis = db.fact("genesis_hash")
            if genesis is None and any(each.in_flight for each in self._schedules.values()):
                return None  # The first to answer names the cluster, so they go in order.
            is_stale = now >= schedule.identified_at + IDENTIFY_EVERY_S
            identify = is_stale or node.tip is None or not node.answers
            span_max = node.budget.keys_max("getBlocks", COUNTED_SLOTS_MAX, now)
            base = node.holdings.base_within(span_max // 2)  # The other half is for new slots.
            earlier = self._uncontested(schedule.contradiction)
            task = Probe(identify, genesis, [], base, earlier, span_max)
            if not endpoints.is_resting(schedule.backoff.until) and endpoints.admits(
                node, task.cost()
            ):
                schedule.in_flight = True
                task.checkpoints.extend(checkpoints.read(db))
                return PlannedTask(task, [node], subject=now)
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        [node], asked_at = planned.nodes, planned.subject
        schedule = self._schedules[node]
        schedule.in_flight = False
        if isinstance(outcome.result, Probed):
            self.context.endpoints.note_probe(node, outcome.result)
            identified_at = asked_at if outcome.result.genesis_hash else schedule.identified_at
            self._schedules[node] = _Schedule(asked_at, identified_at)
            return
        assert isinstance(planned.task, Probe)
        now = self.context.clock.now()
        node.budget.note_keys(outcome.failure, planned.task.span_max, now)
        schedule.backoff.strike(now)
        if isinstance(outcome.rest, Probe):
            schedule.contradiction = outcome.rest.earlier
        if outcome.failure and outcome.failure.endpoint:
            node.failed_probes += 1
            node.announce()

    def hurry(self) -> None:
        for schedule in self._schedules.values():
            schedule.asked_at = schedule.backoff.until = float("-inf")

    def _interval_s(self, node: EndpointState) -> float:
        """Probes go first, so they are spaced out to leave most of a small budget to the rest."""
        now, cost = self.context.clock.now(), Probe(False, None, [], None).cost()
        calls = cost | {ALL_METHODS: sum(cost.values())}
        needed_s = [calls[each] / rate for each in calls if (rate := node.budget.limit(each, now))]
        return max(self._every_s, max(needed_s, default=0) / BUDGET_SHARE)

    def _uncontested(self, seen: Contradiction | None) -> Contradiction | None:
        """While another endpoint carries the journal's chain on, it was not rolled back."""
        live = (
            node for node in self.context.endpoints.usable() if node.answers and node.is_advancing
        )
        return None if seen and any((node.tip or 0) >= seen.slot for node in live) else seen


def planners(context: Context) -> list[Planner]:
    return [ProbePlanner(context)]
