"""Runs a case from many seeds: the first few, or new ones for REEFLOG_FUZZ_SECONDS."""

import os
import random
import signal
import time
import traceback
from collections import Counter
from itertools import count, takewhile

import pytest

SECONDS = float(os.environ.get("REEFLOG_FUZZ_SECONDS", 0))
FIRST_SEED = int(os.environ.get("REEFLOG_FUZZ_SEED", random.getrandbits(40) if SECONDS else 0))
# Of the processor, so that a busy machine is not taken for a hang. A case needs milliseconds.
HANG_SECONDS = 5


def hung(*_):
    raise TimeoutError(f"one case has used the processor for {HANG_SECONDS} s")


@pytest.fixture
def fuzz():
    """`case` takes a Random, and yields a word for how each of its inputs ended.

    Every word of `reaches` must come up, or else the inputs have stopped reaching the parser.
    """

    def run(case, cases, reaches):
        began, used = time.monotonic(), time.process_time()
        seeds = range(FIRST_SEED, FIRST_SEED + cases)
        if SECONDS:
            seeds = takewhile(lambda _: time.monotonic() < began + SECONDS, count(FIRST_SEED))
        outcomes, failures = Counter(), {}
        for seed in seeds:
            signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
            try:
                outcomes.update(case(random.Random(seed)))
            except Exception as error:
                # A long run goes on, and keeps the first failure of each line.
                error.add_note(f"To repeat it: REEFLOG_FUZZ_SEED={seed}")
                last = traceback.extract_tb(error.__traceback__)[-1]
                failures.setdefault((last.filename, last.lineno), error)
                outcomes["FAILED"] += 1
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        wall, cpu = time.monotonic() - began, time.process_time() - used
        print(f"\n{outcomes.total()} inputs in {wall:.0f} s ({cpu:.0f} s of CPU): {dict(outcomes)}")
        if failures:
            raise ExceptionGroup("the parser failed", list(failures.values()))
        assert outcomes.keys() >= set(reaches)

    previous = signal.signal(signal.SIGVTALRM, hung)
    yield run
    signal.signal(signal.SIGVTALRM, previous)
