"""Work that trails the log in small commits, and must not slow it."""

from reeflog.base.clock import Cadence
from reeflog.messages.wire import Result
from reeflog.runtime.planner import Context, Planner

BEAT_S = 0.2
FLOOD_EVENTS = 1000  # In one beat.


class UpkeepPlanner(Planner):
    """Each commit takes a step until the work is done. In a flood of events, each beat does."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._beat = Cadence(context.clock, BEAT_S)
        self._last_seq = context.db.counter("seq")
        self._may_hurry = False

    def next_step(self) -> Result | None:
        raise NotImplementedError

    def tick(self) -> None:
        if self._beat.fires():
            before, self._last_seq = self._last_seq, self.context.db.counter("seq")
            self._may_hurry = self._last_seq - before < FLOOD_EVENTS
        elif not self._may_hurry:
            return
        if step := self.next_step():
            self.context.post.append(step)
        else:
            self._may_hurry = False
