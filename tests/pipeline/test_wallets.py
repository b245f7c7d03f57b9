"""Wallets under the index audit: no token deposit is ever missing below the watermark."""

import msgspec
import pytest

from reeflog.journal import addresses, status
from reeflog.journal.proof import coverage, histories, suspects
from reeflog.messages.commands import Unwatch, Watch
from reeflog.messages.hydrate import Fetched
from reeflog.ops import facts, health
from reeflog.pipeline.records import of_transaction
from reeflog.simnet import PROGRAM, Bank, Chain, address
from reeflog.solana.transaction import Transaction

ANN, BOB, SIDE = map(address, ("ann", "bob", "side"))
LOOK_UP = "getTokenAccountsByOwner"


@pytest.fixture
def bank(world):
    return Bank(world.chain)


@pytest.fixture
def usd(bank):
    return bank.create_mint("usd")


def land(world, *makers):
    """Each is made only once the one before it is submitted, and all are in one block."""
    txs = [world.chain.submit(make()) for make in makers]
    world.turn()
    return txs


def settle(world):
    slot = world.chain.slot
    world.until(lambda: world.watermark >= slot)


def assert_settled_on_time(world, txs, names=(ANN,)):
    settle(world)
    seen = [(row["signature"], row["addresses"], row["late"]) for row in world.rows("settled")]
    assert seen == [(tx.signature, sorted(names), False) for tx in txs]
    assert world.rows("reorgs") == []


@pytest.mark.parametrize("old_dialect", [False, True])
def test_every_deposit_arrives_in_order_and_names_the_wallet(world, bank, usd, old_dialect):
    world.faults.old_dialect = old_dialect
    taxed = bank.create_mint("taxed", fee_bps=100)
    world.submit(Watch([ANN], wallet=True))
    txs = land(world, lambda: bank.deposit(ANN, 5, usd), lambda: bank.deposit(ANN, 500, taxed))
    settle(world)
    txs += land(
        world, lambda: bank.open_account(SIDE, ANN, usd), lambda: bank.deposit(SIDE, 9, usd)
    )
    settle(world)
    txs += land(
        world,
        lambda: bank.deposit(SIDE, 1, usd),
        lambda: bank.deposit(ANN, 700, taxed),
        lambda: bank.deposit(ANN, 7, usd),
    )

    assert_settled_on_time(world, txs)
    assert status.address(world.db, ANN).token_accounts == 3
    assert {SIDE, usd.account_of(ANN)} < set(addresses.streamed(world.db))
    world.submit(Unwatch([ANN]))
    assert addresses.counts(world.db) == (1, 0, 0, 0)


def test_an_account_that_is_closed_between_two_look_ups_is_found(world, bank, usd):
    world.submit(Watch([ANN], wallet=True))
    settle(world)
    txs = land(world, lambda: bank.open_account(SIDE, ANN, usd), lambda: bank.deposit(SIDE, 9, usd))
    txs += land(
        world,
        lambda: bank.burn(SIDE, 9, usd, payer=bank.faucet),
        lambda: bank.close_account(SIDE, usd, payer=bank.faucet),
    )
    world.chain.finalize()
    world.node.script("getTransaction", *[500] * 5)  # The envelopes come long after the look-up.

    assert_settled_on_time(world, txs)


def test_the_watermark_waits_for_a_look_up(world, bank, usd):
    world.submit(Watch([ANN], wallet=True))
    world.node.script(LOOK_UP, *[500] * 5)
    txs = land(world, lambda: bank.open_account(SIDE, ANN, usd))
    world.until(lambda: world.db.fact("finalized_slot") > txs[0].slot + 20)
    assert world.watermark < status.address(world.db, ANN).origin_slot

    assert_settled_on_time(world, txs)


def test_a_rollback_makes_a_token_account_owed_from_where_it_began(world, bank, usd):
    world.submit(Watch([ANN], wallet=True))
    world.run(20)
    undone = status.address(world.db, ANN).origin_slot + 1
    txs = land(world, lambda: bank.open_account(SIDE, ANN, usd))
    settle(world)
    assert coverage.floor(world.db, SIDE) > undone

    coverage.void_from(world.db, undone)
    assert coverage.floor(world.db, SIDE) == undone
    assert coverage.run_end(world.db, SIDE) == coverage.proven_through(world.db) == undone - 1
    world.turn()
    assert_settled_on_time(world, txs)


