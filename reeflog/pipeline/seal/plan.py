"""Sealing what the audit has not reached after a whole cadence."""

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import debts
from reeflog.messages.seal import STATUSES_MAX, Claim, Seal
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner

LOOKUPS_PER_BATCH = 4  # The reorg-checker looks up the rest, unless this is the last round.


class SealPlanner(Planner):
    role = Role.SEALER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cadence = Cadence(context.clock, context.settings.seal_every)
        self._attempts = Attempts()
        self._batch: list[Claim] = []
        self._in_flight = False
        self._through_seq = 0
        self._after = (-1, 0)  # The slot and seq of the last event read.
        self._seq_at_last_pass = context.db.counter("seq")

    def tick(self) -> None:
        if self._batch or not self._cadence.fires():
            return
        newest = self.context.db.counter("seq")
        self._through_seq = newest if self.context.last_round else self._seq_at_last_pass
        self._seq_at_last_pass = newest
        self._attempts = Attempts()
        self.context.counts["seal_passes"] += 1
        self._after = (-1, 0)
        self._read_batch()
        if self._batch:
            emit("task.discovered", task=Seal.kind, count=len(self._batch))

    def next_task(self) -> PlannedTask | None:
        if self._in_flight or not self._batch:
            return None
        task = Seal(self._batch, LOOKUPS_PER_BATCH)
        node = self._attempts.choose(self.context, task, self._batch[0].slot)
        if node is None:
            return None
        self._in_flight = True
        most = node.budget.keys_max("getSignatureStatuses", STATUSES_MAX, self.context.clock.now())
        claims = self._batch[:most]
        return PlannedTask(Seal(claims, LOOKUPS_PER_BATCH, node.first_kept), [node], len(claims))

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._in_flight = False
        self._attempts.note(self.context, outcome.failure)
        asked = planned.subject
        planned.nodes[0].budget.note_keys(outcome.failure, asked, self.context.clock.now())
        if isinstance(outcome.rest, Seal) and self.context.last_round:
            self._batch[:asked] = outcome.rest.claims
        elif outcome.result:
            del self._batch[:asked]
        if not self._batch:
            self._read_batch()

    def hurry(self) -> None:
        self._cadence.hurry()

    def _read_batch(self) -> None:
        self._batch = debts.unsealed(self.context.db, self._after, self._through_seq, STATUSES_MAX)
        if self._batch:
            self._after = (self._batch[-1].slot, self._batch[-1].seq)


def planners(context: Context) -> list[Planner]:
    return [SealPlanner(context)] if context.settings.seal_every else []
