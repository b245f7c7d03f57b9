"""The block audit: a slot is proven only by blocks that link to the journal's chain."""

import json
from contextlib import closing

import pytest

from reeflog.journal import addresses
from reeflog.journal.database import open_to_read
from reeflog.journal.proof import blocks, coverage
from reeflog.journal.proof.coverage import ALL, Span
from reeflog.journal.writer import Writer
from reeflog.messages.commands import Unwatch, UseAudit, Watch
from reeflog.messages.probe import Probed
from reeflog.ops import facts, health
from reeflog.pipeline.blocks import work
from reeflog.simnet import PROGRAM, Bank, Chain, address
from tests.simulation import world as worlds

ANN, SIDE = address("ann"), address("side")


@pytest.fixture
def world(make_world):
    return make_world(audit="blocks").start()


def causes(world):
    """A simulated daemon holds no lock, so it looks down."""
    found = health.judge(facts.gather(world.db, world.clock.wall_ms()))
    return " ".join(each.what for each in found if each.cause != "daemon_down")


def assert_whole(world):
    world.settle()
    world.assert_matches_chain()


def tamper(node, slot, change, times=1):
    """Change so many replies that give a block whole."""
    post, left = node.post, [None] * times

    def tampered(body):
        reply = post(body)
        if left and b"[%d," % slot in body and b'"full"' in body:
            answer = json.loads(reply.body)
            change(answer["result"])
            left.pop()
            return reply._replace(body=json.dumps(answer).encode())
        return reply

    node.post = tampered
    return left


def test_deposits_come_with_their_envelopes_at_no_further_call(world):
    bank = Bank(world.chain)
    usd = bank.create_mint("usd")
    world.submit(Watch([ANN], wallet=True))
    txs = [world.chain.submit(bank.deposit(ANN, 5, usd))]
    txs.append(world.chain.submit(bank.open_account(SIDE, ANN, usd)))
    world.run(2)
    txs += [world.chain.submit(bank.deposit(to, 7, usd)) for to in (SIDE, ANN)]
    assert_whole(world)

    rows = world.rows("settled", with_accounts=True)
    assert [row["signature"] for row in rows] == [tx.signature for tx in txs]
    assert all(row["addresses"] == [ANN] and row["block_time"] and row["accounts"] for row in rows)
    assert not world.node.calls["getTransaction"] + world.node.calls["getSignaturesForAddress"]


def test_a_slot_costs_at_most_one_and_a_half_calls(world):
    world.slots_per_turn, world.turn_s = 1, 0.4
    world.run(10)
    calls, slot = world.node.calls.total(), world.watermark
    world.run(60, per_turn=1)
    assert world.node.calls.total() - calls <= 1.5 * (world.watermark - slot)


def test_with_nothing_to_stream_no_gap_is_left_open(make_world, monkeypatch):
    monkeypatch.setattr(worlds, "PROGRAM", None)
    world = make_world(audit="blocks")
    world.start_journal()
    world.submit(Watch([ANN], wallet=True))
    world.run(20)
    assert world.watermark > world.db.fact("origin_slot")
    assert (world.status()["gaps_open"], causes(world)) == (0, "")


@pytest.mark.parametrize("code", [-32007, -32009, -32004, None])
def test_no_error_code_proves_a_skip_and_the_blocks_above_are_read(world, code):
    [hidden] = world.land(notify=False)
    world.faults.hidden_blocks = {hidden.slot: code}
    [above] = world.land(notify=False)
    world.run(30)
    assert hidden.slot - 3 <= world.watermark < hidden.slot
    assert [row["signature"] for row in world.rows()] == [above.signature]
    assert str(hidden.slot) in causes(world)

    world.faults.hidden_blocks = {}
    assert_whole(world)
    assert world.status()["gaps_open"] == 0


def test_another_endpoint_gives_the_block_that_one_lacks(make_world):
    world = make_world(audit="blocks", endpoints=["primary", "backup"]).start()
    [hidden] = world.land(notify=False)
    world.faults.hidden_blocks = {hidden.slot: -32007}
    assert_whole(world)
    assert not world.log("gap.unreachable")


@pytest.mark.parametrize("is_refused", [True, False])
def test_a_transaction_too_new_to_read_is_not_skipped(world, is_refused):
    [new] = world.land(1, address("unwatched"), version=1)
    if is_refused:
        world.faults.max_version = 0
    else:
        tamper(world.node, new.slot, lambda b: b["transactions"][-1].update(version=2), times=99)
    world.run(30)
    assert world.watermark < new.slot
    assert f"block {new.slot} is too new to read" in causes(world)


@pytest.mark.parametrize(
    "change",
    [
        lambda block: block.update(transactions=[]),
        lambda block: block.pop("transactions"),
        lambda block: block.update(parentSlot=block["parentSlot"] - 5),
        lambda block: block.update(parentSlot=5),
        lambda block: block.update(parentSlot=block["parentSlot"] + 5),
        lambda block: block.update(blockhash=ANN, transactions=block["transactions"][:1]),
        lambda block: block.update(previousBlockhash=ANN),
        lambda block: block["transactions"][-1].pop("transaction"),
    ],
)
def test_one_wrong_block_loses_nothing(world, change):
    *_, last = (world.land(notify=False)[0] for _ in range(3))
    left = tamper(world.node, last.slot, change)
    assert_whole(world)
    assert not left


