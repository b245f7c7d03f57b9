"""Fetching envelopes from a node that takes 50 ms to answer."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import requests

from bench.daemon import running
from bench.measure import Figure, Ratio, Run, cpu_s
from bench.node import Simulation, simulated
from reeflog.base.settings import Options
from reeflog.solana.rpc import TRANSACTION_VERSION_MAX

LATENCY_S = 0.05
FEWER_CALLS = 4


class Pace(NamedTuple):
    per_s: float
    cpu_share: float  # Of all cores, by the daemon and the node together.

    @property
    def cpu(self) -> str:
        return f"CPUs {self.cpu_share:.0%} busy"


def measure(run: Run) -> Iterator[Figure]:
    def pace_of(hydrators: int, calls: int) -> Pace:
        count = round(run.size(8, 2) * hydrators * calls / LATENCY_S)
        with simulated(run) as node:
            node.set_latency(LATENCY_S)
            return pace(
                run, node, node.endpoint(), count, hydrators=hydrators, hydrator_calls=calls
            )

    for calls in (Options().hydrator_calls, FEWER_CALLS):
        one, four = pace_of(1, calls), pace_of(4, calls)
        if calls != FEWER_CALLS:
            name, beside = "One hydrator, 50 ms RPC", "a sequential poller"
            yield Figure(name, one.per_s, "tx/s", beside, poll_rate(run), [Ratio(at_least=10)])
        name = f"Four hydrators with {calls} calls in flight each ({four.cpu})"
        beside = f"one ({one.cpu})"
        yield Figure(name, four.per_s, "tx/s", beside, one.per_s, [Ratio(at_least=3)])


def pace(
    run: Run, node: Simulation, endpoint: Mapping[str, str], count: int, **options: Any
) -> Pace:
    """Land transactions all at once, and time the envelopes from the first tenth to the last."""
    path = Path(tempfile.mkdtemp(dir=run.directory)) / "envelopes.db"
    with running(path, endpoint, accounts=True, **options) as daemon:
        pids = (*daemon.processes(), node.pid())
        node.land(count)
        head_start = daemon.wait_for("accounts_held", count // 10)
        started, used = time.monotonic(), cpu_s(*pids)
        daemon.wait_for("accounts_held", count)
        seconds = time.monotonic() - started
        return Pace(
            (count - head_start) / seconds, (cpu_s(*pids) - used) / seconds / os.cpu_count()
        )


def poll_rate(run: Run) -> float:
    with simulated(run) as node, requests.Session() as session:
        node.set_latency(LATENCY_S)
        url, signatures = node.endpoint()["rpc"], node.land(run.size(60, 20))
        started = time.monotonic()
        for signature in signatures:
            get_transaction(session, url, signature)
        return len(signatures) / (time.monotonic() - started)


def get_transaction(session: requests.Session, url: str, signature: str) -> bytes:
    config = {
        "commitment": "confirmed",
        "encoding": "json",
        "maxSupportedTransactionVersion": TRANSACTION_VERSION_MAX,
    }
    call = {"jsonrpc": "2.0", "id": 1, "method": "getTransaction", "params": [signature, config]}
    reply = session.post(url, json=call, timeout=10)
    assert reply.json()["result"]["transaction"]["signatures"][0] == signature
    return reply.content
