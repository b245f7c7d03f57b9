import random
from itertools import pairwise

import pytest

from reeflog.simnet import Chain, Node, Traffic
from tests.simnet.support import land, result


def header(node, slot):
    return result(node, "getBlock", slot, {"transactionDetails": "signatures"})


def headers(node, first_slot):
    return {slot: header(node, slot) for slot in result(node, "getBlocks", first_slot)}


@pytest.mark.parametrize("seed", range(5))
def test_finalized_headers_link_count_and_last_through_forks_and_roll_backs(seed):
    luck, traffic = random.Random(seed), Traffic()
    chain = Chain(seed, finality_lag=4, first_slot=8150, skip_rate=0.4)
    node, seen = Node(chain), {}
    for _ in range(25):
        land(chain, traffic, blocks=luck.randrange(4))
        chain.advance(luck.randrange(6))
        if luck.random() < 0.3:
            chain.fork()
        elif luck.random() < 0.15:
            chain.roll_back(chain.slot - luck.randrange(9))
            seen = {slot: each for slot, each in seen.items() if slot <= chain.slot}
        now = headers(node, 8130)
        assert now.items() >= seen.items()
        seen = now
    assert len(seen) > 20
    for (slot, parent), (_, child) in pairwise(seen.items()):
        assert child["parentSlot"] == slot
        assert child["previousBlockhash"] == parent["blockhash"] == chain.blockhash(slot)
        assert child["blockHeight"] == parent["blockHeight"] + 1


def test_heights_count_the_blocks_of_a_long_jump_on_an_old_chain():
    chain = Chain(first_slot=20_000_000)
    node = Node(chain)
    chain.advance(20_000)
    slots = result(node, "getBlocks", 20_000_000)
    first, last = header(node, slots[0]), header(node, slots[-1])
    assert last["blockHeight"] - first["blockHeight"] == len(slots) - 1 < 19_500


def test_a_slot_used_again_after_a_roll_back_has_another_block():
    chain = Chain(skip_rate=0, finality_lag=0)
    node = Node(chain)
    chain.advance(4)
    kept, undone = header(node, 1002), header(node, 1003)
    chain.roll_back(1002)
    chain.advance(4)
    assert header(node, 1002) == kept
    assert header(node, 1003)["blockhash"] != undone["blockhash"]
    assert chain.find(undone["signatures"][0]) is None


@pytest.mark.parametrize("other", [{"seed": 1}, {"genesis_hash": "1" * 32}])
def test_another_cluster_shares_no_block(other):
    ours, theirs = (header(Node(Chain(skip_rate=0, **each)), 900) for each in ({}, other))
    assert ours["blockhash"] != theirs["blockhash"]
    assert ours["signatures"] != theirs["signatures"]


def test_empty_blocks_hold_only_what_was_submitted(traffic):
    chain = Chain(skip_rate=0, empty_blocks=True)
    [tx] = land(chain, traffic)
    chain.finalize()
    assert header(Node(chain), tx.slot)["signatures"] == [tx.signature]
    assert header(Node(chain), tx.slot + 1)["signatures"] == []
    assert tx.index == 0
