"""The balance chain finds what every listing hides, and nothing else breaks it."""

from contextlib import contextmanager

import msgspec
import pytest

from reeflog.journal.proof import balances, breaks
from reeflog.messages.commands import Prune, Unwatch, Watch
from reeflog.messages.history import AskHistory
from reeflog.ops import facts, health
from reeflog.pipeline.balances.report import Reconciler
from reeflog.simnet import WRAPPED_SOL, Bank, Server
from reeflog.simnet.keys import address
from reeflog.solana.envelope import Envelope
from tests.support.stack import run
from tests.support.transfers import ADDED_SINCE_1_0

WALLET, OTHER = address("customer"), address("other")
SOL = 10**9


class Shop:
    """A world with a wallet, and a bank that pays it."""

    def __init__(self, world):
        self.world, self.chain = world, world.chain
        self.bank = Bank(world.chain)
        self.usd = self.bank.create_mint("usd", decimals=6)

    def open(self, *watched, **options):
        self.world.start()
        self.world.submit(Watch(list(watched or [WALLET]), **{"wallet": True, **options}))
        self.world.run(1)
        return self

    def land(self, tx):
        self.chain.submit(tx)
        self.chain.advance()
        return tx

    def pay(self, amount, mint=None, to=WALLET):
        return self.land(self.bank.deposit(to, amount, mint))

    def hide(self, amount, mint=None):
        tx = self.bank.deposit(WALLET, amount, mint)
        for node in self.world.nodes.values():
            node.faults.unlisted.add(tx.signature)
        self.world.referee.overlooked.add(self.land(tx).slot)
        return tx

    def reward(self, lamports):
        self.chain.set_account(
            WALLET, owner="1" * 32, lamports=self.bank.balance(WALLET) + lamports
        )
        self.chain.advance()

    def rest(self):
        self.world.settle()
        self.world.run(6)
        self.world.until(lambda: not {*self.states()} & {*breaks.WAITING, "listing"})
        self.world.run(1)

    def states(self):
        return self.world.db.column("SELECT state FROM breaks")

    def causes(self):
        seen = facts.gather(self.world.db, self.world.clock.wall_ms())
        return [each for each in health.judge(seen) if each.cause == "balance_broken"]

    def settled(self):
        return {row["signature"]: row for row in self.world.rows("settled")}

    def assert_whole(self):
        self.rest()
        assert self.world.db.value("SELECT count(*) FROM balances")
        assert (self.states(), self.world.log("balance.broken")) == ([], [])

    @contextmanager
    def _writing_through_the_daemon(self):
        """The world's journal takes no lock and has no socket, so a command is patched into it."""
        world = self.world

        def commit(_, *results):
            world.submit(*results)

        def wait(_, is_done):
            world.until(is_done)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("reeflog.pipeline.balances.report.commit_to", commit)
            patch.setattr(Reconciler, "_wait", wait)
            yield

    def reconcile(self, *flags):
        with Server(self.world.node) as server:
            command = ("reconcile", *flags, "--db", self.world.path, "--rpc", server.rpc_url)
            if self.world.engine is None:
                return run(*command)
            with self._writing_through_the_daemon():
                return run(*command)


@pytest.fixture
def shop(make_world):
    return Shop(make_world()).open()


@pytest.mark.parametrize("asset", ["SOL", "token"])
def test_a_deposit_hidden_from_the_socket_and_every_listing_is_found_by_the_next(shop, asset):
    mint = shop.usd if asset == "token" else None
    shop.pay(SOL, mint)
    hidden = shop.hide(5, mint)
    shop.rest()
    assert hidden.signature not in shop.settled()
    assert shop.world.watermark > hidden.slot

    shop.world.faults.hidden_blocks[hidden.slot] = None
    shop.pay(7, mint)
    [cause] = shop.world.until(shop.causes)
    assert f"from {SOL} to {SOL + 5}" in cause.what
    shop.world.faults.hidden_blocks.clear()
    shop.rest()
    assert shop.settled()[hidden.signature]["late"]
    assert (shop.states(), shop.causes()) == ([], [])
    assert len(shop.world.log("balance.broken")) == len(shop.world.log("balance.mended")) == 1


