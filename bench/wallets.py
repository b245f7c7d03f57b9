"""Importing a million wallets into a running journal, and what commands cost once it has them."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bench.blocks import made_up
from bench.daemon import Daemon, running
from bench.measure import REEFLOG, Absolute, Figure, Ratio, Run, memory_mb, spawned
from bench.node import Simulation, simulated

EVENT_EVERY_S = 0.1
TRIES = 5


def measure(run: Run) -> Iterator[Figure]:
    few, many = run.size((1000, 1_000_000), (100, 20_000))
    wallets, extra = made_up(few + many), made_up(2 * TRIES, seed=1)
    with (
        simulated(run) as node,
        running(run.directory / "wallets.db", node.endpoint(), audit="blocks") as daemon,
    ):
        import_wallets(node, daemon, wallets[:few])
        small = command_times(daemon, extra[:TRIES])
        seconds, worst_s, peak_mb = import_wallets(node, daemon, wallets[few:])
        daemon.wait_for("complete_through_slot", daemon.counts()["finalized_slot"] + 1)
        large = command_times(daemon, extra[TRIES:])
        assert daemon.counts()["watched_wallets"] == len(wallets) + len(extra)
        peak_mb = max(peak_mb, *(memory_mb(pid, "VmHWM") for pid in daemon.processes()))
    name = f"Importing {many:,} wallets while running"
    yield Figure(name, seconds, "s", targets=[Absolute(at_most=60)])
    yield Figure("The latest live event meanwhile", worst_s, "s", targets=[Absolute(at_most=1)])
    name = "Peak memory of any process, the import's included"
    yield Figure(name, peak_mb, "MB", targets=[Absolute(at_most=300)])
    for command, ms in large.items():
        name = f"`{command}` with {many:,} wallets"
        yield Figure(name, ms, "ms", f"with {few:,}", small[command], [Ratio(at_most=1.5)])


def import_wallets(
    node: Simulation, daemon: Daemon, wallets: list[str]
) -> tuple[float, float, float]:
    """Its seconds, the longest that an event took to reach the disk, and the command's peak MB."""
    path = Path(daemon.db.path).with_suffix(".csv")
    path.write_text("".join(f"{each},customer-{number}\n" for number, each in enumerate(wallets)))
    command = (*REEFLOG, "address", "add", "--wallet", "--file", path, "--db", daemon.db.path)
    began, worst_s, peak_mb = time.monotonic(), 0.0, 0.0
    with spawned(*command, stdout=subprocess.PIPE) as importer:
        while importer.poll() is None:
            with suppress(IndexError):  # It has just ended.
                peak_mb = memory_mb(importer.pid, "VmHWM")
            events, landed_at = daemon.counts()["events"], time.monotonic()
            node.land(1)
            daemon.wait_for("events", events + 1)
            worst_s = max(worst_s, time.monotonic() - landed_at)
            time.sleep(EVENT_EVERY_S)
        assert importer.stdout and json.load(importer.stdout)["added"] == len(wallets)
    return time.monotonic() - began, worst_s, peak_mb


def command_times(daemon: Daemon, wallets: list[str]) -> dict[str, float]:
    def ms(*words: str) -> float:
        began = time.monotonic()
        subprocess.run([*REEFLOG, *words, "--db", daemon.db.path], check=True, capture_output=True)
        return (time.monotonic() - began) * 1000

    return {
        "address add": statistics.median(ms("address", "add", "--wallet", w) for w in wallets),
        "status": statistics.median(ms("status") for _ in wallets),
    }
