"""An address's history, as the daemon fetches it."""

import pytest

from reeflog.base.moments import Time
from reeflog.journal import status
from reeflog.journal.proof import periods
from reeflog.journal.proof.coverage import Span
from reeflog.messages.commands import Unwatch, Watch
from reeflog.messages.history import AskHistory, AskHistorySince
from reeflog.pipeline.history.plan import AT_ONCE
from reeflog.simnet import PROGRAM, Bank, Chain, Traffic, address
from reeflog.simnet.tx import block_time

ANN, BOB, SIDE = map(address, ("ann", "bob", "side"))


def chain_with(*keys, blocks=20, apart=10):
    chain, traffic = Chain(finality_lag=8), Traffic(99)
    for _ in range(blocks):
        for key in keys:
            chain.submit(traffic.make(key))
        chain.advance(apart)
    chain.finalize()
    return chain


def history(world, key):
    return status.address(world.db, key).history


def pay(world):
    world.until(lambda: not any(world.status()[key] for key in ("histories_owed", "waiting")))


def assert_late(world, txs):
    rows = world.rows("settled")
    assert sorted(row["signature"] for row in rows) == sorted(tx.signature for tx in txs)
    assert txs
    assert all(row["late"] and row["payload_state"] == "held" for row in rows)
    assert not world.log("event.late") + world.log("gap.unreachable") + world.log("loop.crashed")


@pytest.mark.parametrize("audit", ["index", "blocks"])
def test_a_date_is_found_and_its_history_settles_late(make_world, audit):
    world = make_world(chain=chain_with(ANN), audit=audit).start()
    since = block_time(1100)
    world.submit(Watch([ANN]), AskHistorySince([ANN], since))
    assert history(world, ANN).complete is False
    pay(world)

    assert_late(world, [tx for tx in world.chain.truth(ANN) if block_time(tx.slot) >= since])
    assert history(world, ANN) == status.History(1100, True, 0)
    span = periods.slots_of(world.db, Time(since), Time(since + 10))
    assert periods.shortfalls(world.db, span, ANN) == []
    assert periods.shortfalls(world.db, periods.slots_of(world.db, Time(since - 1), None), ANN)


def test_an_origin_given_by_slot_gets_a_time(make_world):
    world = make_world(chain=chain_with(), since_slot=1050).start()
    world.settle()
    span = periods.slots_of(world.db, Time(block_time(1055)), Time(block_time(1060)))
    assert periods.shortfalls(world.db, span) == []


def test_many_histories_take_turns_and_those_that_are_lost_hold_nobody_up(make_world):
    keys = sorted(address(f"key {number}") for number in range(3 * AT_ONCE))
    world = make_world(chain=chain_with(*keys, blocks=4, apart=30))
    world.faults.first_available_slot = 1050
    world.start()
    lost, kept = keys[: 2 * AT_ONCE], keys[2 * AT_ONCE :]
    world.submit(Watch(lost, since_slot=1000), Watch(kept, since_slot=1055))

    def is_as_done_as_can_be():
        sent = [each.planned.task for each in world.engine.dispatcher.sent.values()]
        assert sum(getattr(task, "floor", 2000) < 1100 for task in sent) <= AT_ONCE
        return all(history(world, key).reason for key in lost) and not world.status()["waiting"]

    world.until(is_as_done_as_can_be)
    world.until(lambda: all(history(world, key).complete for key in kept))
    assert "pruned; first available block: 1050" in history(world, lost[0]).reason
    assert world.status()["histories_owed"] == len(lost)
    slot = world.chain.slot
    world.until(lambda: world.watermark >= slot)

    world.faults.first_available_slot = 0
    world.submit(Unwatch(lost[1:]), AskHistory(lost[:1], 1000))
    world.kill_journal()
    world.start()
    pay(world)
    assert history(world, lost[0]) == status.History(1000, True, 0)


def test_only_an_endpoint_with_every_block_lists_a_history(make_world):
    world = make_world(chain=chain_with(ANN), endpoints=["primary", "backup"])
    world.faults.lost_slots = [range(1060, 1120)]
    world.start().submit(Watch([ANN], since_slot=1000))
    pay(world)
    assert_late(world, world.chain.truth(ANN))


