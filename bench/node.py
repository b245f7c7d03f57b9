"""The simulated node in a process of its own, playing the recorded transactions."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from multiprocessing.managers import BaseManager
from typing import TypeVar

from bench.measure import Run
from reeflog.simnet import Chain, Node, Server, Ticker, Tx

SLOT_S = 0.2
BLOCK_EVENTS = 1000


class Simulation:
    """A chain whose slots pass by themselves. Its blocks are empty until a measure fills them."""

    def __init__(self, run: Run) -> None:
        self._chain = Chain()
        self._node = Node(self._chain)
        self._traffic = run.replay()
        self._serving = ExitStack()  # Never closed: the process ends with the measure.
        self._server = self._serving.enter_context(Server(self._node))
        self._ticker = self._serving.enter_context(Ticker(self._chain, self._traffic, SLOT_S, 0))

    def pid(self) -> int:
        return os.getpid()

    def endpoint(self) -> dict[str, str]:
        return {"rpc": self._server.rpc_url, "ws": self._server.ws_url}

    def set_latency(self, seconds: float) -> None:
        self._node.faults.latency_s = seconds

    def set_rate(self, events_per_s: float) -> None:
        self._ticker.per_slot = events_per_s * SLOT_S

    def subscribers(self) -> int:
        return self._server.subscribers

    def rows_listed(self) -> int:
        return self._node.rows_listed

    def land(self, count: int) -> list[str]:
        """Confirm and notify transactions at once, in large blocks. Returns their signatures."""
        return [tx.signature for tx in self._land(count, notify=True)]

    def _land(self, count: int, notify: bool) -> Iterator[Tx]:
        for start in range(0, count, BLOCK_EVENTS):
            with self._chain.lock:
                block = [self._next() for _ in range(min(BLOCK_EVENTS, count - start))]
                for tx in block:
                    self._chain.submit(tx, notify=notify)
                self._chain.advance()
            yield from block

    def _next(self) -> Tx:
        tx = self._traffic.next()
        assert tx
        return tx


S = TypeVar("S", bound=Simulation)


class _Manager(BaseManager):
    pass


@contextmanager
def simulated(run: Run, kind: type[S] = Simulation) -> Iterator[S]:
    """A proxy, whose methods run in the node's process."""
    run.replay()  # If the measure is to be skipped, let it be here.
    _Manager.register("make", kind)
    with _Manager(ctx=get_context("spawn")) as manager:
        yield manager.make(run)
