"""A wallet's balances chain up on a real ledger, and end at the validator's own."""

from tests.conformance.bank import KINDS


def test_reconcile_agrees_with_the_validator(deploy, validator, bank):
    shop = str(bank.shop)
    deployment = deploy(validator, bank.shop, "--since-slot", bank.opened_slot)
    assert deployment.run("address", "add", "--wallet", shop).code == 0
    deployment.start()
    signatures = bank.land(*map(bank.draft, KINDS), *bank.traffic(60))
    tip = validator.finalize()
    deployment.until(lambda: deployment.status()["complete_through_slot"] >= tip)
    deployment.until(lambda: deployment.run("history", shop, "--transfers").code == 0)

    ran = deployment.run("reconcile", shop, "--settings", deployment.settings)
    assert ran.code == 0, ran.err
    assert {row["mint"] for row in ran.rows} >= {None, *(str(mint.address) for mint in bank.mints)}
    for row in ran.rows:
        assert (row["status"], row["breaks"]) == ("agrees", [])
        assert int(row["opening"]) + int(row["changes"]) == int(row["node"])
    lamports = validator.call("getBalance", shop, {"commitment": "finalized"})["value"]
    assert ran.rows[0]["node"] == str(lamports)

    unrelated = next(each for each in signatures if bank.landed[each] == "unrelated")
    assert deployment.run("show", unrelated, "--rpc", validator.rpc).json["why"] == "not_watched"
    assert not deployment.log("balance.broken")
