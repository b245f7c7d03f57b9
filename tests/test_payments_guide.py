"""The payments guide, from its first command to its last, with the real daemon."""

import csv
import os
import shlex
import subprocess
from contextlib import closing
from functools import partialmethod
from pathlib import Path

from reeflog import Mailbox
from reeflog.simnet import Bank
from reeflog.simnet.keys import address
from tests.support.stack import QUICK, run, toml
from tests.test_docs import blocks, commands

GUIDE = "docs/guides/payments.md"


def test_an_exchange_follows_the_guide(stack, monkeypatch):
    [wallets], [program] = blocks(GUIDE, "csv"), blocks(GUIDE, "python")
    init, add, start, show, history, reconcile, export = (
        command for block in blocks(GUIDE, "sh") for command in commands(block)
    )
    first, second = (row["address"] for row in csv.DictReader(wallets.splitlines()))
    chain, bank = stack.chain, Bank(stack.chain)
    usd, spam = bank.create_mint("usd", decimals=6), bank.create_mint("spam", decimals=0)
    doubted, changes = [], Mailbox.changes

    def caught_up(mailbox, *args, **options):
        return changes(mailbox, *args, **options | {"follow": False})

    def typed(command, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return [os.path.expandvars(word) for word in command]

    def done(command, **variables):
        ran = run(*typed(command, **variables))
        assert ran.code == 0, ran.err
        return ran

    def land(tx):
        chain.submit(tx)
        chain.advance()
        return tx

    def credited():
        exec(program, names := {"MINTS": {None, usd.address}, "look_into": doubted.append})
        with closing(names["ledger"]) as ledger:
            rows = ledger.execute("SELECT id, customer, amount FROM deposits WHERE stands")
            return {entry_id: (customer, int(amount)) for entry_id, customer, amount in rows}

    monkeypatch.setattr(Mailbox, "changes", partialmethod(caught_up))
    monkeypatch.chdir(stack.directory)
    Path(stack.db).unlink()
    Path("wallets.csv").write_text(wallets)
    Path("quick.toml").write_text(toml(QUICK))
    done(init, RPC_URL=stack.rpc)
    done(add)
    stack.daemon = stack.spawn(*typed(start), "--settings", "quick.toml", stdout=subprocess.PIPE)
    origin = stack.until(lambda: stack.status()["origin_slot"])

    payout = land(bank.pay_many(bank.faucet, {first: 100, second: 200}, usd))
    land(bank.deposit(first, 10**9))
    land(bank.deposit(first, 5, spam))
    astray = land(bank.deposit(address("someone else"), 300, usd))
    undone = land(bank.deposit(second, 400, usd))
    stack.settle()
    final = [("cust-42", 100), ("cust-42", 10**9), ("cust-43", 200)]
    assert sorted(credited().values()) == [*final, ("cust-43", 400)]
    for cursor in Path().rglob("deposits.*"):  # So everything is delivered again.
        cursor.unlink()
    assert len(credited()) == 4

    chain.roll_back(undone.slot - 1)
    stack.until(lambda: chain.advance() or stack.rows("reorgs"))
    stack.settle()
    deposits = credited()
    assert (sorted(deposits.values()), doubted) == (final, [undone.signature])

    shown = done(show, SIGNATURE=payout.signature).json
    assert sorted(entry["label"] for entry in shown["entries"]) == ["cust-42", "cust-43"]
    assert done(show, SIGNATURE=undone.signature).json["retractions"][0]["reason"] == "rollback"
    assert done(show, SIGNATURE=astray.signature).json["why"] == "not_watched"
    assert [row["signature"] for row in done(history, WALLET=second).rows] == [payout.signature]

    assert sum(row["status"] == "agrees" for row in done(reconcile).rows) >= 4
    done(export, FIRST_DAY=origin, NEXT_FIRST_DAY=stack.status()["complete_through_slot"])
    exported = csv.DictReader(Path("entries.csv").read_text("utf-8-sig").splitlines())
    assert {row["id"] for row in exported if row["mint"] != spam.address} == set(deposits)
    assert not stack.log("balance.broken")


def test_the_command_that_reconcile_names_mends_a_hidden_last_deposit(stack):
    wallet, bank = address("customer"), Bank(stack.chain)
    stack.run("address", "add", "--wallet", wallet)
    stack.start()
    stack.until(lambda: stack.status()["origin_slot"])
    stack.chain.submit(bank.deposit(wallet, 10**9))
    stack.faults.unlisted.add((hidden := bank.deposit(wallet, 5)).signature)
    stack.chain.submit(hidden)
    stack.chain.advance()
    stack.settle()
    stack.tick()
    stack.until(lambda: stack.run("history", wallet, "--transfers").code == 0)

    ran = stack.run("reconcile", wallet, "--rpc", stack.rpc)
    assert (ran.code, ran.rows[0]["status"]) == (3, "differs")
    mended = run(*shlex.split(ran.rows[0]["fix"].split("`")[1])[1:], "--rpc", stack.rpc)
    assert (mended.code, mended.rows[0]["closing"]) == (0, str(10**9 + 5))
    assert stack.run("show", hidden.signature).json["event"]["late"]
