"""Planning the walks that pay for coverage: the live edge, older debts, and second listings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import debts
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import Span
from reeflog.messages.audit import (
    PAGE_ROWS_MAX,
    TIP_MARGIN_SLOTS,
    Listed,
    Order,
    Receded,
    Unreachable,
    Walk,
    page_size,
)
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.keyed import KeyedPlanner
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner
from reeflog.solana.failures import Failure, Reason

PLAN_EVERY_S = 1
HISTORY_WALKS_MAX = 8  # For each address.
RELIST_AFTER_CADENCES = 4

Purpose = Literal["live", "history", "recheck"]


@dataclass(eq=False)
class Walking:
    walk: Walk
    purpose: Purpose
    attempts: Attempts = field(default_factory=Attempts)
    pruned_at: set[str] = field(default_factory=set)
    pages: int = 0
    in_flight: bool = False

    @property
    def span(self) -> Span:
        return Span(self.walk.floor, self.walk.top)

    @property
    def is_stuck(self) -> bool:
        return self.attempts.backoff.strikes > 0


class Plan:
    """The walks under way. Losing it costs only anchors: the debts are in the journal."""

    def __init__(self, context: Context) -> None:
        self.walks: defaultdict[str, list[Walking]] = defaultdict(list)
        self._context = context
        self._cadence = Cadence(context.clock, PLAN_EVERY_S)
        self._tip: int = context.db.fact("finalized_slot") or 0
        self._rows_per_slot: dict[str, float] = {}
        self._changed: set[str] = set()

    def refresh(self) -> None:
        tip = self._context.endpoints.tip()
        everything = self._cadence.fires() or tip != self._tip
        if tip is None or not (everything or self._changed):
            return
        if tip < self._tip:  # It may have been lower still, between two probes.
            self._context.post.append(Receded(tip - self._context.settings.reorg_lookback))
        self._tip = tip
        floors = coverage.floors(self._context.db)
        for removed in self.walks.keys() - floors.keys():
            del self.walks[removed]
        for address, floor in floors.items():
            if everything or address in self._changed:
                self._plan(address, Span(floor, tip - TIP_MARGIN_SLOTS), tip)
        self._changed.clear()

    def advance(self, walking: Walking, outcome: Outcome) -> None:
        address = walking.walk.address
        walking.in_flight = False
        self._changed.add(address)
        if outcome.failure:
            self._note_failure(walking, outcome.failure)
            return
        walking.attempts.note(self._context, None)
        walking.pages += walking.walk.seek is None
        if isinstance(listed := outcome.result, Listed) and walking.purpose == "live":
            slots = listed.last_slot - listed.first_slot + 1
            self._rows_per_slot[address] = len(listed.entries) / slots
        if outcome.rest:
            walking.walk = outcome.rest
        else:
            self._drop(walking)

    def _plan(self, address: str, window: Span, tip: int) -> None:
        db, walks = self._context.db, self.walks[address]
        for walking in [each for each in walks if not each.in_flight]:
            self._review(walking, tip)
        taken = [each.span for each in walks if each.purpose != "recheck"]
        for owed in coverage.owed(db, address, window):
            for span in coverage.subtract(owed, taken):
                if span.last == window.last:
                    self._start_live(address, span, window, tip)
                elif self._has_room_for_history(address):
                    self._start(Walk(address, *span, tip, seek=span.last + 1), "history")
        if not any(each.purpose == "recheck" for each in walks):
            self._start_recheck(address, window, tip)

    def _review(self, walking: Walking, tip: int) -> None:
        walk = walking.walk
        if walking.purpose == "live":
            # The live edge moves on without it, and what is left goes on as history.
            if tip != walk.tip or walking.pages >= max(self._context.settings.repair_pages, 1):
                walking.purpose = "history"
                begun = (walk.before, walk.seek, walk.ran_out_at) != (None, None, None)
                if not begun or len(self.walks[walk.address]) > HISTORY_WALKS_MAX:
                    self._drop(walking)
        elif walking.is_stuck:
            paid = not walk.again and not coverage.owed(
                self._context.db, walk.address, walking.span
            )
            if paid or tip < walk.tip:
                self._drop(walking)

    def _has_room_for_history(self, address: str) -> bool:
        history = [each for each in self.walks[address] if each.purpose == "history"]
        return len(history) < HISTORY_WALKS_MAX and all(each.is_stuck for each in history)

    def _start_live(self, address: str, span: Span, window: Span, tip: int) -> None:
        if any(each.purpose == "live" for each in self.walks[address]):
            return
        lookback = self._context.settings.repair_lookback
        floor = max(window.first, min(span.first, span.last + 1 - lookback))
        self._context.counts["repair_passes"] += 1
        # It starts from the head of the index, which has moved on since the probe.
        limit = self._limit(address, tip + 1 - floor + 1)
        self._start(Walk(address, floor, span.last, tip, limit), "live")

    def _start_recheck(self, address: str, window: Span, tip: int) -> None:
        now_ms = self._context.clock.wall_ms()
        every_ms = self._context.settings.repair_every * 1000
        due_ms = now_ms - RELIST_AFTER_CADENCES * every_ms
        owed = debts.relisting(self._context.db, address, due_ms, now_ms - every_ms)
        if owed and owed[0].first <= window.last:
            (first, last), first_lister = owed
            span = Span(first, min(last, window.last))
            limit = self._limit(address, span.last - span.first + 1)
            walk = Walk(address, *span, tip, limit, seek=span.last + 1, again=True)
            self._start(walk, "recheck", first_lister)

    def _limit(self, address: str, slots: int) -> int:
        density = self._rows_per_slot.get(address)
        return PAGE_ROWS_MAX if density is None else page_size(density * slots)

    def _start(self, walk: Walk, purpose: Purpose, first_lister: str | None = None) -> None:
        context = self._context
        unsound = coverage.discredited(context.db, walk.address, Span(walk.floor, walk.top))
        attempts = Attempts(last_resort=self._less_trusted(unsound, first_lister))
        if unsound and purpose == "history":  # A hole that lasts must not be listed in a spin.
            attempts.backoff.strikes = min(unsound[node.name] for node in context.endpoints.best())
            attempts.backoff.strike(context.clock.now())
        at_once = context.settings.payload_limit == 0
        self.walks[walk.address].append(Walking(replace(walk, at_once=at_once), purpose, attempts))
        emit("task.discovered", task=walk.kind, purpose=purpose, **walk.describe())

    def _less_trusted(self, unsound: Counter[str], first_lister: str | None) -> set[str]:
        """Those that have been wrong about a range more often than another, or have listed it."""
        endpoints = self._context.endpoints
        doubt = {n.name: (unsound[n.name], n.name == first_lister) for n in endpoints.usable()}
        least = min(doubt[node.name] for node in endpoints.best())
        return {name for name in doubt if doubt[name] > least}

    def _note_failure(self, walking: Walking, failure: Failure) -> None:
        context, walk = self._context, walking.walk
        walking.attempts.note(context, failure)
        if failure.reason == Reason.ANCHOR_UNKNOWN:  # It has used up its tries; give it new ones.
            fresh = Walk(walk.address, *walking.span, walk.tip, seek=walk.top + 1)
            walking.walk = replace(fresh, again=walk.again, at_once=walk.at_once)
        elif failure.reason == Reason.HISTORY_MISSING and failure.endpoint:
            walking.pruned_at.add(failure.endpoint)
            if all(node.name in walking.pruned_at for node in context.endpoints.usable()):
                context.post.append(Unreachable(walk.address, *walking.span, failure.detail))
                if walk.again:
                    self._drop(walking)
                    self._changed.discard(walk.address)

    def _drop(self, walking: Walking) -> None:
        walks = self.walks.get(walking.walk.address, [])
        if walking in walks:
            walks.remove(walking)


class AuditPlanner(Planner):
    role = Role.GAP_FILLER

    def __init__(self, context: Context, plan: Plan, purpose: Purpose) -> None:
        super().__init__(context)
        self.background = purpose != "live"
        self._plan = plan
        self._purpose = purpose

    def tick(self) -> None:
        if not self.background:
            self._plan.refresh()

    def next_task(self) -> PlannedTask | None:
        ready = [
            walking
            for walks in self._plan.walks.values()
            for walking in walks
            if walking.purpose == self._purpose and not walking.in_flight
        ]
        for walking in sorted(ready, key=lambda each: each.walk.floor):
            if node := walking.attempts.choose(self.context, walking.walk):
                walking.in_flight = True
                return PlannedTask(walking.walk, [node], walking)
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._plan.advance(planned.subject, outcome)


class OrderPlanner(KeyedPlanner):
    """Reads the blocks of slots whose events no listing puts in order."""

    role = Role.GAP_FILLER

    def owed(self) -> dict[int, Order]:
        return {slot: Order(slot) for slot in debts.unordered(self.context.db)}


def planners(context: Context) -> list[Planner]:
    if context.settings.repair_every == 0:
        return []
    plan = Plan(context)
    purposes: tuple[Purpose, ...] = ("live", "history", "recheck")
    return [*(AuditPlanner(context, plan, purpose) for purpose in purposes), OrderPlanner(context)]
