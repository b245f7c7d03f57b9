"""Tables in a real PostgreSQL, from a real validator's transactions."""

from collections import Counter

import pytest

from tests.conformance.programs import TOKEN
from tests.decoding.support import codama, number, tagged
from tests.delivery.postgres.support import Tables
from tests.support import postgres

# Here only root has a user id, so PostgreSQL gets another in a user namespace of its own.
AS_NOBODY = ("unshare", "--map-user=65534", "--map-group=65534")


@pytest.fixture
def tables(tmp_path):
    if not postgres.is_installed():
        pytest.skip(postgres.ABSENT)
    with postgres.Postgres("fsync=off", through=AS_NOBODY) as server:
        yield Tables(server.url(), tmp_path)


def token_idl():
    amount = {"name": "amount", "type": number("u64")}
    plain = tagged("transfer", 3, amount, accounts=["source", "destination", "authority"])
    decimals = {"name": "decimals", "type": number("u8")}
    accounts = ["source", "mint", "destination", "authority"]
    checked = tagged("transferChecked", 12, amount, decimals, accounts=accounts)
    return codama(plain, checked, publicKey=str(TOKEN))


def test_the_sink_agrees_with_the_ledger(deploy, validator, bank, judge, tables):
    deployment = deploy(validator, bank.shop, "--since-slot", bank.opened_slot).start()
    bank.land(*bank.traffic(100))
    truth = judge.check(deployment, bank.shop)
    deployment.until(lambda: tables.sink(deployment.db, idl=token_idl()).code == 0)

    rows = tables(
        """SELECT signature, slot, fee::bigint FROM reeflog.transactions, reeflog.progress
           WHERE slot BETWEEN complete_from_slot AND complete_through_slot"""
    )
    assert sorted(rows) == sorted((t.fact.signature, t.fact.slot, t.meta["fee"]) for t in truth)

    balance = validator.call("getBalance", str(bank.shop))["value"]
    assert tables.column("SELECT sum(delta) FROM reeflog.entries WHERE mint IS NULL") == [balance]

    succeeded = [landed.fact.signature for landed in truth if not landed.fact.err]
    options = {"encoding": "jsonParsed", "maxSupportedTransactionVersion": 1}
    parsed = Counter(
        (signature, info["destination"], int(info.get("tokenAmount", info)["amount"]))
        for signature in succeeded
        for result in [validator.call("getTransaction", signature, options)]
        for call in result["transaction"]["message"]["instructions"]
        if call["programId"] == str(TOKEN) and call["parsed"]["type"].startswith("transfer")
        for info in [call["parsed"]["info"]]
    )
    decoded = " UNION ALL ".join(
        f"SELECT signature, account_destination, amount FROM reeflog.instruction_{name}"
        for name in ("transfer", "transfer_checked")
    )
    assert Counter(tables(decoded)) == parsed != Counter()
