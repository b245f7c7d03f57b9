"""Slots are proven only by a sound listing, and old debts never hold the live edge back."""

import pytest

from reeflog.messages.commands import Watch
from reeflog.simnet import Chain, Traffic, address


def chain_with_history(blocks, per_block=1, apart=10):
    chain, traffic = Chain(finality_lag=8), Traffic(seed=99)
    for _ in range(blocks):
        for _ in range(per_block):
            chain.submit(traffic.next())
        chain.advance(apart)
    chain.finalize()
    return chain


@pytest.mark.parametrize("old_dialect", [False, True])
def test_pruned_slots_stay_owed_and_the_gap_names_the_first_block(make_world, old_dialect):
    world = make_world(chain=chain_with_history(20), since_slot=1000)
    world.faults.first_available_slot, world.faults.old_dialect = 1100, old_dialect
    world.start()
    [live] = world.land()
    world.run(90)

    status = world.status()
    [gap] = status["open_gaps"]
    assert "first available block: 1100" in gap["detail"]
    assert status["complete_through_slot"] == 999
    assert status["events"] == len(world.chain.truth(since_slot=1100)) == 11
    assert live.signature in {row["signature"] for row in world.rows()}
    assert world.rows("settled") == world.rows("reorgs") == []


def test_slots_pruned_while_only_the_socket_worked_are_a_gap_too(world):
    world.settle()
    world.node.http_down = True
    world.run(30, per_turn=1)
    world.node.http_down = False
    world.faults.first_available_slot = first_kept = world.chain.slot - 30
    world.run(60)

    [gap] = world.status()["open_gaps"]
    assert f"first available block: {first_kept}" in gap["detail"]
    assert world.rows("reorgs") == []


def test_another_endpoint_supplies_what_the_first_has_pruned(make_world):
    chain = chain_with_history(20)
    world = make_world(chain=chain, since_slot=1000, endpoints=["primary", "archive"])
    world.faults.first_available_slot = 1100
    world.start()
    world.settle()

    assert world.status()["gaps_open"] == 0
    assert world.nodes["archive"].fetched.total() == 10
    world.assert_matches_chain()


def overlook(world, notify, times):
    world.land(2)
    hidden = world.land(2, notify=notify)
    slot = hidden[0].slot
    world.faults.holes, world.faults.holes_times = [(slot, slot)], times
    world.referee.overlooked.add(slot)
    world.land(2)
    return hidden


def test_the_second_listing_finds_what_the_first_left_out(world):
    hidden = overlook(world, notify=False, times=1)
    world.settle()

    settled = world.rows("settled")
    assert [row["late"] for row in settled] == [False] * 4 + [True] * 2
    assert [row["signature"] for row in settled[4:]] == [tx.signature for tx in hidden]
    [unsound] = world.log("endpoint.unsound")
    assert (unsound["endpoint"], unsound["left_out"]) == ("primary", 2)
    world.assert_matches_chain()


def test_a_listing_that_omits_a_heard_event_is_owed_again(world):
    overlook(world, notify=True, times=1)
    world.referee.overlooked.clear()  # So nothing may be late.
    world.settle()

    assert world.log("endpoint.unsound")[0]["endpoint"] == "primary"
    world.assert_matches_chain()


@pytest.mark.parametrize("notify", [False, True])
def test_a_lasting_hole_is_filled_by_the_other_endpoint(pair, notify):
    overlook(pair, notify, times=None)
    pair.nodes["backup"].script("getSignaturesForAddress", -32603)
    pair.settle()
    pair.run(120)

    assert [unsound["endpoint"] for unsound in pair.log("endpoint.unsound")] == ["primary"]
    pair.assert_matches_chain()


def test_a_lasting_hole_in_the_only_endpoint_holds_the_watermark_without_a_storm(world):
    hidden = overlook(world, notify=True, times=None)
    world.turn_s = 1
    world.run(200)

    assert world.watermark < hidden[0].slot
    assert 2 < len(world.log("endpoint.unsound")) < 30
    assert world.rows("reorgs") == []
    world.faults.holes = ()
    world.settle()
    world.assert_matches_chain()


def test_history_is_settled_across_restarts_while_the_live_edge_stays_current(make_world):
    chain = chain_with_history(240, per_block=10, apart=20)
    endpoints = [{"name": "primary", "batch": 10, "calls_per_second": 60}]
    world = make_world(chain=chain, since_slot=1205, endpoints=endpoints, repair_every=1)
    world.faults.latency_s = 0.5
    world.start()
    for _ in range(3):
        [heard], [unheard] = world.land(), world.land(notify=False)
        world.until(lambda tx=unheard: recent_seal(world, tx) == "finalized", limit_s=12)
        assert recent_seal(world, heard) == "finalized"
        assert world.watermark < 5000, "the backlog should outlast this test's restarts"
        world.kill_journal()
        world.start_journal()
    world.settle()

    assert world.rows("settled")[0]["slot"] == 1221
    assert world.node.fetched.total() < 2400  # A restart repeats only what was in flight.
    world.assert_matches_chain()


def recent_seal(world, tx):
    query = "SELECT seal FROM events WHERE slot = ? AND signature = ?"
    return world.db.value(query, tx.slot, tx.signature)


def test_a_quiet_program_still_advances_its_proof(world):
    world.run(30)
    assert world.chain.finalized_slot - world.watermark < 30
    assert world.status()["events"] == 0


def test_quiet_addresses_are_proven_though_a_budget_spreads_a_walk_over_two_cadences(make_world):
    world = make_world(endpoints=[{"name": "primary", "calls_per_second": 3}], repair_every=1)
    world.start()
    for number in range(4):
        world.submit(Watch([address(f"quiet {number}")]))
    slot = world.chain.slot
    world.until(lambda: world.watermark > slot, limit_s=60)


def test_fifty_events_a_second_fit_the_public_endpoints_budget(make_world, record_property):
    chain = Chain(finality_lag=32)
    public = {"name": "public", "rpc": "https://api.mainnet-beta.solana.com"}  # Never dialled.
    world = make_world(chain=chain, endpoints=[public], turn_s=0.2, slots_per_turn=1)
    world.faults.calls_per_10s = 10
    world.start()
    behind = []
    for _ in range(36):
        world.run(5, per_turn=10)
        behind.append(chain.finalized_slot - world.watermark)

    record_property("calls", dict(world.node.calls))
    assert world.status()["events"] == 9000
    assert max(behind[2:]) <= 2 * 25  # Two cadences of the audit.
    assert world.node.limited.total() == 0
    world.settle()
    world.assert_matches_chain()
