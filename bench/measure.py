"""What a measure is, and the helpers that measures share.

A measure is a module, listed in `__main__.py`, with one generator:

    def measure(run: Run) -> Iterator[Figure]:
        ours, bare = ...  # Both in this run, on the same data.
        yield Figure("Appends", ours, "rows/s", "bare inserts", bare, [Ratio(at_least=0.5)])

It keeps its files in `run.directory`, ends the processes that it starts, and raises `Skipped` if a
tool is absent. Before it yields a figure, it checks that the work was really done.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from reeflog.simnet import Replay
from reeflog.simnet.replay import load_recorded

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = (
    "675kPX9MHTjS2zt1qfr1NYHuzeLXfQM9H24wFSUt1Mp8"  # Raydium, which the recording has most of.
)
RECORDED_FILES = ("transactions.jsonl.gz", "transactions-from-base64.jsonl.gz")
REEFLOG = (sys.executable, "-m", "reeflog")

T = TypeVar("T")


class Skipped(Exception):
    """The measure cannot be made here. The message says what is absent."""


@dataclass(frozen=True)
class Run:
    directory: Path  # Empty, and deleted afterwards.
    recorded: Path
    quick: bool

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def replay(self) -> Replay:
        """The program's recorded transactions, for ever."""
        paths = [self.recorded / name for name in RECORDED_FILES]
        if not all(path.is_file() for path in paths):
            raise Skipped(f"no recorded transactions; --recorded DIR must hold {RECORDED_FILES}")
        return Replay([each for path in paths for each in load_recorded(path)], PROGRAM, cycle=True)


@dataclass(frozen=True)
class Ratio:
    """A target for the figure over its baseline."""

    at_least: float = -inf
    at_most: float = inf

    def is_met(self, figure: "Figure") -> bool:
        return self.at_least <= self.of(figure) <= self.at_most

    def of(self, figure: "Figure") -> float:
        assert figure.baseline
        return figure.value / figure.baseline

    def describe(self, unit: str) -> str:
        return f"{self.bound}x"

    @property
    def bound(self) -> str:
        return f"≥ {self.at_least:,g}" if self.at_most == inf else f"≤ {self.at_most:,g}"


class Absolute(Ratio):
    """A target for the figure itself."""

    def of(self, figure: "Figure") -> float:
        return figure.value

    def describe(self, unit: str) -> str:
        return f"{self.bound} {unit}"


class Excess(Ratio):
    """A target for the figure less its baseline."""

    def of(self, figure: "Figure") -> float:
        assert figure.baseline is not None
        return figure.value - figure.baseline

    def describe(self, unit: str) -> str:
        return f"{self.bound} {unit} more"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    beside: str = ""
    baseline: float | None = None  # In the same unit.
    targets: Sequence[Ratio] = ()  # With none, the figure only informs.

    @property
    def is_met(self) -> bool:
        return all(target.is_met(self) for target in self.targets)


@contextmanager
def spawned(*command: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process that is sent SIGTERM, and waited for, when the block ends."""
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def until(condition: Callable[[], T], limit_s: float = 120, every_s: float = 0.01) -> T:
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} was still false after {limit_s:g} s")
        time.sleep(every_s)
    return result


def cpu_s(*pids: int) -> float:
    """The CPU time that these processes have used, in all their threads, living or not."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid: int, kind: str) -> float:
    """One line of the kernel's account, such as RssAnon."""
    after_label = Path(f"/proc/{pid}/status").read_text().partition(f"{kind}:")[2]
    return int(after_label.split()[0]) * 1024 / 1e6