def test_one_hidden_between_two_of_its_slot_is_found(shop):
    shop.chain.submit(shop.bank.deposit(WALLET, SOL))
    shop.chain.submit(hidden := shop.bank.deposit(WALLET, 5))
    shop.world.faults.unlisted.add(hidden.signature)
    shop.world.referee.overlooked.add(shop.pay(7).slot)
    shop.rest()
    assert shop.settled()[hidden.signature]["late"]
    assert shop.states() == []


def test_a_reward_is_no_hole_once_every_block_is_read(shop):
    shop.pay(SOL)
    shop.reward(40)
    shop.pay(7)
    shop.rest()
    assert (shop.states(), shop.causes()) == (["no_transaction"], [])
    ran = shop.reconcile(WALLET)
    [row] = ran.rows
    assert (ran.code, row["status"], row["changes"]) == (0, "agrees", str(SOL + 7))
    assert (row["opening"], row["closing"], row["node"]) == ("0", str(SOL + 47), str(SOL + 47))


def test_a_long_break_is_narrowed_by_a_listing_that_has_recovered(shop, monkeypatch):
    monkeypatch.setattr(breaks, "SLOTS_READ_MAX", 3)
    shop.pay(SOL)
    hidden = shop.hide(5)
    shop.rest()
    shop.world.faults.unlisted.clear()
    shop.pay(7)
    shop.rest()
    assert shop.settled()[hidden.signature]["late"]
    assert (shop.states(), shop.world.db.counter("slots_scanned")) == ([], 1)


def test_a_break_too_long_to_read_stays_a_cause_until_it_is_read_on_request(shop, monkeypatch):
    monkeypatch.setattr(breaks, "SLOTS_READ_MAX", 3)
    first = shop.pay(SOL)
    hidden = shop.hide(5)
    shop.rest()
    last = shop.pay(7)
    shop.rest()
    assert (shop.states(), shop.world.db.counter("slots_scanned")) == (["too_long"], 0)
    assert "--mend" in shop.causes()[0].fix
    ran = shop.reconcile(WALLET)
    [found] = ran.rows[0]["breaks"]
    assert (ran.code, found["first_slot"], found["last_slot"]) == (3, first.slot, last.slot)
    assert shop.reconcile(WALLET, "--mend", "--max-slots", 4).code == 3
    assert shop.reconcile(WALLET, "--mend", "--max-slots", 5000).code == 0
    assert hidden.signature in shop.settled()
    assert shop.causes() == []


def test_the_block_audit_need_not_read_a_long_break_again(make_world, monkeypatch):
    monkeypatch.setattr(breaks, "SLOTS_READ_MAX", 1)
    shop = Shop(make_world(audit="blocks")).open()
    shop.pay(SOL)
    shop.reward(40)
    shop.pay(7)
    shop.rest()
    assert (shop.states(), shop.world.log("balance.broken")) == (["no_transaction"], [])


def test_a_hidden_last_deposit_differs_from_the_node_and_is_mended(shop):
    shop.pay(100, shop.usd)
    hidden = shop.hide(5, shop.usd)
    shop.rest()
    ran = shop.reconcile()
    [row] = [row for row in ran.rows if row["mint"]]
    assert (ran.code, row["status"], row["closing"], row["node"]) == (3, "differs", "100", "105")
    assert f"reeflog reconcile {WALLET} --mend --db" in ran.err
    assert shop.reconcile(WALLET, "--mend").code == 0
    assert shop.settled()[hidden.signature]["late"]
    shop.pay(1, shop.usd)
    shop.rest()
    assert shop.states() == []


@pytest.mark.parametrize(
    ("flag", "state"), [("--mend", "no_transaction"), ("--accept", "accepted")]
)
def test_a_reward_since_the_last_event_is_explained_for_good(shop, flag, state):
    shop.pay(SOL)
    shop.reward(40)
    shop.rest()
    assert shop.reconcile(WALLET).code == 3
    assert shop.reconcile(WALLET, flag).code == 0
    shop.pay(7)
    shop.rest()
    assert (shop.states(), shop.reconcile(WALLET).code) == ([state], 0)


