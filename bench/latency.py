"""From a notification to its line from `tail --follow`, at 1,000 events a second."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import quantiles
from threading import Thread

import msgspec

from bench import subscriber
from bench.daemon import running
from bench.measure import REEFLOG, Excess, Figure, Ratio, Run, spawned
from bench.node import SLOT_S, Simulation, simulated

RATE = 1000
SHAPES = (  # Each with how many come at once, and its target for p99.
    ("a block of 200 at once", round(RATE * SLOT_S), Ratio(at_most=2.5)),
    ("one each millisecond", 1, Excess(at_most=8)),
)

Times = dict[str, float]  # By signature. The monotonic clock is the same for every process.


class Metronome(Simulation):
    def play(self, count: int, at_once: int) -> None:
        """Start notifying at the rate, so many at a time."""
        self._sent: Times = {}
        # Otherwise the node's own listings would hold its socket up for 5 ms.
        sys.setswitchinterval(0.0005)
        Thread(target=self._play, args=[count, at_once], daemon=True).start()

    def sent(self) -> Times:
        return self._sent

    def _play(self, count: int, at_once: int) -> None:
        chain, started = self._chain, time.monotonic()
        for done in range(0, count, at_once):
            txs = [self._next() for _ in range(at_once)]
            time.sleep(max(started + done / RATE - time.monotonic(), 0))
            with chain.lock:
                for tx in txs:
                    chain.submit(tx, notify=False)
                self._sent |= dict.fromkeys((tx.signature for tx in txs), time.monotonic())
                chain._announce(chain.slot + 1, txs)  # Ahead of the ticker, which lands them.


def measure(run: Run) -> Iterator[Figure]:
    # The audit begins after 7 s and second listings after 27 s. Both take the journal's time.
    count, warm_up = RATE * run.size(30, 8), RATE * run.size(25, 7)
    for shape, at_once, target in SHAPES:
        with simulated(run, Metronome) as node:
            bare = bare_delays(node, count // 2, at_once)
        with simulated(run, Metronome) as node:
            ours = tail_delays(run, node, warm_up + count, at_once)[warm_up:]
        for percentile, targets in ((50, []), (99, [target])):
            value, baseline = (quantiles(each, n=100)[percentile - 1] for each in (ours, bare))
            name = f"Notification to `tail --follow`, {shape}, p{percentile}"
            yield Figure(name, value, "ms", "a bare subscriber", baseline, targets)


def bare_delays(node: Metronome, count: int, at_once: int) -> list[float]:
    heard: Times = {}
    subscriber.listen(
        node.endpoint()["ws"],
        count,
        lambda: node.play(count, at_once),
        lambda value: heard.setdefault(value.signature, time.monotonic()),
    )
    return delays_ms(node.sent(), heard)


def tail_delays(run: Run, node: Metronome, count: int, at_once: int) -> list[float]:
    path = run.directory / f"{at_once}.db"
    command = (*REEFLOG, "tail", "--db", path, "--follow", "--limit", count)
    with (
        running(path, node.endpoint()),
        spawned(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tail,
    ):
        node.play(count, at_once)
        reads = iter(lambda: os.read(tail.stdout.fileno(), 2**16), b"")
        chunks = [(chunk, time.monotonic()) for chunk in reads]
    heard: Times = {}
    partial = b""
    for chunk, read_at in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        heard |= {msgspec.json.decode(line)["signature"]: read_at for line in lines}
    return delays_ms(node.sent(), heard)


def delays_ms(sent: Times, heard: Times) -> list[float]:
    return [1000 * (heard[signature] - sent_at) for signature, sent_at in sent.items()]
