"""Nothing is taken back on hearsay, and what the finalized chain denies is taken back once."""

import json

import pytest

from reeflog.journal.events import recent
from reeflog.simnet import Chain

CUSTOM = {"InstructionError": [2, {"Custom": 6001}]}


def test_err_is_kept_verbatim_as_a_string_or_an_object(world):
    for notify in (True, False):
        for err in ("AccountInUse", CUSTOM):
            world.land(err=err, notify=notify)
    world.settle()

    verbatim = ['"AccountInUse"', '{"InstructionError":[2,{"Custom":6001}]}']
    assert [row["err"] for row in world.rows("settled")] == verbatim * 2
    assert world.rows("reorgs") == []
    world.assert_matches_chain()


@pytest.mark.parametrize("readable", [True, False])
def test_a_null_err_on_the_socket_and_a_set_one_over_rpc_is_a_mismatch(world, readable):
    world.faults.max_version = None if readable else 0
    world.referee.may_lack_payloads = not readable
    tx = world.chain.submit(world.traffic.make(err=CUSTOM, version=1), notify=False)
    world.chain.phantom(tx, err=None, logs=["Program log: paid"])
    world.settle()

    false, true = world.rows()
    [retraction] = world.rows("reorgs")
    assert (false["seal"], false["err"]) == ("reverted", None)
    assert (false["logs"], false["accounts"]) == (["Program log: paid"], None)
    assert (true["seal"], json.loads(true["err"]), true["replaces"]) == ("error", CUSTOM, 1)
    assert (retraction["seq"], retraction["reason"], retraction["replaced_by"]) == (
        1,
        "mismatch",
        2,
    )
    world.assert_matches_chain()


@pytest.mark.parametrize("finality_lag", [0, 32])
def test_a_phantom_is_retracted_once(make_world, finality_lag):
    world = make_world(chain=Chain(finality_lag=finality_lag)).start()
    world.land(2)
    phantom, slot = world.traffic.make(), world.chain.slot
    world.chain.phantom(phantom, slot)
    world.settle()
    world.chain.phantom(phantom, slot)
    world.settle()

    [retraction] = world.rows("reorgs")
    assert (retraction["signature"], retraction["reason"]) == (phantom.signature, "dropped")
    assert retraction["replaced_by"] is None
    world.assert_matches_chain()


@pytest.mark.parametrize("readable", [True, False])
def test_a_transaction_that_lands_in_another_slot_is_replaced(world, readable):
    world.faults.max_version = None if readable else 0
    world.referee.may_lack_payloads = not readable
    [tx] = world.land(version=1)
    first_slot = tx.slot
    world.chain.fork(reland=1)
    world.settle()

    old, new = world.rows()
    [retraction] = world.rows("reorgs")
    assert (old["slot"], new["slot"], new["replaces"]) == (first_slot, tx.slot, 1)
    assert (retraction["seq"], retraction["reason"], retraction["replaced_by"]) == (1, "moved", 2)
    world.assert_matches_chain()


def test_an_archive_outage_retracts_nothing_and_writes_nothing_off(make_world):
    world = make_world(seal_every=1, reorg_every=5).start()
    world.land(3)
    world.settle()
    world.faults.archive_down = True
    world.land(3)
    unheard, *_ = world.land(2, notify=False)
    world.run(120)

    status = world.status()
    assert any(task["task"] == "reorg" and "seq" in task for task in world.log("task.enqueued"))
    assert (status["reverted"], status["payload_unavailable"], status["waiting"]) == (0, 0, 2)
    assert status["complete_through_slot"] == unheard.slot - 1
    world.faults.archive_down = False
    world.settle()
    world.assert_matches_chain()


@pytest.mark.parametrize("old_dialect", [False, True])
def test_a_load_balancer_that_lags_retracts_nothing_and_proves_nothing_false(
    make_world, old_dialect
):
    world = make_world(repair_every=1, seal_every=1, reorg_every=2).start()
    faults = world.faults
    faults.old_dialect, faults.drop_rate = old_dialect, 0.3
    faults.lag_slots, faults.lag_rate = 100, 0.5
    world.run(60, per_turn=1)  # The referee watches the watermark at every step.
    world.settle()

    assert any(failure["reason"] == "node_behind" for failure in world.log("task.failed"))
    assert world.rows("reorgs") == []
    world.assert_matches_chain()


