"""The highest rate at which a stream is proven and settled for a minute, with no growing lag."""

import gc
import time
from collections.abc import Iterator, Sequence
from statistics import mean, median
from typing import NamedTuple

import click

from bench.daemon import Daemon, running
from bench.ingest import Firehose, bare_rate
from bench.measure import Figure, Ratio, Run, until
from bench.node import SLOT_S, Simulation, simulated

TARGET = 0.22
FIRST_SHARE = 0.225  # Of the baseline. It is just over the target, so one trial decides that.
STEP = 1.25
FAILURES_MAX = 6
SAMPLE_S = 0.2
LEAD_IN_S = 5  # One cadence of the audit, at a new rate.
SECOND_LISTINGS_BEGIN_S = 25
SETTLED_GROWTH_MAX_S = 0.5
RELISTED_GROWTH_MAX_S = 5  # They are made in lumps of about 20 s.
# Finality and the audit's cadence account for 12 s of the settled lag, and second listings wait 20.
SETTLED_LAG_MAX_S = 20
RELISTED_LAG_MAX_S = 60


class Lag(NamedTuple):
    """The seconds of slots between the node's tip and the end of each piece of work."""

    settled_s: float
    relisted_s: float

    @property
    def is_too_long(self) -> bool:
        return self.settled_s > SETTLED_LAG_MAX_S or self.relisted_s > RELISTED_LAG_MAX_S


class Held(NamedTuple):
    per_s: float
    lag_s: float


class Stream(Simulation):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        gc.disable()  # A pass over millions of transactions would stop the chain for seconds.

    def tip(self) -> tuple[int, int, float]:
        """The slot, how many transactions there have been, and when."""
        with self._chain.lock:
            return self._chain.slot, len(self._chain._ledger), time.monotonic()


def measure(run: Run) -> Iterator[Figure]:
    hold_s, search_s = run.size((60, 240), (15, 0))
    ends_at, count = time.monotonic() + search_s, run.size(100_000, 20_000)
    with simulated(run, Firehose) as hose:
        hose.load(count)
        bare = median(bare_rate(hose, count) for _ in range(5))
    rate = bare * run.size(FIRST_SHARE, FIRST_SHARE / 10)
    held: dict[float, Held] = {}
    failed: list[float] = []
    with (
        simulated(run, Stream) as node,
        running(run.directory / "steady.db", node.endpoint()) as daemon,
    ):
        lead_in_s = SECOND_LISTINGS_BEGIN_S
        while not held or time.monotonic() + lead_in_s + hold_s <= ends_at:
            if outcome := trial(node, daemon, rate, lead_in_s, hold_s):
                held[rate], lead_in_s = outcome, LEAD_IN_S
            else:
                failed.append(rate)
                assert held or len(failed) < FAILURES_MAX, f"not even {rate:,.0f} events/s held"
                catch_up(node, daemon)
                lead_in_s = 3 * LEAD_IN_S  # Until the new events are being settled.
            click.echo(f"({rate:,.0f} events/s {'held' if outcome else 'did not hold'})", err=True)
            rate = next_rate(list(held), failed)
        node.set_rate(0)
        _, landed, _ = node.tip()
        daemon.wait_for("max_position", landed)
    best = held[max(held)]
    name = f"A steady stream, proven and settled, held for {hold_s} s with no growing lag"
    yield Figure(name, best.per_s, "events/s", "a bare subscriber", bare, [Ratio(at_least=TARGET)])
    yield Figure(
        "From the node's tip to the settled channel meanwhile, on average", best.lag_s, "s"
    )


def next_rate(held: Sequence[float], failed: Sequence[float]) -> float:
    if held and failed:
        return (max(held) + min(failed)) / 2
    return max(held) * STEP if held else min(failed) / STEP


def trial(node: Stream, daemon: Daemon, rate: float, lead_in_s: int, hold_s: int) -> Held | None:
    """The rate is the one that the node really kept. None if reeflog fell behind."""
    node.set_rate(rate)
    if not watch(node, daemon, lead_in_s):
        return None
    _, landed_before, began = node.tip()
    recovered = by_the_audit(daemon)
    lags = watch(node, daemon, hold_s)
    _, landed, ended = node.tip()
    if not lags or is_growing(lags) or by_the_audit(daemon) > recovered:
        return None
    return Held((landed - landed_before) / (ended - began), mean(lag.settled_s for lag in lags))


def watch(node: Stream, daemon: Daemon, seconds: int) -> list[Lag] | None:
    """None as soon as a lag is too long to be made up."""
    lags, ends_at = [], time.monotonic() + seconds
    while time.monotonic() < ends_at:
        lags.append(lag_of(node, daemon))
        if lags[-1].is_too_long:
            return None
        time.sleep(SAMPLE_S)
    return lags


def is_growing(lags: Sequence[Lag]) -> bool:
    """The audit works in passes, so the last third's mean is set beside the first third's."""
    third = len(lags) // 3
    first, last = (
        Lag(*map(mean, zip(*part, strict=True))) for part in (lags[:third], lags[-third:])
    )
    return (
        last.settled_s - first.settled_s > SETTLED_GROWTH_MAX_S
        or last.relisted_s - first.relisted_s > RELISTED_GROWTH_MAX_S
    )


def lag_of(node: Stream, daemon: Daemon) -> Lag:
    slot, _, _ = node.tip()
    settled = daemon.counts()["complete_through_slot"] or slot
    listed_once = daemon.db.value("SELECT min(first_slot) FROM relistings") or settled
    return Lag((slot - settled) * SLOT_S, (slot - listed_once) * SLOT_S)


def by_the_audit(daemon: Daemon) -> int:
    """The events that the socket did not bring, because the ingestor had to drop them."""
    with daemon.db:
        return daemon.db.counter("appended") - daemon.db.counter("ws_new")


def catch_up(node: Stream, daemon: Daemon) -> None:
    node.set_rate(0)
    _, landed, _ = node.tip()
    daemon.wait_for("max_position", landed)
    until(lambda: not lag_of(node, daemon).is_too_long, every_s=SAMPLE_S)
