"""From a Yellowstone stream to durable envelopes, as fast as the stream can be read."""

import importlib.util
import time
from collections.abc import Iterator
from queue import SimpleQueue
from statistics import median
from typing import Any

from bench.daemon import running
from bench.ingest import NEVER_SLOTS
from bench.measure import PROGRAM, Figure, Ratio, Run, Skipped, cpu_s, until
from bench.node import Simulation, simulated

BARE = "a bare grpcio client"


class Torrent(Simulation):
    """It sends updates that were encoded beforehand, so that grpcio's server is its only cost."""

    def __init__(self, run: Run) -> None:
        from reeflog.simnet.geyser import Geyser  # An optional extra.

        super().__init__(run)
        self._geyser = self._serving.enter_context(Geyser(self._node))
        self._updates: list[bytes] = []

    def endpoint(self) -> dict[str, str]:
        return {"rpc": self._server.rpc_url, "grpc": self._geyser.url}

    def subscribers(self) -> int:
        return self._geyser.subscribers

    def load(self, count: int) -> None:
        """Confirm transactions and encode their updates. They are never finalized."""
        self._chain.finality_lag, self._geyser.faults.stall = NEVER_SLOTS, True
        self._updates = [self._geyser._encoder.encode(tx) for tx in self._land(count, notify=False)]

    def fire(self) -> None:
        (reader,) = self._geyser._readers
        for update in self._updates:
            reader.outbox.put(update)


def measure(run: Run) -> Iterator[Figure]:
    if not importlib.util.find_spec("grpc"):
        raise Skipped("it needs the grpc extra")
    count = run.size(20_000, 3000)
    rounds = [race(run, number, count) for number in range(run.size(3, 1))]
    ours, bare, ours_us, bare_us = map(median, zip(*rounds, strict=True))
    name = "gRPC to durable envelope"
    yield Figure(name, ours, "tx/s", BARE, bare, [Ratio(at_least=0.5)])
    yield Figure(f"{name}: the receivers' CPU", ours_us, "µs/tx", BARE, bare_us)


def race(run: Run, number: int, count: int) -> tuple[float, float, float, float]:
    """The two rates, and then the CPU that each side spends on a transaction."""
    path = run.directory / f"{number}.db"
    with simulated(run, Torrent) as node:
        # With no hydrator, an envelope can only have come by the stream.
        with running(path, node.endpoint(), hydrators=0, stall_seconds=3600) as daemon:
            node.load(count)
            pids = daemon.processes()
            started, used = time.monotonic(), cpu_s(*pids)
            node.fire()
            daemon.wait_for("accounts_held", count)
            seconds, used = time.monotonic() - started, cpu_s(*pids) - used
        until(lambda: node.subscribers() == 0)
        bare_s, bare_used = bare_client(node, count)
    return count / seconds, count / bare_s, used / count * 1e6, bare_used / count * 1e6


def bare_client(node: Torrent, count: int) -> tuple[float, float]:
    """The seconds, and those of CPU, in which it parses each update and keeps nothing."""
    from reeflog.solana.yellowstone import geyser_pb2 as wire
    from reeflog.solana.yellowstone import stream

    requests: SimpleQueue[Any] = SimpleQueue()
    requests.put(stream.request([PROGRAM], None))
    with stream._channel(node.endpoint()["grpc"]) as channel:  # With the ingestor's options.
        subscribe = channel.stream_stream(
            stream.METHOD, wire.Request.SerializeToString, wire.Update.FromString
        )
        updates = subscribe(iter(requests.get, None))
        until(node.subscribers)
        started, used = time.monotonic(), time.process_time()
        node.fire()
        while count:
            count -= next(updates).HasField("transaction")
        requests.put(None)
        return time.monotonic() - started, time.process_time() - used
