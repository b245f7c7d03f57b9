"""Keeping the journal within `retain_days` and `retain_megabytes`."""

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import retention
from reeflog.runtime.planner import Context, Planner

LOOK_EVERY_S = 5


class PrunePlanner(Planner):
    """A commit takes one step at most, so new events never wait for more than that."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cadence = Cadence(context.clock, LOOK_EVERY_S)
        self._is_held = False

    def tick(self) -> None:
        context, settings = self.context, self.context.settings
        if not self._cadence.fires():
            return
        now_ms = context.clock.wall_ms()
        limit = retention.limit_of(settings.retain_days, settings.retain_megabytes, now_ms)
        step = retention.next_step(context.db, limit)
        if step.events:
            context.post.append(limit)
        if len(step.events) == retention.EVENTS_PER_STEP:
            self._cadence.hurry()
        if step.held_by and not self._is_held:
            emit("retention.held", detail=step.held_by)
        elif self._is_held and not step.held_by:
            emit("retention.resumed")
        self._is_held = step.held_by is not None


def planners(context: Context) -> list[Planner]:
    settings = context.settings
    return [PrunePlanner(context)] if settings.retain_days or settings.retain_megabytes else []
