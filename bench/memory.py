"""Each process's peak memory, as events pile up behind a webhook receiver that is dead."""

import json
import socket
from collections.abc import Iterator

from bench.daemon import Daemon, running
from bench.measure import Absolute, Figure, Ratio, Run, peak_memory_mb
from bench.node import Simulation, simulated

BURST_EVENTS = 10_000


def measure(run: Run) -> Iterator[Figure]:
    small, large = run.size((100_000, 1_000_000), (10_000, 100_000))
    config = run.directory / "webhooks.json"
    with socket.socket() as dead, simulated(run) as node:
        dead.bind(("127.0.0.1", 0))  # It never listens, so every connection is refused.
        url = f"http://127.0.0.1:{dead.getsockname()[1]}/"
        config.write_text(json.dumps({"targets": [{"id": "dead", "url": url, "secret": "bench"}]}))
        path = run.directory / "memory.db"
        with running(path, node.endpoint(), webhook_config=str(config)) as daemon:
            roles = daemon.processes()
            peaks = []
            for backlog in (small, large):
                grow_to(backlog, node, daemon)
                peaks.append({role: peak_memory_mb(pid) for pid, role in roles.items()})
            assert daemon.logged("task.failed task=push"), "the receiver was never tried"
    targets = [Ratio(at_most=1.25), Absolute(at_most=150)]
    for role, peak in peaks[1].items():
        name = f"Peak memory of the {role}, {large:,} events undelivered"
        yield Figure(name, peak, "MB", f"the same at {small:,}", peaks[0][role], targets)


def grow_to(backlog: int, node: Simulation, daemon: Daemon) -> None:
    while (held := daemon.counts()["events"]) < backlog:
        node.land(BURST_EVENTS)
        daemon.wait_for("events", held + BURST_EVENTS)
    daemon.wait_for("max_position", backlog)