def test_a_node_that_is_ahead_is_no_difference(shop):
    shop.pay(SOL)
    shop.pay(100, shop.usd)
    shop.hide(5, shop.usd)
    shop.rest()
    shop.world.stop_journal()
    shop.pay(7)
    shop.chain.finalize()
    assert [row["status"] for row in shop.reconcile(WALLET).rows] == ["ahead", "differs"]


def test_reconcile_waits_for_a_daemon_that_is_behind_the_node(shop):
    shop.pay(SOL)
    shop.rest()
    shop.pay(7)
    shop.chain.finalize()
    [row] = shop.reconcile(WALLET).rows
    assert (row["status"], row["closing"]) == ("agrees", str(SOL + 7))


def test_reconcile_keeps_to_a_providers_limit_on_keys(make_world):
    wallets = [address(f"wallet {n}") for n in range(7)]
    shop = Shop(make_world(audit="blocks")).open(*wallets)
    for wallet in wallets:
        shop.pay(SOL, to=wallet)
    shop.rest()
    shop.world.faults.accounts_max = 3
    rows = shop.reconcile().rows
    assert sorted(row["address"] for row in rows if row["status"] == "agrees") == sorted(wallets)


def trade(shop):
    bank, usd = shop.bank, shop.usd
    fee = bank.create_mint("fee", decimals=2, fee_bps=100)
    shop.open(WALLET, OTHER)
    for make in (
        lambda: bank.pay_many(bank.faucet, {WALLET: 5 * SOL, OTHER: SOL}),
        lambda: bank.deposit(WALLET, 900, usd),
        lambda: bank.deposit(WALLET, 900, fee),
        lambda: bank.pay(WALLET, OTHER, 100, fee),
        lambda: bank.pay(WALLET, OTHER, 100, usd, fail=True),
        lambda: bank.wrap(WALLET, SOL),
        lambda: bank.close_account(WALLET, WRAPPED_SOL),
        lambda: bank.set_owner(WALLET, OTHER, usd),
        lambda: bank.pay(OTHER, WALLET, 9),
    ):
        shop.land(make())
    return shop


def test_every_kind_of_movement_keeps_the_chain_whole(make_world):
    shop = trade(Shop(make_world()))
    shop.assert_whole()
    rows = [row for row in shop.reconcile().rows if row["address"] in (WALLET, OTHER)]
    assert [row["status"] for row in rows] == ["agrees"] * 7
    assert all(int(row["opening"]) + int(row["changes"]) == int(row["node"]) for row in rows)


def test_envelopes_as_the_first_release_stored_them_break_nothing(make_world, monkeypatch):
    def as_of_old(envelope):
        stored = msgspec.json.decode(envelope)
        for name, keys in ADDED_SINCE_1_0.items():
            stored[name] = [
                {k: v for k, v in each.items() if k not in keys} for each in stored[name]
            ]
        return msgspec.convert(stored, Envelope)

    monkeypatch.setattr(balances, "decode_envelope", as_of_old)
    shop = trade(Shop(make_world()))
    shop.assert_whole()
    assert not {row["status"] for row in shop.reconcile().rows} & {"differs", "broken"}


def test_a_watched_wrapped_account_may_be_paid_without_the_token_program(make_world):
    shop = Shop(make_world(accounts=True))
    account = WRAPPED_SOL.account_of(WALLET)
    shop.pay(5 * SOL)
    shop.open(account, wallet=False)
    shop.land(shop.bank.wrap(WALLET, SOL))
    shop.pay(5, to=account)
    shop.land(shop.bank.wrap(WALLET, SOL))
    shop.assert_whole()
    assert [row["status"] for row in shop.reconcile(account).rows] == ["agrees", "agrees"]


def test_a_history_that_arrives_after_newer_events_breaks_nothing(make_world):
    shop = Shop(make_world())
    old = [shop.pay(amount, shop.usd) for amount in (1, 2, 3)]
    shop.chain.finalize()
    shop.open()
    shop.pay(4, shop.usd)
    shop.rest()
    shop.world.submit(Watch([WALLET], wallet=True, since_slot=old[0].slot))
    shop.world.until(lambda: len(shop.settled()) == 4)
    shop.assert_whole()
    assert shop.reconcile(WALLET).rows[1]["changes"] == "10"


