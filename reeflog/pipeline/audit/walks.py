"""The walks under way. Losing them costs only anchors: the debts are in the journal."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from reeflog.journal.proof.coverage import Span
from reeflog.messages.audit import (
    Listed,
    Unreachable,
    Walk,
)
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner
from reeflog.solana.failures import Failure, Reason

WALKS_TRIED_MAX = 8  # At one turn, however many are waiting.

Purpose = Literal["live", "history", "recheck"]


@dataclass(eq=False)
class Walking:
    walk: Walk
    purpose: Purpose
    attempts: Attempts = field(default_factory=Attempts)
    pruned_at: set[str] = field(default_factory=set)
    pages: int = 0
    in_flight: bool = False
    is_over: bool = False

    @property
    def span(self) -> Span:
        return Span(self.walk.floor, self.walk.top)

    @property
    def is_fresh(self) -> bool:
        """A walk of the live edge that has not begun, and so can take in newer slots."""
        walk = self.walk
        begun = self.in_flight or (walk.before, walk.seek, walk.ran_out_at) != (None, None, None)
        return self.purpose == "live" and not begun

    @property
    def is_stuck(self) -> bool:
        return self.attempts.backoff.strikes > 0


class Head(NamedTuple):
    """What the head of an address's index was, when it was last listed."""

    signature: str  # Empty if the address had no rows.
    through_slot: int
    seen_at: float


class Walks:
    def __init__(self, context: Context) -> None:
        self.of_address: defaultdict[str, list[Walking]] = defaultdict(list)
        self.waiting: defaultdict[Purpose, deque[Walking]] = defaultdict(deque)
        self.changed: set[str] = set()  # Addresses whose walks have moved.
        self.rows_per_slot: dict[str, float] = {}
        self.heads: dict[str, Head] = {}
        self._context = context

    def start(self, walking: Walking) -> None:
        self.of_address[walking.walk.address].append(walking)
        self.waiting[walking.purpose].append(walking)

    def drop(self, walking: Walking) -> None:
        walking.is_over = True
        if walking in (walks := self.of_address[walking.walk.address]):
            walks.remove(walking)

    def forget(self, address: str) -> None:
        for walking in self.of_address.pop(address):
            walking.is_over = True
        self.heads.pop(address, None)
        self.rows_per_slot.pop(address, None)

    def able(self, walking: Walking) -> list[EndpointState]:
        """The endpoints that may take a walk's next step."""
        nodes, head = (
            self._context.endpoints.holders(walking.span),
            self.heads.get(walking.walk.address),
        )
        if head and walking.walk.known == "":
            return [node for node in nodes if node.probed_at > head.seen_at]
        return nodes

    def advance(self, walking: Walking, outcome: Outcome) -> None:
        address = walking.walk.address
        walking.in_flight = False
        walking.attempts.note(self._context, outcome.failure, self.able(walking))
        self.waiting[walking.purpose].appendleft(walking)
        self.changed.add(address)
        if outcome.failure:
            self._note_failure(walking, outcome.failure)
            return
        walking.pages += walking.walk.seek is None
        if isinstance(listed := outcome.result, Listed) and walking.purpose == "live":
            slots = listed.last_slot - listed.first_slot + 1
            self.rows_per_slot[address] = len(listed.entries) / slots
            if listed.newest is not None:
                self.heads[address] = Head(
                    listed.newest, listed.last_slot, self._context.clock.now()
                )
        if isinstance(outcome.rest, Walk):
            walking.walk = outcome.rest
        else:
            self.drop(walking)

    def _note_failure(self, walking: Walking, failure: Failure) -> None:
        context, walk = self._context, walking.walk
        is_spoiled = failure.reason == Reason.BAD_REPLY and walking.attempts.backoff.strikes > 3
        if failure.reason == Reason.ANCHOR_UNKNOWN or (is_spoiled and walk.before):
            fresh = Walk(walk.address, *walking.span, walk.tip, seek=walk.top + 1)
            walking.walk = replace(
                fresh, again=walk.again, again_through=walk.again_through, at_once=walk.at_once
            )
        elif failure.reason == Reason.HISTORY_MISSING and failure.endpoint:
            walking.pruned_at.add(failure.endpoint)
            if all(node.name in walking.pruned_at for node in self.able(walking)):
                context.post.append(Unreachable(walk.address, *walking.span, failure.detail))
                if walking.purpose == "recheck":
                    self.drop(walking)
                    self.changed.discard(walk.address)


class AuditPlanner(Planner):
    role = Role.GAP_FILLER

    def __init__(self, context: Context, walks: Walks, purpose: Purpose) -> None:
        super().__init__(context)
        self.background = purpose != "live"
        self._walks = walks
        self._purpose = purpose

    def next_task(self) -> PlannedTask | None:
        queue = self._walks.waiting[self._purpose]
        passed_over: list[Walking] = []
        planned = None
        while queue and not planned and len(passed_over) < WALKS_TRIED_MAX:
            walking = queue.popleft()
            if walking.is_over:
                continue
            if walking.purpose != self._purpose:
                self._walks.waiting[walking.purpose].append(walking)
            elif node := walking.attempts.choose(
                self.context, walking.walk, among=self._walks.able(walking)
            ):
                walking.in_flight = True
                tip = min(walking.walk.tip, node.tip or 0)
                planned = PlannedTask(replace(walking.walk, tip=tip), [node], walking)
            else:
                passed_over.append(walking)
        # One that waits only for the budget keeps its place.
        queue.extendleft(each for each in reversed(passed_over) if not each.is_stuck)
        queue.extend(each for each in passed_over if each.is_stuck)
        return planned

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._walks.advance(planned.subject, outcome)
