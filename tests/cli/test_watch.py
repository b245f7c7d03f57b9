"""`watch` fetches the envelopes that its flags need, without being told to."""

import json
import subprocess

import pytest

from reeflog.simnet import Bank, address
from reeflog.simnet.keys import SYSTEM_PROGRAM
from tests.decoding.support import codama, number, tagged
from tests.support.waiting import until

WALLET = address("customer")


@pytest.fixture
def first_line(stack):
    """What it prints first, of a transfer of tokens to the wallet and then of one of SOL."""
    transfer = tagged("transferSol", 2, {"name": "lamports", "type": number("u64")})
    transfer["arguments"][0]["type"] = number("u32")
    idl = codama(transfer, tagged("other", 9), publicKey=SYSTEM_PROGRAM)
    (stack.directory / "system.json").write_text(json.dumps(idl))
    bank = Bank(stack.chain)
    usd = bank.create_mint("usd")
    stack.chain.submit(bank.deposit(WALLET, 1, usd))
    stack.chain.finalize()

    def watch(*flags):
        flags += ("--db", "new.db", "--rpc", stack.rpc, "--ws", stack.server.ws_url)
        options = {"cwd": stack.directory, "stdout": subprocess.PIPE}
        process = stack.spawn("watch", bank.faucet, *flags, **options)
        until(lambda: stack.server.subscribers)
        stack.chain.submit(bank.deposit(WALLET, 5, usd, memo="inv-7"))
        stack.chain.submit(bank.deposit(WALLET, 7_000_000))
        stack.tick()
        return json.loads(process.stdout.readline())

    return watch


def test_transfers(first_line):
    row = first_line("--transfers")
    assert row["memos"] == ["inv-7"]
    assert (row["transfers"][1]["amount"], row["transfers"][1]["to"]) == ("5", WALLET)


def test_items(first_line):
    item = first_line("--idl", "system.json", "--items", "instructions")
    assert (item["name"], item["fields"]) == ("transferSol", {"lamports": "7000000"})


def test_a_filter_by_instruction(first_line):
    row = first_line("--idl", "system.json", "--instruction", "transferSol")
    assert [each["args"] for each in row["decoded"]["instructions"]] == [{"lamports": "7000000"}]