def test_a_block_that_lacks_a_real_event_is_not_believed(world):
    [heard] = world.land()
    left = tamper(world.node, heard.slot, lambda block: block["transactions"].pop(), times=99)
    world.run(40)
    assert world.watermark < heard.slot and "contradicts an event" in causes(world)
    assert len(left) > 80, "it was read in a spin"

    left.clear()
    assert_whole(world)


def test_an_event_that_only_names_a_former_token_account_disputes_no_block(make_world):
    world = make_world().start()
    bank = Bank(world.chain)
    usd = bank.create_mint("usd")
    world.submit(Watch([ANN], wallet=True))
    world.chain.submit(bank.open_account(SIDE, ANN, usd))
    world.settle()
    world.chain.submit(bank.close_account(SIDE, usd, payer=bank.faucet))
    world.settle()
    [tx] = world.land(1, SIDE)
    assert world.rows()[-1]["signature"] == tx.signature

    world.kill_journal()
    world.use_audit("blocks")
    world.start_journal()
    assert_whole(world)
    assert world.rows("settled")[-1]["signature"] == tx.signature


def test_a_phantom_is_retracted(world):
    world.chain.phantom(world.traffic.make())
    assert_whole(world)
    assert [row["reason"] for row in world.rows("reorgs")] == ["dropped"]


def test_a_rollback_is_caught(world):
    [undone] = world.land(notify=False)
    world.settle()
    world.run(12)
    world.referee.rolled_back = True
    world.chain.roll_back(undone.slot - 2)
    world.land(notify=False)
    world.until(lambda: world.rows("reorgs"))
    assert_whole(world)


def test_the_live_edge_goes_first_and_a_repeated_signature_is_one_event(make_world):
    chain = Chain(finality_lag=8)
    world = make_world(
        audit="blocks",
        chain=chain,
        since_slot=chain.slot,
        endpoints=[{"name": "a", "calls_per_second": 40}],
    )
    chain.advance(200)
    first = chain.submit(world.traffic.make())
    chain.advance(140)
    chain.repeat_as_failed(first)
    live = chain.submit(world.traffic.make())
    chain.advance(20)
    world.start_journal()
    assert_whole(world)
    assert [row["signature"] for row in world.rows()] == [live.signature, first.signature]


def test_pruned_slots_cost_little_and_are_named(make_world):
    chain = Chain(finality_lag=8, first_slot=1_000_000)
    world = make_world(audit="blocks", chain=chain, since_slot=5)
    world.faults.first_available_slot = 999_900
    world.start().run(30)
    assert coverage.proven(world.db, ALL, Span(0, chain.slot))[0].first <= 999_900
    assert "slots 5-9998" in causes(world) and world.node.calls.total() < 600


def test_a_scan_that_stops_early_is_finished(world, monkeypatch):
    monkeypatch.setattr(work, "RECORDS_MAX", 1)
    world.faults.drop_rate = 1
    world.run(6, per_turn=2)
    assert_whole(world)


def test_a_worker_loads_the_set_once_and_then_updates_it(world, monkeypatch):
    world.settle()
    held, update = [], addresses.update
    monkeypatch.setattr(addresses, "update", lambda db, s: (held.append(s.version), update(db, s)))
    for order in (Watch([ANN]), Unwatch([ANN])):
        world.submit(order)
        world.land(1, ANN, notify=False)
        world.settle()
    assert held == [1, 2] and len(world.rows()) == 1


@pytest.mark.parametrize("audit", ["index", "blocks"])
def test_what_is_found_when_slots_are_read_again_settles_late(make_world, audit):
    world = make_world(audit=audit).start()
    [lost] = world.land(notify=False)
    world.faults.unlisted.add(lost.signature)
    world.referee.overlooked.add(lost.slot)
    if audit == "blocks":
        tamper(world.node, lost.slot, lambda block: block["transactions"].pop())
    world.settle()
    world.run(20)
    assert not world.rows()

    span = Span(lost.slot - 3, lost.slot + 20)
    blocks.ask_again(world.db, span)
    assert blocks.is_owed_again(world.db, span)
    world.until(lambda: not blocks.is_owed_again(world.db, span))
    assert [(row["signature"], row["late"]) for row in world.rows("settled")] == [
        (lost.signature, True)
    ]


def test_verify_and_repair_read_blocks(stack):
    bank, chain = Bank(stack.chain), stack.chain
    usd = bank.create_mint("usd")
    with closing(Writer(stack.db)) as writer:
        orders = [Probed(chain.slot, None), Watch([ANN], wallet=True), UseAudit("blocks")]
        writer.commit([orders], 0)
    chain.advance()
    deposits = [chain.submit(bank.deposit(ANN, amount, usd)) for amount in (1, 2)]
    stack.land()
    chain.advance(40)
    chain.finalize()

    def run(*args):
        return stack.run(*args, "--rpc", stack.rpc).json

    assert run("verify", "--program", ANN)["missing_sample"] == [tx.signature for tx in deposits]
    assert run("verify", "--program", PROGRAM)["missing_count"] == 1
    short = run("verify", "--pages", "1")
    assert short["truncated"] and "--anchor-slot" in short["error"]
    stack.faults.hidden_blocks = {chain.parent(chain.finalized_slot - 5): -32007}
    assert "cannot be read" in run("verify")["error"]
    stack.faults.hidden_blocks = {}
    assert run("repair")["filled"] == 3
    whole = run("verify")
    assert (whole["complete"], whole["missing_count"], whole["scanned_signatures"]) == (True, 0, 3)
    with closing(open_to_read(stack.db)) as db:
        assert db.fact("complete_through_slot") == chain.finalized_slot
