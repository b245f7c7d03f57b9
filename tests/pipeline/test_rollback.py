"""A cluster restart from an earlier slot undoes finalized blocks, and uses their slots again."""

import pytest


def roll_back(world, to_slot):
    world.referee.rolled_back = True
    return {tx.signature for tx in world.chain.roll_back(to_slot)}


def assert_undone_once_each(world, undone):
    retractions = world.rows("reorgs")
    assert sorted(row["signature"] for row in retractions) == sorted(undone)
    assert {row["reason"] for row in retractions} == {"rollback"}
    world.assert_matches_chain()


@pytest.mark.parametrize("restart", [False, True])
def test_a_rollback_deeper_than_the_reorg_limit_is_followed_to_its_bottom(make_world, restart):
    world = make_world(reorg_limit=5, reorg_lookback=40, reorg_every=10).start()
    world.run(5, per_turn=2)
    bottom = world.chain.slot
    world.run(15, per_turn=2)
    world.settle()
    if restart:
        world.kill_journal()
    undone = roll_back(world, bottom)
    world.faults.drop_rate = 0.5
    world.run(10, per_turn=1)
    if restart:
        world.start_journal()
    world.until(lambda: world.log("event.retracted"))
    world.settle()

    assert len(undone) == 60
    assert min(voided["from_slot"] for voided in world.log("proof.voided")) <= bottom + 1
    assert_undone_once_each(world, undone)


def test_an_event_of_the_new_chain_does_not_pass_for_the_bottom(make_world):
    world = make_world(reorg_limit=1, reorg_lookback=1000, reorg_every=30, seal_every=1).start()
    [deep] = world.land()
    world.run(5)
    [shallow] = world.land()
    world.run(30)
    world.kill_journal()
    tip = world.chain.slot
    undone = roll_back(world, deep.slot - 1)
    world.run(2)
    [between] = world.land()
    world.until(lambda: world.chain.slot > tip)
    world.start_journal()
    world.faults.hidden_blocks = dict.fromkeys(range(between.slot + 1, tip), None)
    world.run(10)
    world.faults.hidden_blocks = {}
    world.until(lambda: world.log("event.retracted"))
    world.settle()

    assert undone == {deep.signature, shallow.signature}
    assert_undone_once_each(world, undone)


def test_the_watermark_stays_down_until_the_bottom_is_found(make_world):
    world = make_world(reorg_limit=1, reorg_every=5, repair_every=1).start()
    [first] = world.land()
    [second] = world.land()
    slot = first.slot
    world.settle()
    undone = roll_back(world, slot - 1)
    world.faults.hidden_blocks = {slot: -32009}
    world.chain.finalize()
    world.run(20)

    assert [row["signature"] for row in world.rows("reorgs")] == [second.signature]
    assert world.watermark <= slot
    world.faults.hidden_blocks = {}
    world.settle()
    assert_undone_once_each(world, undone)


def test_an_undone_transaction_that_lands_again_is_one_new_event(world):
    [tx] = world.land()
    world.settle()
    undone = roll_back(world, tx.slot - 1)
    world.run(2)
    world.chain.submit(tx)
    world.until(lambda: world.log("event.retracted"))
    world.settle()

    assert [row["replaces"] for row in world.rows("settled")] == [1]
    assert_undone_once_each(world, undone)


def test_a_rollback_of_quiet_slots_loses_nothing_that_lands_in_them(world):
    world.land()
    world.run(60)
    roll_back(world, world.chain.slot - 150)
    [unheard] = world.land(notify=False)
    assert unheard.slot < world.watermark
    world.run(90)
    world.settle()

    assert [row["late"] for row in world.rows("settled")] == [False, False]
    assert world.log("proof.voided")[0]["from_slot"] <= unheard.slot
    world.assert_matches_chain()