def test_slots_that_a_backfill_left_out_are_no_break(make_world):
    shop = Shop(make_world(accounts=True))
    oldest, left_out = shop.pay(SOL), shop.pay(5)
    shop.chain.finalize()
    shop.open(wallet=False)
    shop.pay(7)
    shop.rest()
    shop.world.submit(AskHistory([WALLET], oldest.slot, left_out.slot - 1))
    shop.world.until(lambda: oldest.signature in shop.settled())
    shop.rest()
    assert (shop.states(), shop.world.log("balance.broken")) == (["unknown"], [])
    assert left_out.signature not in shop.settled()

    shop.world.submit(AskHistory([WALLET], oldest.slot))
    shop.world.until(lambda: left_out.signature in shop.settled())
    shop.assert_whole()


def test_a_rollback_breaks_nothing(shop):
    shop.pay(SOL)
    undone = shop.pay(5)
    shop.pay(6)
    shop.rest()
    shop.world.referee.rolled_back = True
    shop.chain.roll_back(undone.slot - 1)
    shop.pay(7)
    shop.world.until(lambda: len(shop.world.log("event.retracted")) == 2)
    shop.assert_whole()
    assert shop.reconcile(WALLET).rows[0]["closing"] == str(shop.bank.balance(WALLET))


def test_pruning_breaks_nothing_and_leaves_nothing_behind(shop):
    shop.pay(SOL)
    shop.pay(1, shop.usd)
    shop.rest()
    world = shop.world
    world.submit(Prune(before_ms=world.clock.wall_ms(), max_bytes=None))
    assert world.db.row("SELECT (SELECT count(*) FROM balances), count(*) FROM holdings") == (0, 0)
    shop.pay(7)
    shop.assert_whole()


def test_what_was_not_watched_is_no_break(shop):
    shop.pay(SOL)
    shop.rest()
    shop.world.submit(Unwatch([WALLET]))
    shop.world.run(2)
    shop.pay(5)
    shop.rest()
    shop.world.submit(Watch([WALLET], wallet=True))
    shop.pay(7)
    shop.rest()
    assert (shop.states(), shop.world.log("balance.broken")) == (["unknown"], [])
    assert shop.reconcile(WALLET).code == 0


def test_an_event_without_its_envelope_is_no_break_and_is_followed_when_that_comes(make_world):
    shop = Shop(make_world()).open(wallet=False)
    for amount, notify in ((SOL, False), (5, True), (7, False)):  # The audit's finds come whole.
        shop.chain.submit(shop.bank.deposit(WALLET, amount), notify=notify)
        shop.world.turn()
    shop.rest()
    assert (shop.states(), shop.world.log("balance.broken")) == (["unknown"], [])
    shop.world.stop_journal()
    ran = shop.reconcile(WALLET)
    assert (ran.code, "reeflog hydrate --accounts" in ran.err) == (3, True)
    with Server(shop.world.node) as server:
        assert (
            run("hydrate", "--accounts", "--db", shop.world.path, "--rpc", server.rpc_url).code == 0
        )
    ran = shop.reconcile(WALLET)
    assert (ran.code, ran.rows[0]["breaks"]) == (0, [])


def test_a_program_has_no_chain(make_world):
    world = make_world(accounts=True).start()
    world.land(5, err=None)
    world.settle()
    world.run(3)
    assert world.db.value("SELECT position FROM balance_progress") == 5
    assert world.db.row("SELECT (SELECT count(*) FROM balances), count(*) FROM programs") == (0, 1)


def test_a_journal_without_envelopes_takes_no_step(world):
    world.land(5)
    world.settle()
    world.run(3)
    assert world.db.value("SELECT position FROM balance_progress") == 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--accept"], "name the address"),
        (["--max-slots", "5"], "limits --mend"),
        ([OTHER], "does not watch"),
    ],
)
def test_reconcile_refuses(journal, flags, said):
    ran = run("reconcile", *flags, "--db", journal.path, "--rpc", "http://127.0.0.1:1")
    assert (ran.code, said in ran.err) == (1, True)
