"""How many rows of the address index the audit fetches for each event, in the steady state."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bench.daemon import Daemon, running
from bench.measure import Absolute, Figure, Run
from bench.node import SLOT_S, Simulation, simulated

RATES = (50, 1000)
WARM_UP_S = 35  # Until slots are being listed for the second time.
RESCAN_ROWS = 1800 * SLOT_S / 30


def measure(run: Run) -> Iterator[Figure]:
    # These are counts, not speeds, so both rates can run at once.
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        results = []
        for rate in RATES:
            node = stack.enter_context(simulated(run))
            daemon = stack.enter_context(running(run.directory / f"{rate}.db", node.endpoint()))
            node.set_rate(rate)
            results.append(pool.submit(rows_per_event, node, daemon, run.size(60, 20)))
    for rate, result in zip(RATES, results, strict=True):
        name = f"Signature rows fetched for each event, at {rate:,} events/s"
        beside = "rescanning 1,800 slots every 30 s (computed)"
        yield Figure(name, result.result(), "rows", beside, RESCAN_ROWS, [Absolute(at_most=3)])


def rows_per_event(node: Simulation, daemon: Daemon, seconds: int) -> float:
    time.sleep(WARM_UP_S)
    rows, settled = node.rows_listed(), daemon.counts()["max_position"]
    time.sleep(seconds)
    return (node.rows_listed() - rows) / (daemon.counts()["max_position"] - settled)
