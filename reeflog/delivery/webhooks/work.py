"""What the webhook-pusher does with a task."""

import threading
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

from reeflog.base.errors import Refused, StorageError
from reeflog.delivery.webhooks.protocol import BUSY, DEAD_LETTER
from reeflog.delivery.webhooks.sender import Busy, Progress, WebhookSender
from reeflog.messages.base import Cost
from reeflog.messages.webhooks import PUSH_SLICE_S, Push
from reeflog.messages.wire import Assignment, Outcome
from reeflog.runtime.client import JournalClient
from reeflog.solana.failures import Failure


class _Kept(NamedTuple):
    sender: WebhookSender
    resources: ExitStack


class Pusher:
    """Keeps each target's connections from one task to the next, until the config is read again."""

    def __init__(self, db_path: str) -> None:
        self._db_path = db_path
        self._idle: dict[tuple[int, str], _Kept] = {}
        self._lock = threading.Lock()

    def perform(self, assignment: Assignment) -> tuple[Outcome, dict[str, Cost]]:
        assert isinstance(assignment.task, Push)
        try:
            failure = self._push(assignment.task)
        except Busy as error:
            failure = Failure(BUSY, str(error))
        except StorageError as error:
            failure = Failure("storage_error", str(error))
        except Refused as error:
            failure = Failure("bad_config", str(error))
        return Outcome(failure=failure), {}

    def close(self) -> None:
        for kept in self._idle.values():
            kept.resources.close()

    def _push(self, task: Push) -> Failure | None:
        kept = self._take(task) or self._open(task)
        ends_at = time.monotonic() + PUSH_SLICE_S

        def go_on(done: Progress) -> bool:
            return time.monotonic() < ends_at and not done.dead_lettered

        try:
            with kept.sender.turn(wait_s=0):
                done = kept.sender.push(task.what, task.limit, go_on)
        finally:
            with self._lock:
                if self._idle.setdefault((task.config_read_at, task.target.id), kept) is not kept:
                    kept.resources.close()
        return Failure(DEAD_LETTER) if done.dead_lettered else done.failure

    def _take(self, task: Push) -> _Kept | None:
        with self._lock:
            for key in [key for key in self._idle if key[0] != task.config_read_at]:
                self._idle.pop(key).resources.close()
            return self._idle.pop((task.config_read_at, task.target.id), None)

    def _open(self, task: Push) -> _Kept:
        with ExitStack() as stack:
            client = stack.enter_context(JournalClient(self._db_path, may_write=False))
            sender = stack.enter_context(
                closing(WebhookSender(self._db_path, task.target, client.commit))
            )
            return _Kept(sender, stack.pop_all())
