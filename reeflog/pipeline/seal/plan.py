"""Sealing what the audit has not reached after a whole cadence."""

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import debts
from reeflog.messages.seal import STATUSES_MAX, Claim, Seal
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner

LOOKUPS_PER_BATCH = 4  # The reorg-checker looks up the rest, unless this is the last round.


class StatusPlanner(Planner):
    """Asks for the status of a queue of events, a batch at a time. A subclass keeps the queue."""

    def __init__(self, context: Context, every_s: int, kind: type[Seal], lookups: int) -> None:
        super().__init__(context)
        self._kind, self._lookups = kind, lookups
        self._cadence = Cadence(context.clock, every_s)
        self._attempts = Attempts()
        self._queue: list[Claim] = []
        self._in_flight = False

    def next_task(self) -> PlannedTask | None:
        if self._in_flight or not self._queue:
            return None
        claims = self._queue[:STATUSES_MAX]
        oldest = min(claim.slot for claim in claims)
        node = self._attempts.choose(self.context, self._kind(claims, self._lookups), oldest)
        if node is None:
            return None
        self._in_flight = True
        most = node.budget.keys_max("getSignatureStatuses", STATUSES_MAX, self.context.clock.now())
        claims = claims[:most]
        return PlannedTask(self._kind(claims, self._lookups, node.first_kept), [node], claims)

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._in_flight = False
        self._attempts.note(self.context, outcome.failure)
        asked, now = len(planned.subject), self.context.clock.now()
        planned.nodes[0].budget.note_keys(outcome.failure, asked, now)

    def hurry(self) -> None:
        self._cadence.hurry()


class SealPlanner(StatusPlanner):
    role = Role.SEALER

    def __init__(self, context: Context) -> None:
        super().__init__(context, context.settings.seal_every, Seal, LOOKUPS_PER_BATCH)
        self._through_seq = 0
        self._after = (-1, 0)  # The slot and seq of the last event read.
        self._seq_at_last_pass = context.db.counter("seq")

    def tick(self) -> None:
        if self._queue or not self._cadence.fires():
            return
        newest = self.context.db.counter("seq")
        self._through_seq = newest if self.context.last_round else self._seq_at_last_pass
        self._seq_at_last_pass = newest
        self._attempts = Attempts()
        self.context.counts["seal_passes"] += 1
        self._after = (-1, 0)
        self._read_batch()
        if self._queue:
            emit("task.discovered", task=Seal.kind, count=len(self._queue))

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        super().closed(planned, outcome)
        asked = len(planned.subject)
        if isinstance(outcome.rest, Seal) and self.context.last_round:
            self._queue[:asked] = outcome.rest.claims
        elif outcome.result:
            del self._queue[:asked]
        if not self._queue:
            self._read_batch()

    def _read_batch(self) -> None:
        self._queue = debts.unsealed(self.context.db, self._after, self._through_seq, STATUSES_MAX)
        if self._queue:
            self._after = (self._queue[-1].slot, self._queue[-1].seq)


def planners(context: Context) -> list[Planner]:
    return [SealPlanner(context)] if context.settings.seal_every else []
