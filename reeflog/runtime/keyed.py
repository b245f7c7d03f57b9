"""A planner whose debts are a short list, with one task for each."""

from collections.abc import Mapping

from reeflog.base.eventlog import emit
from reeflog.messages.wire import Outcome, Task
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner, Staleness


class KeyedPlanner(Planner):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._staleness = Staleness(context)
        self._tasks: dict[int, Task] = {}
        self._attempts: dict[int, Attempts] = {}
        self._in_flight: set[int] = set()

    def owed(self) -> Mapping[int, Task]:
        raise NotImplementedError

    def nodes_for(self, task: Task, attempts: Attempts) -> list[EndpointState]:
        node = attempts.choose(self.context, task)
        return [node] if node else []

    def next_task(self) -> PlannedTask | None:
        if self._staleness.is_stale():
            self._tasks = dict(self.owed())
            if news := [task for key, task in self._tasks.items() if key not in self._attempts]:
                emit("task.discovered", task=news[0].kind, count=len(news))
            keys = (*self._tasks, *self._in_flight)
            self._attempts = {key: self._attempts.get(key) or Attempts() for key in keys}
        for key, task in self._tasks.items():
            if key not in self._in_flight and (nodes := self.nodes_for(task, self._attempts[key])):
                self._in_flight.add(key)
                return PlannedTask(task, nodes, key)
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._in_flight.remove(planned.subject)
        attempts = self._attempts[planned.subject]
        attempts.note(self.context, outcome.failure)
        if outcome.failure is None:  # If the answer leaves the debt, pause before asking again.
            attempts.backoff.strike(self.context.clock.now())
