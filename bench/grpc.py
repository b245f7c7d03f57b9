"""Transactions to durable envelopes over gRPC, beside a socket with hydrators."""

import importlib.util
from collections.abc import Iterator

from bench.hydrators import pace
from bench.measure import Figure, Ratio, Run, Skipped
from bench.node import simulated

# Hydrators, and the node's latency in ms: the default daemon, then two ways to fill both cores.
BASELINES = ((1, 50), (4, 50), (2, 0))


def measure(run: Run) -> Iterator[Figure]:
    if not importlib.util.find_spec("grpc"):
        raise Skipped("it needs the grpc extra")
    count = run.size(15_000, 3000)
    with simulated(run) as node:
        streamed = pace(run, node, node.grpc_endpoint(), count, hydrators=0)
    for hydrators, latency_ms in BASELINES:
        with simulated(run) as node:
            node.set_latency(latency_ms / 1000)
            fetched = pace(run, node, node.endpoint(), count * hydrators // 4, hydrators=hydrators)
        name = f"gRPC to durable envelope ({streamed.cpu})"
        beside = f"hydrators = {hydrators}, {latency_ms} ms RPC ({fetched.cpu})"
        yield Figure(name, streamed.per_s, "tx/s", beside, fetched.per_s, [Ratio(at_least=3)])
