"""What the daemon asks of a node, and in what order, when calls are scarce or refused."""

import json
from collections import Counter

import pytest

from reeflog.base.http import Reply
from reeflog.messages.commands import Watch
from reeflog.simnet import PROGRAM, Bank, Chain, Traffic, address


def test_live_envelopes_go_before_old_history(make_world):
    chain, traffic = Chain(finality_lag=8), Traffic(7)
    since_slot = chain.slot + 1
    for _ in range(30):
        for _ in range(30):
            chain.submit(traffic.next())
        chain.advance()
    endpoint = {"name": "primary", "calls_per_second": 8}
    world = make_world(
        chain=chain, since_slot=since_slot, endpoints=[endpoint], accounts=True, turn_s=0.125
    ).start()
    world.slots_per_turn = 1
    for _ in range(20):
        world.land(3)
        world.run(0.875)
    status = world.status()
    assert status["accounts_missing"] <= 6
    assert status["backfilled"] > 20
    assert status["waiting"] > 500


@pytest.mark.parametrize("null_for_slots", [0, 2, 6])
def test_a_fresh_transaction_is_asked_for_about_once(make_world, null_for_slots):
    world = make_world(accounts=True, turn_s=0.2, slots_per_turn=1).start()
    world.faults.null_for_slots = null_for_slots
    world.run(40, per_turn=1)
    assert world.status()["accounts_missing"] <= null_for_slots + 3
    world.run(3)
    assert world.status()["accounts_held"] == 200
    assert world.node.calls["getTransaction"] <= 200 * 1.25


def test_a_clock_that_is_set_back_delays_no_envelope(make_world):
    world = make_world(accounts=True).start()
    world.faults.null_for_slots, world.clock.fast_by_s = 4, 7200
    world.run(3, per_turn=1)
    world.clock.fast_by_s = 0
    world.until(lambda: world.status()["accounts_held"] == 6, limit_s=10)


def test_calls_for_accounts_shrink_to_the_number_that_the_provider_names(make_world):
    world = make_world(owners=True).start()
    world.faults.accounts_max = 5
    world.land(4, PROGRAM, *(address(str(number)) for number in range(12)))
    world.until(lambda: world.status()["owners_held"] == 4, limit_s=20)
    [failed] = world.log("task.failed")
    assert "limited to 5 keys" in failed["detail"]


def test_calls_for_statuses_shrink_when_it_names_none(make_world):
    world = make_world(repair_every=0, seal_every=2, reorg_every=4).start()
    post, sizes = world.node.post, []

    def narrow(body):
        call = json.loads(body)
        if call["method"] == "getSignatureStatuses":
            sizes.append(len(call["params"][0]))
            if sizes[-1] > 10:
                return Reply(413, b"", 0)
        return post(body)

    world.node.post = narrow
    world.land(60)
    world.until(lambda: world.status()["unsealed"] == 0, limit_s=30)
    world.until(lambda: world.db.counter("reorg_considered") >= 60, limit_s=30)
    assert [size for size in sizes if size > 10] == [60, 20]


def test_status_counts_calls_by_method_across_restarts(pair):
    pair.run(10, per_turn=1)
    pair.stop_journal()
    pair.start().run(10)
    pair.engine.stop(10)
    pair.until(lambda: pair.engine.finished)
    pair.run(3)
    status = pair.status()
    by_endpoint = {each["name"]: each["calls_by_method"] for each in status["endpoints"]}
    assert by_endpoint == {name: node.calls for name, node in pair.nodes.items()}
    assert status["calls"] == sum((node.calls for node in pair.nodes.values()), Counter())


@pytest.mark.parametrize(("settled", "need"), [(False, "with_accounts"), (True, "transfers")])
def test_what_a_target_needs_is_fetched_and_nothing_behind_it(make_world, tmp_path, settled, need):
    config = tmp_path / "hooks.json"
    target = {"id": "a", "url": "http://127.0.0.1:1", "secret": "s", "settled": settled}
    config.write_text(json.dumps({"targets": [target]}))
    world = make_world(webhook_config=str(config)).start()
    world.land(3)
    world.settle()
    assert world.node.calls["getTransaction"] == 0

    needy = {**target, "id": "b", need: True, "start": "latest"}
    config.write_text(json.dumps({"targets": [target, needy]}))
    for planner in world.engine.scheduler.planners:
        planner.reload()
    world.turn()
    world.land(4)
    world.settle()
    world.run(2)
    assert [row["account_state"] for row in world.rows()] == [None] * 3 + ["held"] * 4


def test_a_wallets_events_get_their_envelopes_and_a_programs_do_not(world):
    bank, ann = Bank(world.chain), address("ann")
    world.submit(Watch([ann], wallet=True))
    usd = bank.create_mint("usd")
    world.run(3)
    world.land(3)
    for _ in range(2):  # The second names only the token account.
        world.chain.submit(bank.mint_to(ann, 5, usd))
        world.settle()
        world.run(2)
    states = Counter((ann in row["addresses"], row["account_state"]) for row in world.rows())
    assert states == {(True, "held"): 2, (False, None): 3}
