"""Providers that cap a call, lack months of blocks, lag, or turn a command away."""

import json

import pytest

from reeflog.journal.proof import suspects
from reeflog.pipeline.audit import report, survey
from reeflog.simnet import PROGRAM, Chain, Faults, Traffic
from reeflog.simnet.node import Response
from tests.ops.test_causes import causes
from tests.pipeline.test_commands import begin, hear


def cap_get_blocks(node, most, status=200):
    handle = node.handle

    def capped(body):
        call = json.loads(body)
        if isinstance(call, dict) and call["method"] == "getBlocks":
            first, last, _ = call["params"]
            if last + 1 - first > most:
                error = {"code": -32615, "message": f"getBlocks is limited to a {most:,} range"}
                return Response(status, json.dumps({"id": 0, "error": error}).encode())
        return handle(body)

    node.handle = capped


@pytest.mark.parametrize(("most", "status"), [(100, 413), (1000, 200)])
def test_a_provider_that_caps_get_blocks_proves_a_backlog_and_a_fork(make_world, most, status):
    chain = Chain(finality_lag=8)
    chain.submit(Traffic(seed=99).next())
    chain.advance(12_000)
    world = make_world(chain=chain, since_slot=1000)
    cap_get_blocks(world.node, most, status)
    world.start().land()
    world.chain.fork(reland=0)
    world.settle()

    assert len(world.rows("reorgs")) == len(world.rows("settled")) == 1
    assert sum(each["task"] in ("probe", "survey") for each in world.log("task.failed")) <= 2
    world.assert_matches_chain()


def test_a_provider_that_lists_five_blocks_at_a_time_proves_the_live_edge(make_world):
    world = make_world()
    cap_get_blocks(world.node, 5)
    world.start().run(10, per_turn=1)
    world.settle()
    world.assert_matches_chain()


def test_verify_works_on_a_provider_that_caps_get_blocks(stack):
    begin(stack)
    stack.land(2)
    stack.chain.advance(3000)
    cap_get_blocks(stack.node, 100)
    ran = stack.run("verify", "--rpc", stack.rpc)
    assert (ran.code, ran.json["missing_count"]) == (0, 2)


def test_a_hole_of_weeks_is_not_surveyed_over_and_over(make_world, monkeypatch):
    monkeypatch.setattr(survey, "SPAN_SLOTS", 100)
    world = make_world(chain=Chain(finality_lag=8, first_slot=4000), since_slot=1000)
    world.faults.lost_slots = [range(3900)]
    world.start().run(30)
    before = world.node.calls["getBlocks"]
    world.run(150)
    assert "has a hole" in world.status()["open_gaps"][0]["detail"]
    assert world.node.calls["getBlocks"] - before <= 2 * 30  # Half of them are the probes'.


@pytest.mark.parametrize("command", ["verify", "repair", "seal", "reorg check"])
@pytest.mark.parametrize("trouble", ["the first lags", "the second says to wait"])
def test_one_sound_endpoint_is_enough_for_a_command(stack, command, trouble):
    begin(stack)
    stack.chain.advance(100)
    hear(stack, stack.land(3))
    stack.chain.finalize()
    begin(stack)
    second = Faults()
    if trouble == "the first lags":
        stack.faults.lag_slots = 60
    else:
        second.calls_per_10s, second.retry_after = 0, 60
    stack.endpoints.append({"name": "backup", "rpc": stack.add_node(second).rpc_url})

    ran = stack.run(*command.split(), "--settings", stack.settings())
    assert ran.code == 0, ran


def test_pages_bound_what_verify_spends_on_a_window_of_years(make_stack, monkeypatch):
    monkeypatch.setattr(survey, "SPAN_SLOTS", 100)
    monkeypatch.setattr(report, "FIRST_STAGE_SLOTS", 500)
    stack = make_stack(first_slot=5000)
    begin(stack)
    stack.land(1001)
    stack.chain.finalize()

    ran = stack.run("verify", "--rpc", stack.rpc, "--since-slot", 1, "--pages", 1)
    assert (ran.code, ran.json["truncated"]) == (3, True)
    assert stack.node.calls.total() < 50


def test_a_provider_that_refuses_old_blocks_in_its_own_words_is_still_used(world):
    world.settle()
    world.kill_journal()
    world.chain.advance(300)
    kept = world.faults.first_available_slot = world.chain.slot - 100
    handle = world.node.handle

    def recent_only(body):
        call = json.loads(body)
        if isinstance(call, dict) and call["method"] == "getBlock" and call["params"][0] < kept:
            return Response(403, b"Your plan has no archive")
        return handle(body)

    world.node.handle = recent_only
    world.start_journal()
    [tx] = world.land()
    world.until(lambda: [row["signature"] for row in world.rows()] == [tx.signature], limit_s=30)
    said = world.until(lambda: causes(world))
    assert world.watermark < kept
    assert "Your plan has no archive" in str(said)


def test_a_reply_that_leaves_out_the_looked_up_keys_retracts_nothing(world):
    handle = world.node.handle

    def without_loaded_keys(body):
        response = handle(body)
        if b"getTransaction" not in body:
            return response
        return Response(200, response.body.replace(b'"loadedAddresses"', b'"unknown"'))

    world.node.handle = without_loaded_keys
    txs = world.land(4, via_lookup=True)
    assert any(PROGRAM not in tx.result()["transaction"]["message"]["accountKeys"] for tx in txs)
    world.settle()
    for row in world.rows():
        suspects.doubt(world.db, row["seq"])
    world.until(lambda: world.status()["suspects"] == 0)
    assert world.rows("reorgs") == []
    assert [row["signature"] for row in world.rows("settled")] == [tx.signature for tx in txs]
