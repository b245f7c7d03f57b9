"""Running a task against real endpoints, over connections that each thread keeps open."""

import threading

from reeflog.base.http import Poster
from reeflog.messages.base import Cost
from reeflog.messages.wire import Assignment, Outcome
from reeflog.pipeline.run import run
from reeflog.solana.rpc import REPLY_MAX_BYTES, Rpc


class _Connections(threading.local):
    def __init__(self) -> None:
        self._posters: dict[tuple[str, float], Poster] = {}

    def to(self, url: str, timeout_s: float) -> Poster:
        key = (url, timeout_s)
        if key not in self._posters:
            self._posters[key] = Poster(url, timeout_s, REPLY_MAX_BYTES)
        return self._posters[key]


_connections = _Connections()


def perform(assignment: Assignment) -> tuple[Outcome, dict[str, Cost]]:
    rpcs = [
        Rpc(endpoint, _connections.to(endpoint.rpc, assignment.timeout_s).post)
        for endpoint in assignment.endpoints
    ]
    return run(assignment.task, rpcs), {rpc.endpoint.name: rpc.calls for rpc in rpcs}
