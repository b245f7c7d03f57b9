"""Planning the walks that pay for coverage: the live edge, older debts, and second listings."""

from collections import Counter

from msgspec.structs import replace

from reeflog.base.eventlog import emit
from reeflog.base.keys import is_reserved
from reeflog.journal import addresses, debts
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.audit import (
    PAGE_ROWS_MAX,
    TIP_MARGIN_SLOTS,
    Order,
    Unreachable,
    Walk,
    page_size,
)
from reeflog.messages.wire import Role
from reeflog.pipeline.audit.survey import SurveyPlanner
from reeflog.pipeline.audit.walks import AuditPlanner, Purpose, Walking, Walks
from reeflog.runtime.keyed import KeyedPlanner
from reeflog.runtime.planner import Attempts, Context, Planner

HISTORY_WALKS_MAX = 8  # For each address.
RELIST_AFTER_CADENCES = 4
QUIET_ROWS_MAX = 64  # A listing that is expected to be this short starts at the head of the index.


class Plan(Planner):
    """It starts walks, and has no tasks of its own. It looks at every address once a probe."""

    def __init__(self, context: Context, walks: Walks, survey: SurveyPlanner) -> None:
        super().__init__(context)
        self._walks = walks
        self._survey = survey
        self._floors: dict[str, int] = {}
        self._planned_for = (-1, -1)

    def tick(self) -> None:
        db, walks = self.context.db, self._walks
        if (tip := self.context.endpoints.tip()) is None:
            return
        if (state := (self.context.endpoints.revision, addresses.version(db))) != self._planned_for:
            self._planned_for, self._floors = state, coverage.floors(db)
            self._survey.wanted_from = LAST_SLOT
            walks.changed.update(self._floors)
            for removed in walks.of_address.keys() - self._floors.keys():
                walks.forget(removed)
        changed, walks.changed = walks.changed, set()
        for address in sorted(changed.intersection(self._floors) if changed else ()):
            self._plan(address, Span(self._floors[address], tip - TIP_MARGIN_SLOTS), tip)

    def _plan(self, address: str, window: Span, tip: int) -> None:
        walks = self._walks.of_address[address]
        for walking in [each for each in walks if not each.in_flight]:
            self._review(walking, tip)
        taken = [each.span for each in walks if each.purpose != "recheck" and not each.is_fresh]
        for owed in coverage.owed(self.context.db, address, window):
            is_surveyed = self._survey.want(owed)
            for span in coverage.subtract(owed, taken):
                for part in self._parts(address, span):
                    if part.last == window.last:
                        self._start_live(address, part, window, tip)
                    elif is_surveyed and self._has_room_for_history(address):
                        self._start(self._older(address, part, tip), "history")
        if not any(each.walk.again for each in walks):
            self._start_recheck(address, window, tip)

    def _parts(self, address: str, span: Span) -> list[Span]:
        """Slots that were listed unsoundly are kept off the live edge, which never rests."""
        head = self._walks.heads.get(address)
        if head and span.first <= head.through_slot < span.last:
            older, newer = (
                Span(span.first, head.through_slot),
                Span(head.through_slot + 1, span.last),
            )
            if coverage.discredited(self.context.db, address, older):
                return [*self._provable(address, older), *self._provable(address, newer)]
        return self._provable(address, span)

    def _provable(self, address: str, span: Span) -> list[Span]:
        held, left = self._survey.split(span)
        for part in left:
            if lack := self._survey.lack_in(part):
                self.context.post.append(Unreachable(address, *part, lack))
        return held

    def _review(self, walking: Walking, tip: int) -> None:
        walk = walking.walk
        if not self.context.endpoints.holders(walking.span):
            self._walks.drop(walking)
        elif walking.purpose == "live":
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
        context = self.context
        live = next((w for w in self._walks.of_address[address] if w.purpose == "live"), None)
        if live and not live.is_fresh:
            return
        floor = max(window.first, min(span.first, span.last + 1 - context.settings.repair_lookback))
        if not context.endpoints.holders(Span(floor, span.last)):
            floor = span.first
        walk = self._from_head(address, Span(floor, span.last), tip)
        head = self._walks.heads.get(address)
        # An address with no rows is listed once a cadence, and each listing vouches for the last.
        if head and not (head.signature or context.last_round or is_reserved(address)):
            walk = replace(walk, known="", empty_through=head.through_slot)
        walk, first_lister = self._with_second_listing(walk)
        if live is None:
            context.counts["repair_passes"] += 1
            self._start(walk, "live", first_lister)
        elif (newer := self._walking(walk, "live", first_lister)).walk != live.walk:
            live.walk, live.attempts = (
                newer.walk,
                newer.attempts,
            )  # It keeps its place in the queue.

    def _with_second_listing(self, walk: Walk) -> tuple[Walk, str | None]:
        """A quiet address's listing reaches a little lower, and so pays for the second one too."""
        if owed := self._relisting(walk.address, RELIST_AFTER_CADENCES):
            (first, last), first_lister = owed
            span = Span(min(first, walk.floor), walk.top)
            limit = self._limit(walk.address, walk.tip + 2 - span.first)
            able = {node.name for node in self.context.endpoints.holders(span)}
            if limit <= QUIET_ROWS_MAX and able - self._less_trusted(Counter(), first_lister):
                both = replace(walk, floor=span.first, limit=limit, again=True, again_through=last)
                return both, first_lister
        return walk, None

    def _start_recheck(self, address: str, window: Span, tip: int) -> None:
        owed = self._relisting(address, RELIST_AFTER_CADENCES)
        if not owed or owed[0].first > window.last:
            return
        (first, last), first_lister = owed
        is_quiet = self._limit(address, tip + 2 - first) <= QUIET_ROWS_MAX
        if is_quiet and not self._relisting(address, 2 * RELIST_AFTER_CADENCES):
            return  # The live edge may yet take it along.
        span = Span(first, min(last, window.last))
        if self._survey.want(span) and (parts := self._provable(address, span)):
            walk = replace(self._older(address, parts[0], tip), again=True)
            self._start(walk, "recheck", first_lister)

    def _relisting(self, address: str, cadences_old: int) -> tuple[Span, str] | None:
        now_ms, every_ms = self.context.clock.wall_ms(), self.context.settings.repair_every * 1000
        return debts.relisting(
            self.context.db, address, now_ms - cadences_old * every_ms, now_ms - every_ms
        )

    def _from_head(self, address: str, span: Span, tip: int) -> Walk:
        head = self._walks.heads.get(address)
        limit = self._limit(address, tip + 2 - span.first)  # The head has moved on since the probe.
        return Walk(address, *span, tip, limit, known=(head and head.signature) or None)

    def _older(self, address: str, span: Span, tip: int) -> Walk:
        if (walk := self._from_head(address, span, tip)).limit <= QUIET_ROWS_MAX:
            return walk
        limit = self._limit(address, span.last + 1 - span.first)
        return Walk(address, *span, tip, limit, seek=span.last + 1)

    def _limit(self, address: str, slots: int) -> int:
        density = self._walks.rows_per_slot.get(address)
        return PAGE_ROWS_MAX if density is None else page_size(density * slots)

    def _start(self, walk: Walk, purpose: Purpose, first_lister: str | None = None) -> None:
        self._walks.start(self._walking(walk, purpose, first_lister))
        emit("task.discovered", task=walk.kind, purpose=purpose, **walk.describe())

    def _walking(self, walk: Walk, purpose: Purpose, first_lister: str | None) -> Walking:
        context = self.context
        unsound = coverage.discredited(context.db, walk.address, Span(walk.floor, walk.top))
        attempts = Attempts(last_resort=self._less_trusted(unsound, first_lister))
        if unsound and purpose == "history":  # A hole that lasts must not be listed in a spin.
            attempts.backoff.strikes = min(unsound[node.name] for node in context.endpoints.best())
            attempts.backoff.strike(context.clock.now())
        at_once = context.settings.payload_limit == 0
        return Walking(replace(walk, at_once=at_once), purpose, attempts)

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
    walks, survey = Walks(context), SurveyPlanner(context)
    purposes: tuple[Purpose, ...] = ("live", "history", "recheck")
    return [
        *([Plan(context, walks, survey)] if context.settings.audit == "index" else []),
        survey,
        *(AuditPlanner(context, walks, purpose) for purpose in purposes),
        OrderPlanner(context),
    ]
