"""Entries, transfers and memos, by each way of delivering."""

import json
from contextlib import closing

import pytest
from msgspec import convert
from msgspec.structs import replace

from reeflog import Entry, Retraction
from reeflog.messages.commands import Unwatch, Watch
from reeflog.messages.hydrate import GiveUp
from reeflog.messages.probe import Probed
from reeflog.messages.wallets import Watchlist
from reeflog.pipeline.records import of_transaction
from reeflog.simnet import Bank, Chain
from reeflog.solana.transaction import Transaction
from tests.delivery.webhooks.support import Desk
from tests.support.journals import notified, rows
from tests.support.payments import ALICE, BOB, USDC, payment, watch_wallets
from tests.support.stack import run

IDS = sorted([f"a:{ALICE}:SOL", f"a:{ALICE}:{USDC}", f"a:{BOB}:{USDC}"])


@pytest.fixture
def paid(tmp_path):
    with closing(Desk(tmp_path)) as desk:
        watch_wallets(desk)
        desk.hear(payment("a", 101))
        yield desk


def tail(journal, *flags):
    return run("tail", "--db", journal.path, "--transfers", *flags)


def ids(row):
    return sorted(entry["id"] for entry in row["entries"])


def test_a_row_gains_three_keys_and_is_otherwise_the_same(paid):
    [row], [plain] = tail(paid).rows, run("tail", "--db", paid.path).rows
    assert json.dumps(row) == json.dumps(row, sort_keys=True)
    assert tail(paid, "--outcome", "succeeded").rows == [row]
    assert ids(row) == IDS
    assert row.pop("memos") == ["inv-7"]
    moved = [(each["kind"], each["amount"], each["to"]) for each in row.pop("transfers")]
    assert moved == [("fee", "5000", None), ("transfer", "1500000", BOB)]
    del row["entries"]
    assert row == plain


@pytest.mark.parametrize("flags", [(), ("--outcome", "succeeded")])
def test_without_logs_it_leaves_out_the_envelope_too(paid, flags):
    [row], [brief] = (
        tail(paid, "--no-logs", *flags).rows,
        run("tail", "--db", paid.path, "--no-logs").rows,
    )
    assert row.keys() - brief.keys() == {"entries", "memos", "transfers"}


def test_python_and_a_webhook_get_what_tail_does(paid, receiver):
    [event] = rows(paid.mailbox.events(transfers=True))
    assert Entry(BOB, 6, "1500000", f"a:{BOB}:{USDC}", "cust-42", USDC) in event.entries
    assert (event.transfers[1].from_, event.memos) == (ALICE, ["inv-7"])
    hook = receiver.hook()
    paid.configure(hook.target(transfers=True))
    paid.hear(notified("b", 102))
    assert "--accounts" in paid.push(code=3)["error"]
    assert hook.items() == [tail(paid).rows[0] | {"type": "event"}]


@pytest.mark.parametrize("flags", [(), ("--with-accounts",)])
def test_it_waits_for_an_envelope_and_gives_nulls_if_there_will_be_none(paid, flags):
    paid.hear(notified("b", 102))
    held = tail(paid, *flags)
    assert (held.code, len(held.rows)) == (3, 1)
    paid.commit(GiveUp(2))
    row = tail(paid, *flags).rows[1]
    assert (row["entries"], row["transfers"], row["memos"]) == (None, None, None)


def test_a_wallet_has_its_entry_before_the_row_names_it(paid):
    """Each wallet's stream or listing reports a payment by itself, and a consumer reads it once."""
    paid.hear(replace(payment("b", 102), addresses=(ALICE,), owners=()))
    row = tail(paid).rows[1]
    assert row["addresses"] == [ALICE]
    assert ids(row) == [each.replace("a:", "b:", 1) for each in IDS]
    paid.retract(2)
    assert sorted(rows(paid.mailbox.retractions())[0].entry_ids) == ids(row)


def test_so_has_one_that_is_handed_a_token_account(paid):
    bank = Bank(chain := Chain())
    usd = bank.create_mint("usd")
    for funding in (bank.deposit(ALICE, 10**9), bank.deposit(ALICE, 500, usd)):
        chain.submit(funding)
    handover = chain.submit(bank.set_owner(ALICE, BOB, usd))
    chain.advance()
    paid.hear(of_transaction(convert(handover.result(), Transaction), Watchlist({ALICE})))
    entries = tail(paid).rows[1]["entries"]
    assert [each["delta"] for each in entries if each["address"] == BOB] == ["500"]


def test_a_wallet_that_is_added_later_gains_no_older_entry(tmp_path):
    with closing(Desk(tmp_path)) as desk:
        desk.commit(Watch([ALICE], wallet=True))
        desk.hear(replace(payment("a", 101), addresses=(ALICE,), owners=()))
        desk.commit(Probed(200, "genesis"), Watch([BOB], wallet=True))
        assert {entry["address"] for entry in tail(desk).rows[0]["entries"]} == {ALICE}


def test_removing_a_wallet_takes_no_entry_away(paid):
    paid.commit(Unwatch([ALICE, BOB]))
    assert ids(tail(paid).rows[0]) == IDS
    paid.commit(Watch([BOB]))
    assert ids(tail(paid).rows[0]) == IDS


def test_removing_a_plain_address_adds_no_entry(journal):
    journal.commit(Watch([ALICE]))
    journal.hear(payment("a", 101, watched=Watchlist({ALICE})))
    assert ids(tail(journal).rows[0]) == [f"a:{ALICE}:SOL"]
    journal.commit(Unwatch([ALICE]))
    assert ids(tail(journal).rows[0]) == [f"a:{ALICE}:SOL"]


def test_a_retraction_names_the_entries_that_it_takes_back(paid):
    paid.hear(notified("b", 102))
    paid.retract(1)
    paid.retract(2)
    changes = rows(paid.mailbox.changes())
    first, second = (each.entry_ids for each in changes if isinstance(each, Retraction))
    assert (sorted(first), second) == (IDS, None)
