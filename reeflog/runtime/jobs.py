"""A job is a plain function from a task and its endpoints to an outcome. This runs one."""

import threading
from collections.abc import Callable, Mapping, Sequence

from reeflog.base.http import Poster
from reeflog.messages.base import Cost
from reeflog.messages.wire import Assignment, Outcome, Task
from reeflog.solana import blocks
from reeflog.solana.failures import RpcError
from reeflog.solana.rpc import REPLY_MAX_BYTES, Rpc

Jobs = Mapping[type, Callable[..., Outcome]]  # By the type of task.


class _Connections(threading.local):
    def __init__(self) -> None:
        self._posters: dict[tuple[str, float], Poster] = {}

    def to(self, url: str, timeout_s: float) -> Poster:
        key = (url, timeout_s)
        if key not in self._posters:
            self._posters[key] = Poster(url, timeout_s, REPLY_MAX_BYTES)
        return self._posters[key]


_connections = _Connections()


def run(jobs: Jobs, task: Task, rpcs: Sequence[Rpc]) -> Outcome:
    """The first endpoint does the work. Any others are witnesses for a retraction."""
    try:
        outcome = jobs[type(task)](task, *rpcs)
        if task.is_evidence and outcome.result:
            blocks.require_checkpoint(rpcs[0])
        return outcome
    except RpcError as error:
        return Outcome(failure=error.failure)


def perform(jobs: Jobs, assignment: Assignment) -> tuple[Outcome, dict[str, Cost]]:
    """Run a task over connections that each thread keeps open, and count its calls."""
    rpcs = [
        Rpc(endpoint, _connections.to(endpoint.rpc, assignment.timeout_s).post, checkpoint)
        for endpoint, checkpoint in zip(assignment.endpoints, assignment.checkpoints, strict=True)
    ]
    return run(jobs, assignment.task, rpcs), {rpc.endpoint.name: rpc.calls for rpc in rpcs}
