"""Following the settled channel, and narrowing the breaks that are too long to read."""

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal.proof import balances, breaks
from reeflog.journal.proof.breaks import Break
from reeflog.messages.balances import AccountListed, FollowBalances, ListAccount, Narrowed
from reeflog.messages.wire import Outcome, Role
from reeflog.pipeline.upkeep import UpkeepPlanner
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner

LOOK_EVERY_S = 1
ROUNDS_MAX = 3  # Of the endpoints, for one listing.


class FollowPlanner(UpkeepPlanner):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._looks = Cadence(context.clock, LOOK_EVERY_S)

    def next_step(self) -> FollowBalances | None:
        db = self.context.db
        is_due = balances.is_behind(db) or (self._looks.fires() and breaks.are_waiting(db))
        return FollowBalances() if is_due else None


class NarrowPlanner(Planner):
    """One listing at a time, and if it can, not by the endpoint that the audit prefers."""

    role = Role.GAP_FILLER
    background = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._looks = Cadence(context.clock, LOOK_EVERY_S)
        self._attempts = self._first_attempts()
        self._due: Break | None = None
        self._in_flight = False

    def tick(self) -> None:
        if not self._in_flight and self._looks.fires():
            self._due = next(iter(breaks.oldest(self.context.db, ["listing"], 1)), None)

    def next_task(self) -> PlannedTask | None:
        if (due := self._due) is None:
            return None
        anchor = breaks.newest_signature(self.context.db, due)
        task = ListAccount(due.holding.account, *due.span, anchor)
        if (node := self._attempts.choose(self.context, task, due.span.first)) is None:
            return None
        self._due, self._in_flight = None, True
        emit("task.discovered", task=task.kind, **task.describe())
        return PlannedTask(task, [node], due)

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        context, listed = self.context, outcome.result
        due: Break = planned.subject
        self._in_flight = False
        self._attempts.note(context, outcome.failure)
        if outcome.failure and self._attempts.backoff.strikes < ROUNDS_MAX:
            return
        lacking = [
            slot
            for signature, slot in (
                listed.slots if isinstance(listed, AccountListed) else {}
            ).items()
            if not breaks.is_kept(context.db, due.holding.address, slot, signature)
        ]
        context.post.append(Narrowed(due.holding, *due.span, lacking))
        self._attempts = self._first_attempts()

    def _first_attempts(self) -> Attempts:
        return Attempts(avoid={self.context.endpoints.nodes[0].name})


def planners(context: Context) -> list[Planner]:
    return [FollowPlanner(context), NarrowPlanner(context)]