def test_a_deposit_in_doubt_stands_and_keeps_its_name(world, bank, usd):
    world.submit(Watch([ANN], wallet=True))
    txs = land(world, lambda: bank.deposit(ANN, 5, usd), lambda: bank.deposit(ANN, 7, usd))
    settle(world)
    suspects.doubt(world.db, world.rows("settled")[1]["seq"])
    world.until(lambda: world.status()["suspects"] == 0)

    assert_settled_on_time(world, txs)


def test_a_mint_limits_the_accounts_and_a_watched_account_is_named_too(world, bank, usd):
    other = bank.create_mint("other")
    land(world, lambda: bank.deposit(ANN, 1, usd), lambda: bank.deposit(ANN, 1, other))
    settle(world)
    account = usd.account_of(ANN)
    world.submit(Watch([account]), Watch([ANN], wallet=True, mints=(usd.address,)))
    wanted, _ = land(world, lambda: bank.deposit(ANN, 2, usd), lambda: bank.deposit(ANN, 2, other))

    assert_settled_on_time(world, [wanted], names=(ANN, account))


def test_a_wallets_history_takes_in_its_token_accounts(world, bank, usd):
    [first] = land(world, lambda: bank.deposit(ANN, 1, usd))
    settle(world)
    world.submit(Watch([ANN], wallet=True, since_slot=first.slot))
    settle(world)

    asked = {key: histories.asked(world.db, key).first for key in (ANN, usd.account_of(ANN))}
    assert asked == {ANN: first.slot, usd.account_of(ANN): first.slot}
    assert histories.wallets_owed(world.db, 10) == []


def notices(world):
    return health.report(facts.gather(world.db, world.clock.wall_ms()), []).notices


def test_a_plain_address_that_owns_tokens_is_warned_of_until_it_is_a_wallet(world, bank, usd):
    land(world, lambda: bank.deposit(ANN, 1, usd))
    settle(world)
    world.submit(Watch([ANN, BOB]))
    [warning] = world.until(lambda: world.log("address.tokens_unwatched"))
    assert (warning["address"], warning["accounts"]) == (ANN, 1)
    assert any("--wallet" in notice for notice in notices(world))

    world.submit(Watch([ANN], wallet=True))
    assert_settled_on_time(world, land(world, lambda: bank.deposit(ANN, 2, usd)))
    assert notices(world) == []


def test_accounts_past_the_limit_hold_the_watermark_and_say_why(world, bank, usd, monkeypatch):
    monkeypatch.setattr(addresses, "INDEX_AUDIT_MAX", 2)
    world.submit(Watch([ANN], wallet=True))
    [opening] = land(world, lambda: bank.open_account(SIDE, ANN, usd))
    world.run(30)

    assert world.watermark < opening.slot
    assert any("--audit blocks" in notice for notice in notices(world))


def empty_and_close(world, bank, usd, **how):
    return land(
        world,
        lambda: bank.burn(SIDE, 9, usd, payer=bank.faucet, **how),
        lambda: bank.close_account(SIDE, usd, payer=bank.faucet, **how),
    )


def fetched(tx):
    return of_transaction(msgspec.convert(tx.result(), Transaction))


def settled_for(world, name):
    return [row["signature"] for row in world.rows("settled") if name in row["addresses"]]


@pytest.mark.parametrize("was_plain", [False, True])
def test_an_account_is_found_in_an_envelope_that_came_before_its_wallet(make_world, was_plain):
    world = make_world(chain=Chain(finality_lag=64)).start()
    bank = Bank(world.chain)
    usd = bank.create_mint("usd")
    land(world, lambda: bank.open_account(SIDE, ANN, usd))
    settle(world)
    if was_plain:
        world.submit(Watch([ANN]))
    txs = land(world, lambda: bank.deposit(SIDE, 9, usd))
    txs += empty_and_close(world, bank, usd, via=PROGRAM)
    world.until(lambda: len(world.rows()) >= 2)
    world.submit(Fetched([fetched(tx) for tx in txs[1:]], []))
    assert world.status()["accounts_held"] == 2
    world.submit(Watch([ANN], wallet=True))
    assert addresses.latest_origin(world.db, [ANN], wallet=True) <= txs[0].slot
    world.chain.finalize()
    settle(world)

    assert settled_for(world, ANN) == [tx.signature for tx in txs]
