"""The search for a date's slot, over chains that are not tidy."""

import random
from bisect import bisect_left
from collections import Counter

import pytest

from reeflog.base.settings import Endpoint
from reeflog.messages.history import FindDate
from reeflog.pipeline.history.work import STEPS_MAX, find_date
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import BlockHeader
from reeflog.solana.rpc import Rpc

START = 1_700_000_000


class Ledger(Rpc):
    """Blocks by slot: a time, None for no time, or "hidden" for a listed slot with no block."""

    def __init__(self, blocks, first_kept=0, claims=None):
        super().__init__(Endpoint(rpc="http://127.0.0.1:1"), post=None)
        self.blocks, self.slots = blocks, sorted(blocks)
        self.first_kept = first_kept
        self.claims = first_kept if claims is None else claims
        self.asked = Counter()

    def first_available_slot(self):
        return self.claims

    def finalized_blocks(self, first, last):
        self.asked["getBlocks"] += 1
        return self.slots[bisect_left(self.slots, first) : bisect_left(self.slots, last + 1)]

    def block(self, slot, *_):
        if slot < self.first_kept:
            raise self.error("getBlock", Reason.HISTORY_MISSING, "cleaned up")
        if (time := self.blocks[slot]) == "hidden":
            return None
        return BlockHeader(blockhash="", previous_blockhash="", parent_slot=0, block_time=time)

    def search(self, time):
        task = FindDate(time, self.slots[-1])
        while (outcome := find_date(task, self)).rest:
            task = outcome.rest
        return outcome.result


def untidy_times(luck):
    """Slots are skipped, alone and in long runs, their length changes, and the chain halts."""
    times, slot, time, slot_s = {}, 0, START, 0.4
    for _ in range(3000):
        times[slot] = int(time)
        step = luck.choices([1, 2, 5, 3000], [900, 70, 28, 2])[0]
        slot_s = luck.choice([0.2, 0.4, 1.1]) if luck.random() < 0.01 else slot_s
        slot, time = slot + step, time + step * slot_s + (20_000 if luck.random() < 0.001 else 0)
    return times


@pytest.mark.parametrize("seed", range(10))
def test_it_finds_the_nearest_blocks_with_times_on_either_side(seed):
    luck = random.Random(seed)
    times = untidy_times(luck)
    blocks = {s: luck.choices([t, None, "hidden"], [8, 1, 1])[0] for s, t in times.items()}
    timed = {slot: time for slot, time in blocks.items() if isinstance(time, int)}
    for time in luck.sample(sorted(timed.values()), 10):
        time += luck.choice([0, 1])
        ledger = Ledger(blocks)
        found = ledger.search(time)

        assert found.first_slot == max((s + 1 for s, t in timed.items() if t < time), default=0)
        later = min((s for s, t in timed.items() if t >= time), default=None)
        assert (found.later and found.later.slot) == later
        assert ledger.asked["getBlocks"] <= STEPS_MAX / 2


def test_times_beyond_either_end_of_the_chain():
    ledger = Ledger({slot: START + slot for slot in range(100)})
    before, after = ledger.search(START), ledger.search(START + 100)
    assert (before.first_slot, before.lack) == (0, None)
    assert (after.first_slot, after.later) == (100, None)


@pytest.mark.parametrize("claims", [40, 10])
def test_a_time_that_is_pruned_is_not_guessed_at_even_if_that_happens_meanwhile(claims):
    ledger = Ledger({slot: START + slot for slot in range(100)}, first_kept=40, claims=claims)
    assert "it starts at slot 40" in ledger.search(START + 20).lack
    assert "it starts at slot 40" in ledger.search(START + 40).lack
    assert (ledger.search(START + 41).first_slot, ledger.search(START + 41).lack) == (41, None)


def test_a_long_run_with_no_times_is_taken_in_whole_at_a_bounded_cost():
    ledger = Ledger({s: None if 100 <= s < 90_000 else START + s for s in range(100_000)})
    found = ledger.search(START + 50_000)
    assert found.first_slot <= 100
    assert found.later.slot >= 90_000
    assert ledger.asked["getBlocks"] <= STEPS_MAX


def test_a_node_that_gives_no_times_is_an_error():
    with pytest.raises(RpcError, match="no times"):
        Ledger(dict.fromkeys(range(50))).search(START)
