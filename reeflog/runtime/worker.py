"""A worker: a loop around a plain function, task in and outcome out. It keeps no state."""

import os
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from reeflog.base.crashes import crash_of
from reeflog.base.signals import Signals
from reeflog.messages.base import Cost
from reeflog.messages.wire import Assignment, Goodbye, Heartbeat, Outcome, Role, TaskDone
from reeflog.runtime.jobs import Jobs, perform
from reeflog.runtime.sockets import HEARTBEAT_S, JOURNAL, Sockets
from reeflog.solana.failures import Failure, Reason

POLL_S = 0.25
LEAVING_POLL_S = 0.02

# Returns the outcome, and the calls that it made by endpoint.
Perform = Callable[[Assignment], tuple[Outcome, dict[str, Cost]]]


def serve_jobs(db_path: str, role: Role, capacity: int, jobs: Jobs) -> None:
    serve(db_path, role, capacity, partial(perform, jobs))


def serve(db_path: str, role: Role, capacity: int, perform: Perform) -> None:
    """Run until SIGTERM; then finish what is held, and say goodbye."""
    signals = Signals()
    with Sockets(db_path, f"{role}-{os.getpid()}") as sockets, ThreadPoolExecutor(capacity) as pool:
        worker = _Worker(sockets, role, perform)

        def accept(timeout_s: float) -> None:
            for message in sockets.receive(timeout_s):
                if isinstance(message, Assignment):
                    worker.hold(message.token)
                    pool.submit(worker.work, message)

        while not signals.stopping:
            worker.beat(capacity)
            accept(POLL_S)
        while True:
            worker.beat(0)
            accept(LEAVING_POLL_S)
            if not worker.held:
                break
        sockets.send(JOURNAL, Goodbye(sockets.name))


class _Worker:
    def __init__(self, sockets: Sockets, role: Role, perform: Perform) -> None:
        self.held: set[str] = set()
        self._sockets = sockets
        self._role = role
        self._perform = perform
        self._told = (-1, 0.0)
        # Keeps a heartbeat from naming a task after that task's result has gone out.
        self._lock = threading.Lock()

    def hold(self, token: str) -> None:
        with self._lock:
            self.held.add(token)

    def beat(self, capacity: int) -> None:
        told_capacity, told_at = self._told
        if capacity != told_capacity or time.monotonic() - told_at >= HEARTBEAT_S:
            self._told = (capacity, time.monotonic())
            with self._lock:
                beat = Heartbeat(self._sockets.name, self._role, capacity, tuple(self.held))
                self._sockets.send(JOURNAL, beat)

    def work(self, assignment: Assignment) -> None:
        crash = None
        try:
            outcome, calls = self._perform(assignment)
        except Exception as error:
            crash = crash_of(error, assignment.endpoints)
            place = traceback.extract_tb(error.__traceback__)[-1]
            detail = f"{type(error).__name__} in {place.name}, line {place.lineno}"
            outcome, calls = Outcome(failure=Failure(Reason.UNKNOWN, detail)), {}
        with self._lock:
            self._sockets.send(JOURNAL, TaskDone(assignment.token, outcome, calls, crash))
            self.held.discard(assignment.token)
