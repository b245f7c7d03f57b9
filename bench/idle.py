"""What the daemon costs while slots pass and the program is quiet."""

import time
from collections.abc import Iterator

from bench.daemon import running
from bench.measure import Absolute, Figure, Run, cpu_s, until
from bench.node import simulated


def measure(run: Run) -> Iterator[Figure]:
    seconds = run.size(30, 10)
    with simulated(run) as node, running(run.directory / "idle.db", node.endpoint()) as daemon:
        pids = daemon.processes()
        proven = until(lambda: daemon.counts()["complete_through_slot"])
        before = cpu_s(*pids)
        time.sleep(seconds)
        used = cpu_s(*pids) - before
        assert daemon.counts()["complete_through_slot"] > proven, "the audit stood still"
    name = f"Idle daemon, its {len(pids)} processes together"
    yield Figure(name, 100 * used / seconds, "% of a core", targets=[Absolute(at_most=2)])
