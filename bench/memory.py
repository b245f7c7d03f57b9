"""Each process's memory, as events pile up behind a webhook receiver that is dead."""

import json
import socket
from collections.abc import Iterator

from bench.daemon import Daemon, running
from bench.measure import Absolute, Figure, Ratio, Run, memory_mb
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
            # The kernel may drop a quiet process's code pages, which would pass for a saving.
            code = {pid: memory_mb(pid, "RssFile") for pid in roles}
            resident, peaks = [], []
            for backlog in (small, large):
                grow_to(backlog, node, daemon)
                resident.append(
                    {roles[pid]: code[pid] + memory_mb(pid, "RssAnon") for pid in roles}
                )
                peaks.append(max(memory_mb(pid, "VmHWM") for pid in roles))
            assert daemon.logged("task.failed task=push"), "the receiver was never tried"
    beside, limit = f"the same at {small:,}", Absolute(at_most=150)
    for role, size in resident[1].items():
        name = f"Memory of the {role}, {large:,} events undelivered"
        yield Figure(name, size, "MB", beside, resident[0][role], [Ratio(at_most=1.25), limit])
    yield Figure(
        "The highest peak of any process on the way", peaks[1], "MB", beside, peaks[0], [limit]
    )


def grow_to(backlog: int, node: Simulation, daemon: Daemon) -> None:
    while (held := daemon.counts()["events"]) < backlog:
        node.land(BURST_EVENTS)
        daemon.wait_for("events", held + BURST_EVENTS)
    daemon.wait_for("max_position", backlog)
