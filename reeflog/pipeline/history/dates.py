"""Planning the searches for the slots of dates, and the readings of the times of slots."""

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal.proof import backfills, times
from reeflog.messages.history import Dated, FindDate, ReadTime
from reeflog.messages.wire import Outcome, Role, Task
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.keyed import KeyedPlanner
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner
from reeflog.solana.failures import Failure, Reason

LOOK_EVERY_S = 1
SEARCH_AGAIN_S = 600
GIVE_UP_AT_STRIKES = 3
EDGES_AT_ONCE = 4


class Search(Planner):
    """For one time. It keeps to one endpoint, and moves to the next if that one starts too late."""

    role = Role.GAP_FILLER

    def __init__(self, context: Context, time: int) -> None:
        super().__init__(context)
        self.time = time
        self.found: Dated | None = None
        self.failure: Failure | None = None
        self._attempts = Attempts()
        self._answered: set[EndpointState] = set()
        self._begun: tuple[EndpointState, FindDate] | None = None
        self._in_flight = False

    @property
    def is_over(self) -> bool:
        is_found = self.found and not (self.found.lack and self._unanswered())
        return bool(is_found) or self._attempts.backoff.strikes >= GIVE_UP_AT_STRIKES

    def next_task(self) -> PlannedTask | None:
        if self._in_flight or self.is_over:
            return None
        able, task = self._unanswered(), FindDate(self.time, 0)
        if self._begun and self._begun[0] in able:
            able, task = [self._begun[0]], self._begun[1]
        node = self._attempts.choose(self.context, task, among=able)
        if node is None:
            return None
        if task.unread is None:
            task = FindDate(self.time, node.tip or 0)
            emit("task.discovered", task=task.kind, **task.describe())
        self._in_flight = True
        return PlannedTask(task, [node])

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        [node], found = planned.nodes, outcome.result
        self._in_flight = False
        if isinstance(outcome.rest, FindDate):
            self._begun = (node, outcome.rest)
        elif isinstance(found, Dated):
            self._answered.add(node)
            if not (self.found and found.lack) or found.first_slot < self.found.first_slot:
                self.found = found
        elif outcome.failure:
            self.failure = outcome.failure
            self._attempts.note(self.context, outcome.failure, self._unanswered())
            if outcome.failure.reason != Reason.RATE_LIMITED:
                self._begun = None

    def _unanswered(self) -> list[EndpointState]:
        return [node for node in self.context.endpoints.usable() if node not in self._answered]


class DatePlanner(Planner):
    """Goes through the dates that histories wait for, one at a time."""

    role = Role.GAP_FILLER
    background = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cadence = Cadence(context.clock, LOOK_EVERY_S)
        self._search: Search | None = None
        self._lost_until: dict[int, float] = {}

    def tick(self) -> None:
        context, search = self.context, self._search
        if search and search.is_over:
            if search.found and backfills.waiting_for(context.db, search.found):
                if search.found not in context.post:
                    context.post.append(search.found)
                return
            if search.found is None or search.found.lack:
                wait_s = SEARCH_AGAIN_S if search.found else backfills.TRY_AGAIN_MS / 1000
                self._lost_until[search.time] = context.clock.now() + wait_s
            self._search = None
            self._cadence.hurry()
        if self._search is None and self._cadence.fires() and (time := self._next()) is not None:
            self._search = Search(context, time)

    def next_task(self) -> PlannedTask | None:
        return self._search.next_task() if self._search else None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        assert self._search
        self._search.closed(planned, outcome)

    def _next(self) -> int | None:
        db, now = self.context.db, self.context.clock.now()
        self._lost_until = {time: until for time, until in self._lost_until.items() if until > now}
        time = backfills.next_date(db, after=-1)
        while time is not None and time in self._lost_until:
            time = backfills.next_date(db, time)
        return time


class EdgePlanner(KeyedPlanner):
    """Reads the time at the start of a period that was given by slot."""

    role = Role.GAP_FILLER
    background = True

    def owed(self) -> dict[int, ReadTime]:
        tip = self.context.endpoints.tip() or -1
        slots = times.untimed(self.context.db, tip, EDGES_AT_ONCE)
        return {slot: ReadTime(slot, tip) for slot in slots}

    def nodes_for(self, task: Task, attempts: Attempts) -> list[EndpointState]:
        assert isinstance(task, ReadTime)
        node = attempts.choose(self.context, task, task.slot)
        return [node] if node else []