def test_a_date_that_one_endpoint_has_pruned_is_found_on_another(make_world):
    world = make_world(chain=chain_with(ANN), endpoints=["primary", "archive"])
    world.faults.first_available_slot = 1150
    world.start().submit(Watch([ANN]), AskHistorySince([ANN], block_time(1100)))
    pay(world)
    assert_late(world, world.chain.truth(ANN, since_slot=1100))


def test_a_date_before_every_endpoints_first_block_stays_owed_and_says_why(make_world):
    world = make_world(chain=chain_with(ANN))
    world.faults.first_available_slot = 1150
    world.start().submit(Watch([ANN]), AskHistorySince([ANN], block_time(1100)))
    world.until(lambda: history(world, ANN).slots_owed == 0 and not world.status()["waiting"])

    assert_late(world, world.chain.truth(ANN, since_slot=1150))
    assert not history(world, ANN).complete
    assert "it starts at slot 1150" in history(world, ANN).reason
    world.submit(Unwatch([ANN]))
    assert world.status()["histories_owed"] == 0


@pytest.mark.parametrize("audit", ["index", "blocks"])
@pytest.mark.parametrize("how", [{}, {"via": PROGRAM}])
def test_a_wallets_history_has_the_deposits_to_an_account_that_it_has_closed(
    make_world, how, audit
):
    """Through the program, the journal holds the wallet's own transactions with no envelopes."""
    world = make_world(audit=audit).start()
    bank = Bank(world.chain)
    usd = bank.create_mint("usd")
    txs = []
    for make in (
        lambda: bank.deposit(ANN, 10**9, **how),
        lambda: bank.open_account(SIDE, ANN, usd, **how),
        lambda: bank.deposit(SIDE, 9, usd),
        lambda: bank.pay(SIDE, BOB, 9, usd, **how),
        lambda: bank.close_account(SIDE, usd, **how),
    ):
        txs.append(world.chain.submit(make()))
        world.turn()
    world.settle()
    world.submit(Watch([ANN], wallet=True), AskHistory([ANN], txs[2].slot))
    pay(world)

    named = {row["signature"] for row in world.rows("settled") if ANN in row["addresses"]}
    assert named == {tx.signature for tx in txs[2:]}
    assert periods.shortfalls(world.db, Span(txs[2].slot, world.watermark), ANN) == []


def test_under_blocks_an_account_that_was_closed_after_the_wallets_origin_is_found(make_world):
    world = make_world(audit="blocks").start()
    bank = Bank(world.chain)
    usd = bank.create_mint("usd")

    def land(*makers):
        txs = [world.chain.submit(make()) for make in makers]
        slot = world.chain.slot + 1
        world.until(lambda: world.watermark >= slot)
        return txs

    land(lambda: bank.deposit(ANN, 10**9), lambda: bank.open_account(SIDE, ANN, usd))
    [deposit] = land(lambda: bank.deposit(SIDE, 9, usd))
    world.submit(Watch([ANN], wallet=True))
    land(lambda: bank.pay(SIDE, BOB, 9, usd), lambda: bank.close_account(SIDE, usd))
    world.submit(AskHistory([ANN], deposit.slot))
    pay(world)

    assert [row["signature"] for row in world.rows("settled") if row["late"]] == [deposit.signature]


@pytest.mark.parametrize("audit", ["index", "blocks"])
def test_an_account_that_was_closed_above_the_watermark_is_found(make_world, audit):
    world = make_world(audit=audit).start()
    bank = Bank(world.chain)
    usd = bank.create_mint("usd")
    world.chain.submit(bank.deposit(ANN, 10**9))
    world.chain.submit(bank.open_account(SIDE, ANN, usd))
    world.turn()
    deposit = world.chain.submit(bank.deposit(SIDE, 9, usd))
    world.settle()
    world.submit(Watch([ANN], wallet=True))
    world.run(10)
    world.faults.drop_rate = 1
    world.chain.submit(bank.pay(SIDE, BOB, 9, usd))
    closing = world.chain.submit(bank.close_account(SIDE, usd))
    world.chain.finalize()
    world.faults.hidden_blocks[closing.slot] = -32004
    world.submit(AskHistory([ANN], deposit.slot))
    pay(world)
    world.faults.hidden_blocks.clear()
    world.until(lambda: world.watermark > closing.slot)
    pay(world)

    assert deposit.signature in [row["signature"] for row in world.rows("settled")]
