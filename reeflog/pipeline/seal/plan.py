"""Sealing what the audit has not reached after a whole cadence."""

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import debts
from reeflog.messages.seal import STATUSES_MAX, Claim, Seal
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner

LOOKUPS_PER_BATCH = 4  # The reorg-checker looks up the rest.


class SealPlanner(Planner):
    role = Role.SEALER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cadence = Cadence(context.clock, context.settings.seal_every)
        self._attempts = Attempts()
        self._batch: list[Claim] = []
        self._in_flight = False
        self._through_seq = 0
        self._seq_at_last_pass = context.db.counter("seq")

    def tick(self) -> None:
        if self._batch or not self._cadence.fires():
            return
        newest = self.context.db.counter("seq")
        self._through_seq = newest if self.context.last_round else self._seq_at_last_pass
        self._seq_at_last_pass = newest
        self._attempts = Attempts()
        self.context.counts["seal_passes"] += 1
        self._read_batch(after=(-1, 0))
        if self._batch:
            emit("task.discovered", task=Seal.kind, count=len(self._batch))

    def next_task(self) -> PlannedTask | None:
        if self._in_flight or not self._batch:
            return None
        node = self._attempts.choose(self.context, Seal(self._batch, LOOKUPS_PER_BATCH))
        if node is None:
            return None
        self._in_flight = True
        return PlannedTask(Seal(self._batch, LOOKUPS_PER_BATCH, node.first_kept), [node])

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._in_flight = False
        self._attempts.note(self.context, outcome.failure)
        if outcome.result:
            self._read_batch(after=(self._batch[-1].slot, self._batch[-1].seq))

    def hurry(self) -> None:
        self._cadence.hurry()

    def _read_batch(self, after: tuple[int, int]) -> None:
        self._batch = debts.unsealed(self.context.db, after, self._through_seq, STATUSES_MAX)


def planners(context: Context) -> list[Planner]:
    return [SealPlanner(context)] if context.settings.seal_every else []
