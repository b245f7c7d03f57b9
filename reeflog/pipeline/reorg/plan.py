"""Trying suspects as they arise, and asking again about the newest sealed events on a cadence."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from reeflog.base.eventlog import emit
from reeflog.journal import debts
from reeflog.messages.reorg import Examine, Judged, ReadBlock, Review, Undecided
from reeflog.messages.seal import Checked, Claim
from reeflog.messages.wire import Outcome, Role, Task
from reeflog.pipeline.seal.plan import StatusPlanner
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.keyed import KeyedPlanner
from reeflog.runtime.planner import Attempts, Context, Ending, PlannedTask, Planner, failed
from reeflog.solana.failures import Failure

SUSPECTS_AT_ONCE = 32
REVIEW_TRIES = 100
WITNESS_OVERDRAFT_S = 2.0


class SuspectPlanner(KeyedPlanner):
    role = Role.REORG_CHECKER

    def __init__(self, context: Context, limit: int = debts.FOREVER) -> None:
        super().__init__(context)
        self._left = limit  # Suspects that it may yet look up.

    def owed(self) -> Mapping[int, Task]:
        db, most = self.context.db, min(SUSPECTS_AT_ONCE, self._left)
        claims = debts.suspects(db, self.context.clock.wall_ms(), most)
        return {claim.seq: Examine(claim, debts.addresses_for(db, claim)) for claim in claims}

    def nodes_for(self, task: Task, attempts: Attempts) -> list[EndpointState]:
        """Every endpoint that is up is a witness.

        Under a backlog no two budgets are ever free at one moment, so the others may overdraw.
        """
        endpoints = self.context.endpoints
        nodes, cost = endpoints.best(), task.cost()
        if attempts.is_resting(self.context) or not any(endpoints.admits(n, cost) for n in nodes):
            return []
        return nodes if all(endpoints.admits(n, cost, WITNESS_OVERDRAFT_S) for n in nodes) else []

    def ending(self, planned: PlannedTask, outcome: Outcome, tally: Counter[str]) -> Ending:
        verdict = (
            outcome.result.verdicts[0] if isinstance(outcome.result, Judged) else outcome.result
        )
        if isinstance(verdict, Undecided):
            return failed(Failure("undecided", verdict.detail))
        return super().ending(planned, outcome, tally)

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        if isinstance(planned.task, Examine) and outcome.result:
            self.context.counts["reorg_considered"] += 1
            self._left -= 1
        super().closed(planned, outcome)


class BlockPlanner(SuspectPlanner):
    """One task for each slot, however many events a fork has left in it."""

    def owed(self) -> Mapping[int, Task]:
        return {slot: ReadBlock(claims) for slot, claims in debts.denied(self.context.db).items()}


class ReviewPlanner(StatusPlanner):
    """A rolled-back node is behind at first and can say nothing, so its silences are kept."""

    role = Role.REORG_CHECKER

    def __init__(self, context: Context, first_pass: list[Claim] | None = None) -> None:
        super().__init__(context, context.settings.reorg_every, Review, lookups=0)
        self._first_pass = first_pass
        self._undecided: dict[int, Claim] = {}
        self._tip = self._tip_at_last_pass = context.db.fact("finalized_slot") or 0

    def tick(self) -> None:
        tip = self.context.endpoints.tip()
        if tip is None or self._queue or self._in_flight:
            return
        went_back, moved, self._tip = tip < self._tip, tip != self._tip, tip
        if self._cadence.fires() or went_back:
            self._start_pass(tip)
        if moved:
            reached = [seq for seq, claim in self._undecided.items() if claim.slot <= tip]
            asked = {claim.seq for claim in self._queue}
            again = [self._undecided.pop(seq) for seq in reached]
            self._queue += [claim for claim in again if claim.seq not in asked]

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        super().closed(planned, outcome)
        checked, counts = outcome.result, self.context.counts
        if not isinstance(checked, Checked):
            counts["reorg_incomplete_passes"] += 1
            return
        del self._queue[: len(planned.subject)]
        counts["reorg_considered"] += len(planned.subject)
        counts["reorg_incomplete_passes"] += bool(checked.undecided)
        counts["reorg_incomplete"] += len(checked.undecided)
        undecided = set(checked.undecided)
        for claim in planned.subject:
            kept = claim.slot >= planned.nodes[0].first_kept and claim.attempts < REVIEW_TRIES
            if claim.seq in undecided and kept:
                self._undecided[claim.seq] = replace(claim, attempts=claim.attempts + 1)

    def _start_pass(self, tip: int) -> None:
        settings = self.context.settings
        first_slot = min(tip, self._tip_at_last_pass) - settings.reorg_lookback
        self._tip_at_last_pass = tip
        self._attempts = Attempts()
        newest = debts.newest_sealed(self.context.db, first_slot, settings.reorg_limit)
        self._queue, self._first_pass = self._first_pass or newest, None
        self.context.counts["reorg_passes"] += 1
        if self._queue:
            emit("task.discovered", task=Review.kind, count=len(self._queue))


def planners(context: Context) -> list[Planner]:
    return (
        [BlockPlanner(context), SuspectPlanner(context), ReviewPlanner(context)]
        if context.settings.reorg_every
        else []
    )
