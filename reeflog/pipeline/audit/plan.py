"""Planning the walks that pay for coverage: the live edge, older debts, and second listings."""

from collections import Counter

from msgspec.structs import replace

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import debts
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import Span
from reeflog.messages.audit import (
    PAGE_ROWS_MAX,
    TIP_MARGIN_SLOTS,
    Order,
    Receded,
    Walk,
    page_size,
)
from reeflog.messages.wire import Role
from reeflog.pipeline.audit.walks import AuditPlanner, Purpose, Walking, Walks
from reeflog.runtime.keyed import KeyedPlanner
from reeflog.runtime.planner import Attempts, Context, Planner

PLAN_EVERY_S = 1
HISTORY_WALKS_MAX = 8  # For each address.
RELIST_AFTER_CADENCES = 4


class Plan(Planner):
    """It starts walks, and has no tasks of its own."""

    def __init__(self, context: Context, walks: Walks) -> None:
        super().__init__(context)
        self._walks = walks
        self._cadence = Cadence(context.clock, PLAN_EVERY_S)
        self._tip: int = context.db.fact("finalized_slot") or 0

    def tick(self) -> None:
        tip = self.context.endpoints.tip()
        everything = self._cadence.fires() or tip != self._tip
        if tip is None or not (everything or self._walks.changed):
            return
        if tip < self._tip:  # It may have been lower still, between two probes.
            self.context.post.append(Receded(tip - self.context.settings.reorg_lookback))
        self._tip = tip
        floors = coverage.floors(self.context.db)
        for removed in self._walks.of_address.keys() - floors.keys():
            for walking in self._walks.of_address.pop(removed):
                walking.is_over = True
        for address, floor in floors.items():
            if everything or address in self._walks.changed:
                self._plan(address, Span(floor, tip - TIP_MARGIN_SLOTS), tip)
        self._walks.changed.clear()

    def _plan(self, address: str, window: Span, tip: int) -> None:
        db, walks = self.context.db, self._walks.of_address[address]
        for walking in [each for each in walks if not each.in_flight]:
            self._review(walking, tip)
        taken = [each.span for each in walks if each.purpose != "recheck" and not each.is_fresh]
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
            is_long = walking.pages >= max(self.context.settings.repair_pages, 1)
            if not walking.is_fresh and (tip != walk.tip or is_long):
                walking.purpose = "history"
                if len(self._walks.of_address[walk.address]) > HISTORY_WALKS_MAX:
                    self._walks.drop(walking)
        elif walking.is_stuck:
            paid = not walk.again and not coverage.owed(self.context.db, walk.address, walking.span)
            if paid or tip < walk.tip:
                self._walks.drop(walking)

    def _has_room_for_history(self, address: str) -> bool:
        history = [each for each in self._walks.of_address[address] if each.purpose == "history"]
        return len(history) < HISTORY_WALKS_MAX and all(each.is_stuck for each in history)

    def _start_live(self, address: str, span: Span, window: Span, tip: int) -> None:
        live = next((w for w in self._walks.of_address[address] if w.purpose == "live"), None)
        if live and not live.is_fresh:
            return
        lookback = self.context.settings.repair_lookback
        floor = max(window.first, min(span.first, span.last + 1 - lookback))
        # It starts from the head of the index, which has moved on since the probe.
        limit = self._limit(address, tip + 1 - floor + 1)
        walk = Walk(address, floor, span.last, tip, limit)
        if live:  # It keeps its place in the queue.
            live.walk = replace(walk, at_once=live.walk.at_once)
        else:
            self.context.counts["repair_passes"] += 1
            self._start(walk, "live")

    def _start_recheck(self, address: str, window: Span, tip: int) -> None:
        now_ms = self.context.clock.wall_ms()
        every_ms = self.context.settings.repair_every * 1000
        due_ms = now_ms - RELIST_AFTER_CADENCES * every_ms
        owed = debts.relisting(self.context.db, address, due_ms, now_ms - every_ms)
        if owed and owed[0].first <= window.last:
            (first, last), first_lister = owed
            span = Span(first, min(last, window.last))
            limit = self._limit(address, span.last - span.first + 1)
            walk = Walk(address, *span, tip, limit, seek=span.last + 1, again=True)
            self._start(walk, "recheck", first_lister)

    def _limit(self, address: str, slots: int) -> int:
        density = self._walks.rows_per_slot.get(address)
        return PAGE_ROWS_MAX if density is None else page_size(density * slots)

    def _start(self, walk: Walk, purpose: Purpose, first_lister: str | None = None) -> None:
        context = self.context
        unsound = coverage.discredited(context.db, walk.address, Span(walk.floor, walk.top))
        attempts = Attempts(last_resort=self._less_trusted(unsound, first_lister))
        if unsound and purpose == "history":  # A hole that lasts must not be listed in a spin.
            attempts.backoff.strikes = min(unsound[node.name] for node in context.endpoints.best())
            attempts.backoff.strike(context.clock.now())
        at_once = context.settings.payload_limit == 0
        self._walks.start(Walking(replace(walk, at_once=at_once), purpose, attempts))
        emit("task.discovered", task=walk.kind, purpose=purpose, **walk.describe())

    def _less_trusted(self, unsound: Counter[str], first_lister: str | None) -> set[str]:
        """Those that have been wrong about a range more often than another, or have listed it."""
        endpoints = self.context.endpoints
        doubt = {n.name: (unsound[n.name], n.name == first_lister) for n in endpoints.usable()}
        least = min(doubt[node.name] for node in endpoints.best())
        return {name for name in doubt if doubt[name] > least}


class OrderPlanner(KeyedPlanner):
    """Reads the blocks of slots whose events no listing puts in order."""

    role = Role.GAP_FILLER

    def owed(self) -> dict[int, Order]:
        return {slot: Order(slot) for slot in debts.unordered(self.context.db)}


def planners(context: Context) -> list[Planner]:
    if context.settings.repair_every == 0:
        return []
    walks = Walks(context)
    purposes: tuple[Purpose, ...] = ("live", "history", "recheck")
    return [
        Plan(context, walks),
        *(AuditPlanner(context, walks, purpose) for purpose in purposes),
        OrderPlanner(context),
    ]
