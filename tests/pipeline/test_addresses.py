"""Several addresses in one journal, each with a proof of its own."""

import pytest

from reeflog.journal import status
from reeflog.messages.commands import Unwatch, Watch
from reeflog.simnet import PROGRAM, address

OTHER = address("another program")


def test_an_added_address_is_proven_from_the_slot_at_which_it_was_added(world):
    [earlier] = world.land(1, OTHER)
    world.settle()
    world.submit(Watch([OTHER]))
    later = [*world.land(1, OTHER, notify=False), *world.land(1, OTHER)]
    added_by = later[0].slot
    world.settle()

    listed = status.address(world.db, OTHER)
    assert earlier.slot < listed.origin_slot <= added_by
    assert listed.proven_through_slot >= world.watermark
    assert [row["signature"] for row in world.rows("settled")] == [tx.signature for tx in later]
    world.assert_matches_chain()


@pytest.mark.parametrize("notify", [True, False])
def test_a_transaction_that_matches_two_addresses_is_one_event(world, notify):
    world.submit(Watch([OTHER]))
    world.turn()
    world.land(1, PROGRAM, OTHER, notify=notify)
    world.settle()

    assert [row["addresses"] for row in world.rows()] == [sorted([PROGRAM, OTHER])]


@pytest.mark.parametrize("old_dialect", [False, True])
def test_chain_order_holds_across_addresses(world, old_dialect):
    world.faults.old_dialect, world.faults.drop_rate = old_dialect, 0.4
    world.submit(Watch([OTHER]))
    world.turn()
    mentions = [(OTHER,), (PROGRAM,), (PROGRAM, OTHER), (OTHER,), (PROGRAM,)] * 3
    txs = [world.chain.submit(world.traffic.make(*each)) for each in mentions]
    world.settle()

    assert [row["signature"] for row in world.rows("settled")] == [tx.signature for tx in txs]
    read_a_block = any(task["task"] == "order" for task in world.log("task.enqueued"))
    assert read_a_block == old_dialect
    world.assert_matches_chain()


def test_a_removed_address_keeps_its_events_and_holds_nothing_back(world):
    world.submit(Watch([OTHER]))
    world.turn()
    kept = world.land(2, OTHER)
    world.chain.phantom(world.traffic.make(OTHER))
    world.turn()
    world.submit(Unwatch([OTHER]))
    world.land(2, OTHER)
    own = world.land(1)
    world.settle()

    assert [row["signature"] for row in world.rows("settled")] == [t.signature for t in kept + own]
    assert len(world.rows("reorgs")) == 1
    world.assert_matches_chain()
