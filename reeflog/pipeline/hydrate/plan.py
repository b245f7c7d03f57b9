"""Handing the hydrators what is owed: the live edge first, then older slots and accounts."""

from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import addresses, debts
from reeflog.journal.proof import gaps
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.hydrate import (
    NULL_ANSWER,
    Enrich,
    Enriched,
    Enrichment,
    Fetched,
    Hydrate,
    Wanted,
    next_hydration,
    pool,
)
from reeflog.messages.wire import Outcome, Role
from reeflog.pipeline.hydrate.envelopes import Envelopes
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.planner import (
    Attempts,
    Context,
    Ending,
    PlannedTask,
    Planner,
    Staleness,
    failed,
)
from reeflog.solana.failures import Failure, Reason

QUEUE_MIN = 64
QUEUE_MAX = 5000
QUEUE_FRESH_S = 2.0
CALLS_PER_TASK_MAX = 4
RECENT_SLOTS = 2000
WRITE_OFF_AT_ATTEMPTS = 3
CRASH_REST_S = 5.0  # A task that raised would only raise again.

ACCOUNTS = "getMultipleAccounts"
POOL_FOR_S = 0.5
ENRICH_EVENTS_MAX = 100
ENRICH_CALLS_MAX = 4
ENRICH_TASKS_MAX = 16

Owed = Callable[[int, int], list[Wanted]]  # Takes the time and a limit.


class Chosen(NamedTuple):
    wanted: list[Wanted]
    at: float


