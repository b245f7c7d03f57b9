"""Entries and transfers, against the node's own parse and its balances."""

import csv
import io
from collections import Counter

from solders.keypair import Keypair

from tests.conformance.bank import SOL, Draft
from tests.conformance.programs import WRAPPED_SOL
from tests.support.transfers import assert_add_up, assert_agree, node_memos

KINDS = (
    "sol",
    "token",
    "token_2022",
    "memo",
    "lookup",
    "v1",
    "wrap",
    "close",
    "set_owner",
    "failed",
)
PARSED = {"encoding": "jsonParsed", "maxSupportedTransactionVersion": 1}


def test_transfers_agree_with_the_node(deploy, validator, bank):
    shop = str(bank.shop)
    deployment = deploy(validator, Keypair().pubkey())
    flags = "--wallet", shop, "--since-slot", bank.opened_slot
    assert deployment.run("address", "add", *flags).code == 0
    deployment.start()
    bank.fund(bank.shop, SOL)
    signatures = bank.land(*map(bank.draft, KINDS))
    holdings = {mint: mint.account(bank.shop) for mint in bank.mints}
    unwrap = WRAPPED_SOL.close(bank.shop, holdings.pop(WRAPPED_SOL), bank.shop)
    signatures += bank.land(Draft([unwrap], [bank.shopkeeper]))
    tip = validator.finalize()
    exporting = "export", "entries", "--address", shop, "--until", f"slot:{tip + 1}"
    deployment.until(lambda: deployment.run(*exporting).code == 0)

    rows = deployment.run("tail", "--settled", "--transfers").rows
    assert {row["signature"] for row in rows} >= set(signatures)
    results = validator.results("getTransaction", [[row["signature"], PARSED] for row in rows])
    for row, result in zip(rows, results, strict=True):
        assert_agree(row["transfers"], result)
        assert_add_up(row["transfers"], result)
        assert_add_up(row["transfers"], result, by="owner")
        assert row["memos"] == node_memos(result)
    moved = [each for row in rows for each in row["transfers"]]
    assert {each["kind"] for each in moved} == {
        "fee",
        "transfer",
        "wrap",
        "unwrap",
        "close",
        "owner",
    }
    assert any(int(each["withheld"]) for each in moved)

    credited = Counter()
    for line in csv.DictReader(io.StringIO(deployment.run(*exporting).out)):
        credited[line["mint"]] += int(line["delta"])
    assert credited.pop("") == validator.call("getBalance", shop)["value"]
    assert credited.pop(str(WRAPPED_SOL.address)) == 0
    assert credited.keys() == {str(mint.address) for mint in holdings}
    for mint, amount in credited.items():
        owned = validator.call("getTokenAccountsByOwner", shop, {"mint": mint}, PARSED)["value"]
        held = (each["account"]["data"]["parsed"]["info"]["tokenAmount"] for each in owned)
        assert amount == sum(int(each["amount"]) for each in held)
