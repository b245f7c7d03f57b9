"""`show` and `history`, as support staff would use them."""

import pytest

from reeflog.base.http import Poster
from reeflog.cli.show import readable
from reeflog.delivery import lookups
from reeflog.journal.reader import Reader
from reeflog.journal.webhooks import fates
from reeflog.messages.commands import Watch
from reeflog.messages.webhooks import Bounced, Delivered, Enrol, Freeze, FrozenRow
from reeflog.simnet import Bank, Node, Server
from reeflog.simnet.keys import address
from tests.support.journals import ORIGIN, notified
from tests.support.stack import run

WALLET, STRANGER = address("customer"), address("stranger")
SIGNATURE = "5" * 87


@pytest.fixture
def shop(make_world):
    """A wallet that was paid before its origin, and three times since."""
    world = make_world(accounts=True)
    world.bank = Bank(world.chain)
    world.usd = world.bank.create_mint("usd", decimals=6, fee_bps=100)

    def pay(*args, **options):
        world.chain.submit(tx := world.bank.deposit(*args, **options))
        world.chain.advance()
        return tx

    world.pay = pay
    world.early = pay(WALLET, 1)
    world.chain.finalize()
    world.start()
    world.submit(Watch([WALLET], wallet=True, labels={WALLET: "cust-42"}))
    world.paid = [
        pay(WALLET, 2_500_000, world.usd, memo="inv-7\x1b[2J"),
        pay(WALLET, 7, world.usd),
        pay(WALLET, 10**9),
    ]
    world.settle()
    world.until(lambda: len(world.rows("settled", with_accounts=True)) == 3)
    return world


def test_show_gives_the_event_and_its_money(shop):
    signature = shop.paid[0].signature
    shown = run("show", f" {signature}\r", "--db", shop.path).json
    assert (shown["found"], shown["why"], shown["event"]["position"]) == (True, None, 1)
    assert [(each["label"], each["delta"]) for each in shown["entries"]] == [("cust-42", "2475000")]
    assert shown["memos"] == ["inv-7\x1b[2J"]
    with Reader(shop.path) as reader:
        text = readable(lookups.show(reader, signature))
    assert f"{WALLET} (cust-42): +2.475 {shop.usd.address}" in text
    assert f"withheld   0.025 {shop.usd.address}" in text
    assert "settled at position 1" in text
    assert "memo       inv-7\\x1b[2J" in text


def test_show_says_why_a_signature_is_not_there(shop):
    shop.faults.unlisted.add((hidden := shop.bank.deposit(WALLET, 5)).signature)
    shop.chain.submit(hidden)
    other = shop.pay(STRANGER, 5)
    shop.referee.overlooked.add(hidden.slot)
    shop.settle()
    shop.kill_journal()
    recent = shop.pay(WALLET, 9, shop.usd)
    expected = {
        other.signature: "not_watched",
        shop.early.signature: "before_origin",
        recent.signature: "not_yet_proven",
        hidden.signature: "missed",
        SIGNATURE: "unknown_to_node",
    }
    with Server(Node(shop.chain)) as server:
        for signature, why in expected.items():
            shown = run("show", signature, "--db", shop.path, "--rpc", server.rpc_url).json
            assert (shown["found"], shown["why"]) == (False, why), shown


def test_show_asks_no_node_unless_it_is_given_one(journal, monkeypatch):
    monkeypatch.setattr(Poster, "post", lambda *_: pytest.fail("it dialled"))
    journal.settle(notified("s", ORIGIN + 5))
    shown = run("show", SIGNATURE, "--db", journal.path).json
    assert shown["why"] == "not_in_journal"
    assert "with --rpc" in shown["detail"]


def test_show_refuses_an_address_for_a_signature(journal):
    ran = run("show", WALLET, "--db", journal.path)
    assert (ran.code, ran.out) == (1, "")
    assert "is not a signature" in ran.err


def test_show_gives_the_standing_event_and_the_retraction_of_the_earlier(journal):
    journal.hear(notified(SIGNATURE, ORIGIN))
    journal.retract(1, notified(SIGNATURE, ORIGIN + 1))
    shown = run("show", SIGNATURE, "--db", journal.path).json
    assert (shown["event"]["seq"], shown["entries"]) == (2, None)
    assert [(each["seq"], each["reason"]) for each in shown["retractions"]] == [(1, "moved")]


def test_each_events_fate_at_a_target(journal):
    journal.fill(7)
    journal.commit(
        Enrol("shop", "http://shop", "hash", "events", "earliest"),
        Freeze("shop", "event", 0, 0, [FrozenRow(n, n, b"{}") for n in range(1, 7)]),
        Delivered("shop", "event", 2, 2, "sha"),
        Bounced("shop", "event", 3, 1, 1, 400, "HTTP 400", "quarantine"),
        Bounced("shop", "event", 4, 1, 1, 400, "HTTP 400", "count"),
    )
    journal.retract(7)
    assert [[each.state for each in fates.of_event(journal.db, seq)] for seq in range(1, 8)] == [
        ["passed"],
        ["delivered"],
        ["dead_letter"],
        ["failing"],
        ["pending"],
        ["pending"],
        ["not_sent", "pending"],
    ]


def test_history_by_page_and_by_period(shop):
    def history(*flags):
        return run("history", WALLET, "--db", shop.path, *flags)

    rows = history("--transfers", "--no-logs").rows
    assert [row["signature"] for row in rows] == [tx.signature for tx in shop.paid]
    assert [row["entries"][0]["delta"] for row in rows] == ["2475000", "6", "1000000000"]
    seqs, slots = [row["seq"] for row in rows], [row["slot"] for row in rows]

    page = history("--limit", 2)
    assert [row["seq"] for row in page.rows] == seqs[:2]
    assert f"--after {seqs[1]}" in page.err
    assert [row["seq"] for row in history("--after", seqs[1]).rows] == seqs[2:]
    period = history("--since", slots[1], "--until", slots[2])
    assert ([row["seq"] for row in period.rows], period.err) == (seqs[1:2], "")
    assert "before the origin" in history("--since", "2001-01-01").err
    assert history("--until", "2001-01-01").rows == []
    assert "is empty" in history("--since", slots[2], "--until", slots[1]).err

    unknown = run("history", STRANGER, "--db", shop.path)
    assert (unknown.code, "does not watch" in unknown.err) == (1, True)