class HydratePlanner(Planner):
    role = Role.HYDRATOR

    def __init__(self, context: Context, claimed: set[str], owed: Owed, background: bool) -> None:
        super().__init__(context)
        self.background = background
        self._claimed = claimed  # Queued or in flight in any planner, so none is fetched twice.
        self._owed = owed
        self._staleness = Staleness(context)
        self._queue: deque[Wanted] = deque()
        self._resting: deque[tuple[float, PlannedTask]] = deque()
        self._read_at = float("-inf")
        self._size = min(max(context.settings.payload_limit, QUEUE_MIN), QUEUE_MAX)

    def next_task(self) -> PlannedTask | None:
        self._refill()
        if not self._queue:
            return None
        endpoints, threshold = self.context.endpoints, self.context.settings.block_threshold
        first = self._queue[0]
        cost = next_hydration(self._queue, 1, threshold).cost()
        node = endpoints.choose(cost, endpoints.lacking(first.slot), turn=first.attempts)
        if node is None:
            return None
        first_kept = endpoints.first_kept() if first.attempts >= WRITE_OFF_AT_ATTEMPTS else 0
        task = next_hydration(self._queue, self._task_size(node), threshold, first_kept)
        for wanted in task.wanted:
            self._queue.remove(wanted)
        return PlannedTask(task, [node], Chosen(task.wanted, self._read_at))

    def tick(self) -> None:
        while self._resting and self._resting[0][0] <= self.context.clock.now():
            self._release(self._resting.popleft()[1])

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        if not outcome.result and outcome.failure and outcome.failure.reason == Reason.UNKNOWN:
            self._resting.append((self.context.clock.now() + CRASH_REST_S, planned))
        else:
            self._release(planned)

    def ending(self, planned: PlannedTask, outcome: Outcome, tally: Counter[str]) -> Ending:
        fetched = outcome.result
        if outcome.failure or tally["hydrated"] or not isinstance(fetched, Fetched):
            return super().ending(planned, outcome, tally)
        if not fetched.misses:
            return Ending("task.skipped", {"reason": "nothing_owed"})
        miss = fetched.misses[0]
        if miss.state in ("invalid", "unavailable"):
            return Ending("task.aborted", {"reason": miss.state, "detail": miss.reason})
        reason = "not_found" if miss.state == "owed" else miss.state
        return failed(Failure(reason, miss.reason, planned.nodes[0].name))

    def _release(self, planned: PlannedTask) -> None:
        self._claimed.difference_update(wanted.signature for wanted in planned.subject.wanted)

    def _refill(self) -> None:
        clock = self.context.clock
        if self._queue and clock.now() < self._read_at + QUEUE_FRESH_S:
            return
        if not (self._queue or self._staleness.is_stale()):
            return
        self._claimed.difference_update(wanted.signature for wanted in self._queue)
        limit = self._size + len(self._claimed)
        owed = self._owed(clock.wall_ms(), limit)
        if len(owed) == limit and self.context.settings.block_threshold:
            # The last slot may be cut short, and its block would then be fetched twice.
            owed = [wanted for wanted in owed if wanted.slot != owed[-1].slot] or owed
        unclaimed = {each.signature: each for each in owed if each.signature not in self._claimed}
        self._claimed.update(unclaimed)
        self._queue, self._read_at = deque(unclaimed.values()), clock.now()
        if self._queue:
            emit("task.discovered", task=Hydrate.kind, count=len(self._queue))

    def _task_size(self, node: EndpointState) -> int:
        """Single calls while few are owed, so that one slow answer delays no other."""
        size = max(node.endpoint.batch, min(len(self._queue) // QUEUE_MIN, CALLS_PER_TASK_MAX))
        rate = node.budget.tightest("getTransaction", self.context.clock.now())
        return max(1, int(min(size, rate)))


class LiveEnvelopePlanner(HydratePlanner):
    def __init__(self, context: Context, claimed: set[str], envelopes: Envelopes) -> None:
        super().__init__(context, claimed, envelopes.live, background=False)
        self._delay = envelopes.delay

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        super().closed(planned, outcome)
        wanted, chosen_at = planned.subject
        if isinstance(fetched := outcome.result, Fetched) and not wanted[0].attempts:
            if any(miss.reason == NULL_ANSWER for miss in fetched.misses):
                self._delay.note_null(chosen_at)
            elif fetched.records:
                self._delay.note_answer()


class EnrichPlanner(Planner):
    role = Role.HYDRATOR
    background = True

    def __init__(
        self, context: Context, what: Enrichment, per_call: int, limit: int = debts.FOREVER
    ) -> None:
        super().__init__(context)
        self._per_call = per_call
        self._left = limit  # Events that it may yet fetch for.
        self._what: Enrichment = what
        self._cadence = Cadence(context.clock, POOL_FOR_S)
        self._attempts = Attempts()
        self._claimed: set[int] = set()
        self._tasks_out = 0

    def next_task(self) -> PlannedTask | None:
        context = self.context
        if self._tasks_out >= ENRICH_TASKS_MAX or self._attempts.is_resting(context):
            return None
        node = context.endpoints.choose({ACCOUNTS: 1}, self._attempts.avoid)
        if node is None or not (self._cadence.fires() or context.last_round):
            return None
        most = min(ENRICH_EVENTS_MAX, self._left)
        owed = debts.enrichments(context.db, self._what, most, but=self._claimed)
        if not owed:
            self._attempts.avoid.clear()
            return None
        per_call = node.budget.keys_max(ACCOUNTS, self._per_call, context.clock.now())
        events = pool(owed, per_call * ENRICH_CALLS_MAX)
        if len(events) < len(owed) or len(owed) == ENRICH_EVENTS_MAX:
            self._cadence.hurry()
        emit("task.discovered", task=Enrich.kind, what=self._what, count=len(owed))
        self._claimed.update(event.seq for event in events)
        self._tasks_out += 1
        return PlannedTask(Enrich(self._what, events, per_call), [node], events)

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._claimed.difference_update(event.seq for event in planned.subject)
        self._tasks_out -= 1
        task, now = planned.task, self.context.clock.now()
        assert isinstance(task, Enrich)
        asked = min(task.per_call, len(task.addresses()))
        planned.nodes[0].budget.note_keys(outcome.failure, asked, now)
        if isinstance(outcome.result, Enriched):
            self._left -= len(outcome.result.packed_by_seq)
        self._attempts.note(self.context, outcome.failure)
        if outcome.failure is None:
            self._attempts.avoid.clear()


def planners(context: Context) -> list[Planner]:
    db, settings = context.db, context.settings
    claimed: set[str] = set()
    envelopes = Envelopes(context)

    def first_recent_slot() -> int:
        return (context.endpoints.tip() or 0) - RECENT_SLOTS

    def first_live_slot() -> int:
        """What a working socket drops must not queue behind the backlog of the last outage."""
        recent = Span(first_recent_slot(), LAST_SLOT)
        return max((outage.last + 1 for outage in gaps.outages(db, recent)), default=recent.first)

    def dropped(now_ms: int, limit: int) -> list[Wanted]:
        return debts.waiting(db, now_ms, limit, Span(first_live_slot(), LAST_SLOT))

    def recently_missed(now_ms: int, limit: int) -> list[Wanted]:
        return debts.waiting(db, now_ms, limit, Span(first_recent_slot(), first_live_slot() - 1))

    def history(now_ms: int, limit: int) -> list[Wanted]:
        return debts.waiting(db, now_ms, limit, Span(0, first_recent_slot() - 1))

    def fetching(owed: Owed, background: bool = False) -> HydratePlanner:
        return HydratePlanner(context, claimed, owed, background)

    # Live envelopes may take the whole budget, so an outage's backlog needs a share of its own.
    is_shared = settings.wants_envelopes or settings.webhook_config or addresses.counts(db).wallets
    per_call = settings.accounts_batch
    wanted: list[tuple[Planner, object]] = [
        (fetching(partial(debts.payloads, db)), settings.payload_limit or settings.wants_envelopes),
        (fetching(dropped), True),
        (LiveEnvelopePlanner(context, claimed, envelopes), True),
        (fetching(recently_missed, background=bool(is_shared)), True),
        (fetching(history, background=True), True),
        (fetching(envelopes.older, background=True), settings.wants_envelopes),
        (EnrichPlanner(context, "owners", per_call), settings.owners),
        (EnrichPlanner(context, "account_data", per_call), settings.account_data),
    ]
    return [planner for planner, is_on in wanted if is_on]
