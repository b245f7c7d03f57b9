"""Learning which endpoints have every block of a range, before any lists it.

A node that restarted from a snapshot lacks the slots between, and its index does not say so. But
across a range, the difference of the heights is the number of blocks. That is paid once for each
endpoint and range, however many addresses there are.
"""

from collections import defaultdict

from reeflog.base.clock import Backoff
from reeflog.journal.proof.coverage import LAST_SLOT, Span, subtract
from reeflog.messages.audit import Survey, Surveyed
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.holdings import Lack
from reeflog.runtime.planner import Context, PlannedTask, Planner
from reeflog.solana import blocks
from reeflog.solana.failures import Reason
from reeflog.solana.rpc import Rpc

SPAN_SLOTS = 100_000
LACK_KEPT_CADENCES = 3
PATIENT_STRIKES = 3


def survey(task: Survey, rpc: Rpc) -> Outcome:
    first, last = task.first_slot, task.last_slot
    slots = rpc.finalized_blocks(first, last)
    if last not in slots:  # One reply is not enough to call a slot lost.
        slots = rpc.finalized_blocks(first, last)
    top = blocks.header(rpc, last) if last in slots else None
    if top is None:
        below = max((slot + 1 for slot in slots if slot < last), default=first)
        return Outcome(_lack(rpc, below, last))
    bottom_slot = last if top.block_height is None else slots[0]
    bottom = top if bottom_slot == last else blocks.header(rpc, bottom_slot)
    if bottom and (
        bottom is top or blocks.is_unbroken(bottom.block_height, top.block_height, len(slots))
    ):
        return Outcome(Surveyed(min(bottom.parent_slot + 1, bottom_slot), last))
    return Outcome(rest=Survey(slots[len(slots) // 2], last))


def _lack(rpc: Rpc, first: int, last: int) -> Surveyed:
    first_kept = rpc.first_available_slot()
    if first_kept > last:
        return Surveyed(
            0, last, f"slots {first}-{last} are pruned; first available block: {first_kept}"
        )
    return Surveyed(first, last, f"endpoint {rpc.endpoint.name} has a hole in slots {first}-{last}")


class SurveyPlanner(Planner):
    role = Role.GAP_FILLER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.wanted_from = LAST_SLOT
        self._backoffs: defaultdict[EndpointState, Backoff] = defaultdict(Backoff)
        self._narrowed: dict[EndpointState, Survey] = {}
        self._in_flight: set[EndpointState] = set()

    def want(self, span: Span) -> bool:
        """Have these slots surveyed. Returns whether every endpoint that can answer has."""
        self.wanted_from = min(self.wanted_from, span.first)
        return not any(
            node.holdings.unknown(span.first) and self._backoffs[node].strikes < PATIENT_STRIKES
            for node in self.context.endpoints.usable()
            if node.answers
        )

    def split(self, span: Span) -> tuple[list[Span], list[Span]]:
        """The parts of a span that one endpoint or another holds whole, and the rest."""
        endpoints = self.context.endpoints
        parts: list[Span] = []
        for node in (*endpoints.best(), *endpoints.usable()):
            for first, last in node.holdings.held:
                parts += subtract(Span(max(first, span.first), min(last, span.last)), parts)
        return sorted(parts), subtract(span, parts)

    def lack_in(self, span: Span) -> str | None:
        """Why no endpoint can prove these slots, once each has said."""
        nodes = self.context.endpoints.usable()
        if any(node.holdings.unknown(span.first) for node in nodes):
            return None
        return next(filter(None, (node.holdings.lack_in(span) for node in nodes)), None)

    def next_task(self) -> PlannedTask | None:
        endpoints, now = self.context.endpoints, self.context.clock.now()
        kept_s = LACK_KEPT_CADENCES * self.context.settings.repair_every
        for node in endpoints.usable():
            holdings = node.holdings
            if node in self._in_flight:
                continue
            if holdings.lacks and not (
                holdings.unknown(self.wanted_from) or self.context.last_round
            ):
                # The more it lacks, the longer each is believed, so asking again costs the same.
                seen_since = now - kept_s * len(holdings.lacks)
                holdings.lacks = [lack for lack in holdings.lacks if lack.seen_at > seen_since]
            if (span := holdings.unknown(self.wanted_from)) is None:
                continue
            task = self._narrowed.get(node)
            if task is None or task.last_slot != span.last:
                most = node.budget.keys_max("getBlocks", SPAN_SLOTS, now)
                task = Survey(max(span.first, span.last + 1 - most), span.last)
            if not endpoints.is_resting(self._backoffs[node].until) and endpoints.admits(
                node, task.cost()
            ):
                self._in_flight.add(node)
                return PlannedTask(task, [node])
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        [node], task, now = planned.nodes, planned.task, self.context.clock.now()
        assert isinstance(task, Survey)
        self._in_flight.remove(node)
        self._narrowed.pop(node, None)
        if outcome.failure:
            self._backoffs[node].strike(now)
            node.budget.note_keys(outcome.failure, task.last_slot + 1 - task.first_slot, now)
            # A shorter span may come back in time.
            if outcome.failure.reason not in (Reason.RATE_LIMITED, Reason.TOO_MANY_KEYS):
                self._narrowed[node] = Survey(
                    (task.first_slot + task.last_slot) // 2, task.last_slot
                )
        else:
            self._backoffs[node] = Backoff()
        if isinstance(outcome.rest, Survey):
            self._narrowed[node] = outcome.rest
        elif isinstance(found := outcome.result, Surveyed):
            span = Span(found.first_slot, found.last_slot)
            if found.lack:
                node.holdings.lacks.append(Lack(span, found.lack, now))
            else:
                node.holdings.add(span)
        self.context.endpoints.revision += 1
