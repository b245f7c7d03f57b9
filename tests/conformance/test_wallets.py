"""A wallet's token deposits, most of which do not have the wallet among their keys."""

import pytest
from solders.keypair import Keypair

from tests.conformance.bank import Draft


@pytest.mark.parametrize("audit", ["index", "blocks"])
def test_every_token_deposit_of_a_wallet_arrives(deploy, validator, bank, audit):
    deployment = deploy(validator, Keypair().pubkey(), audit=audit).start()
    wallet, side, customer = Keypair().pubkey(), Keypair(), bank.customer.pubkey()
    added = deployment.run("address", "add", "--wallet", str(wallet))
    assert added.code == 0, added.err
    signatures = []

    def land(*instructions, cosigners=()):
        signatures.extend(bank.land(Draft(list(instructions), [bank.customer, *cosigners])))

    def settle():
        tip = validator.finalize()
        deployment.until(lambda: deployment.status()["complete_through_slot"] >= tip)

    mints = (bank.token, bank.token_2022)
    for mint in mints:
        land(mint.open(customer, wallet), mint.transfer(customer, mint.account(wallet), 1000))
    land(*bank.token.open_at(customer, side.pubkey(), wallet), cosigners=[side])
    for amount in (2000, 3000):  # Before the accounts can be known, and after.
        land(bank.token.transfer(customer, side.pubkey(), amount))
        for mint in mints:
            land(mint.transfer(customer, mint.account(wallet), amount))
        bank.land(*bank.traffic(10))
        settle()

    deployment.until(lambda: len(deployment.tailed("settled")) >= len(signatures))
    rows = deployment.run("tail", "--settled", "--with-accounts").rows
    seen = [(row["signature"], row["addresses"], row["late"]) for row in rows]
    assert seen == [(signature, [str(wallet)], False) for signature in signatures]
    named = [str(wallet) in {key["address"] for key in row["accounts"]["accounts"]} for row in rows]
    assert named == [True] * 2 + [False] * 7
    verified = deployment.run("verify", "--settings", deployment.settings).json
    assert (verified["complete"], verified["missing_count"]) == (True, 0), verified
    deployment.until(lambda: deployment.run("health").code == 0)
