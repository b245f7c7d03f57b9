"""One question to a node from a one-shot command, within the rate budget and with failover."""

from typing import TypeVar

from reeflog.journal.proof.coverage import Span
from reeflog.messages.wire import Outcome, Task
from reeflog.pipeline.once import Once
from reeflog.runtime.jobs import Jobs
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner
from reeflog.solana.failures import Failure, Reason, RpcError

Answer = TypeVar("Answer")


class Question(Planner):
    """With a span, only the endpoints that have every block of it are asked."""

    def __init__(self, context: Context, task: Task, span: Span | None = None) -> None:
        super().__init__(context)
        self._task, self._span = task, span
        self._attempts = Attempts()

    def next_task(self) -> PlannedTask | None:
        able = self.context.endpoints.holders(self._span) if self._span else None
        node = self._attempts.choose(self.context, self._task, among=able)
        return None if node is None else PlannedTask(self._task, [node])

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._attempts.note(self.context, outcome.failure)


def ask(once: Once, task: Task, jobs: Jobs, answer: type[Answer]) -> Answer:
    """Raises RpcError when every endpoint is given up, or at once if the task is too large."""
    failure = Failure(Reason.NODE_BEHIND, "no endpoint is on the journal's chain")
    for done in once.run([Question(once.context, task)], jobs):
        if isinstance(done.outcome.result, answer):
            return done.outcome.result
        failure = done.outcome.failure or failure
        if failure.reason == Reason.TOO_MANY_KEYS:
            break
    raise RpcError(failure)
