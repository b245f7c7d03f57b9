"""Keeping the index by signature close behind the log, without slowing the log."""

from reeflog.base.clock import Cadence
from reeflog.journal import signatures
from reeflog.journal.signatures import EVENTS_PER_STEP
from reeflog.messages.signatures import IndexSignatures
from reeflog.runtime.planner import Context, Planner

BEAT_S = 0.2


class SignaturePlanner(Planner):
    """A step rides in each commit until the index has caught up; in a flood, one in each beat."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cadence = Cadence(context.clock, BEAT_S)
        self._last_seq = context.db.counter("seq")
        self._may_hurry = False

    def tick(self) -> None:
        db = self.context.db
        if self._cadence.fires():
            before, self._last_seq = self._last_seq, db.counter("seq")
            self._may_hurry = self._last_seq - before < EVENTS_PER_STEP
        elif not self._may_hurry:
            return
        if signatures.is_step_due(db):
            self.context.post.append(IndexSignatures(EVENTS_PER_STEP))
        else:
            self._may_hurry = False


def planners(context: Context) -> list[Planner]:
    return [SignaturePlanner(context)]