@pytest.mark.parametrize("code", [-32004, -32007, -32009, None])
def test_a_block_that_the_node_has_lost_leaves_a_suspect_undecided(world, code):
    [real] = world.land()
    world.faults.hidden_blocks = {real.slot: code}
    world.faults.holes, world.faults.archive_down = [(real.slot, real.slot)], True
    world.run(60)

    assert [row["seal"] for row in world.rows()] == ["missing"]
    assert world.watermark < real.slot
    assert "undecided" in {failure["reason"] for failure in world.log("task.failed")}
    world.faults.holes, world.faults.archive_down = (), False
    world.settle()
    world.assert_matches_chain()


def test_only_a_parent_slot_proves_a_skip(world):
    [tx] = world.land()
    slot = tx.slot
    world.chain.fork(reland=0)
    world.faults.hidden_blocks = dict.fromkeys(range(slot, slot + 20), -32007)
    world.run(30)
    assert world.rows("reorgs") == []

    world.faults.hidden_blocks = {}
    world.settle()
    [retraction] = world.rows("reorgs")
    assert f"slot {slot} was skipped" in retraction["detail"]


def test_a_settled_signature_notified_with_a_wrong_slot_stands_once(world):
    [tx] = world.land()
    world.settle()
    for slot in (world.chain.slot, tx.slot + 1):
        world.chain.phantom(tx, slot)
        world.turn()
        world.kill_journal()
        world.start_journal()
    world.settle()

    assert [(row["slot"], row["seal"]) for row in world.rows()] == [(tx.slot, "finalized")]
    world.assert_matches_chain()


@pytest.mark.parametrize("restart", [False, True])
def test_beyond_the_recent_window_the_wrong_copy_is_appended_and_retracted(
    world, monkeypatch, restart
):
    monkeypatch.setattr(recent, "SETTLED_KEPT", 2)
    old, *_ = world.land(5)
    world.settle()
    world.chain.phantom(old, world.chain.slot)
    world.turn()
    if restart:
        world.kill_journal()
        world.start_journal()
    world.settle()

    [retraction] = world.rows("reorgs")
    assert (retraction["seq"], retraction["reason"], retraction["replaced_by"]) == (6, "moved", 1)
    world.assert_matches_chain()


def test_a_repeat_of_an_event_before_a_future_origin_is_one_event(make_world):
    world = make_world(since_slot=5000, repair_every=60, seal_every=1).start()
    [tx] = world.land()
    world.until(lambda: world.status()["finalized"])
    world.chain.phantom(tx)
    world.turn()

    assert len(world.rows()) == 1
    assert world.rows("settled") == []


def test_a_healthy_reorg_pass_costs_one_call(make_world):
    world = make_world(seal_every=0, reorg_every=10, reorg_lookback=10_000).start()
    world.run(20, per_turn=6)
    world.settle()
    calls, before = world.node.calls.copy(), world.db.counters()
    world.run(50)

    passes = world.db.counter("reorg_passes") - before["reorg_passes"]
    assert passes == 5
    assert world.db.counter("reorg_considered") - before["reorg_considered"] == 200 * passes
    assert (world.node.calls - calls)["getSignatureStatuses"] == passes
    assert world.node.calls["getTransaction"] == 0


def test_the_other_endpoint_is_asked_before_a_retraction(pair):
    backup = pair.nodes["backup"]
    backup.faults.archive_down = True
    backup.script("getSignatureStatuses", *[-32603] * 3)
    pair.chain.phantom(pair.traffic.make())
    pair.until(lambda: backup.calls["getSignatureStatuses"] >= 2)
    assert pair.rows("reorgs") == []
    pair.settle()
    assert len(pair.rows("reorgs")) == 1


def test_a_backlog_on_two_tight_budgets_does_not_starve_a_retraction(make_world):
    endpoints = [
        {"name": "primary", "calls_per_second": 1.93},
        {"name": "backup", "calls_per_second": 1.31},
    ]
    world = make_world(endpoints=endpoints, turn_s=0.02, slots_per_turn=0, seal_every=0)
    world.start_journal()
    world.until(lambda: world.chain.advance() or world.log("stream.connected"))
    world.land(400, notify=False)
    world.chain.finalize()
    world.until(lambda: world.status()["backfilled"] > 5)
    for _ in range(3):
        world.chain.phantom(world.traffic.make(), world.watermark)
    world.run(20)

    assert world.status()["waiting"] > 0
    assert len(world.rows("reorgs")) == 3
