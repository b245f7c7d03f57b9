"""The recorded answers, which the simulated node is held to, are still what Agave says."""

import os

from solders.keypair import Keypair

from tests.conformance.bank import Bank
from tests.simnet.agave.interview import Interview, record, recorded
from tests.simnet.agave.questions import HEADER, HISTORY

WARP_SLOT = 2000


def stage(bank):
    """Land the scene's transactions, a block each, and name them."""
    validator, token = bank.validator, bank.token
    bank.table = bank.new_table(bank.shop, token.address)
    [first] = [
        row["signature"] for row in validator.call("getSignaturesForAddress", str(bank.shop))
    ]
    signatures = {"first": first}
    kinds = {"legacy": "sol", "v0": "v0", "foreign": "unrelated"}
    for name in ("legacy", "v0", "foreign", "lookup", "v1", "failed", "unexecuted"):
        draft, owner = bank.draft(kinds.get(name, name)), Keypair().pubkey()
        # These give each transaction inner instructions and token balances.
        customer = bank.customer.pubkey()
        draft.instructions[:0] = [
            token.open(customer, owner),
            token.transfer(customer, token.account(owner), 1),
        ]
        [signatures[name]] = bank.land(draft)
        if name == "legacy":
            holder = owner
    validator.finalize(validator.slot("processed") + 1)
    found = validator.call("getSignatureStatuses", list(signatures.values()), HISTORY)["value"]
    slots = {f"{name}_slot": each["slot"] for name, each in zip(signatures, found, strict=True)}
    del slots["foreign_slot"]
    return {
        **signatures,
        **slots,
        "address": str(bank.shop),
        "owner": str(holder),
        "account": str(token.account(holder)),
        "mint": str(token.address),
        "closed": str(Keypair().pubkey()),
        "genesis": validator.call("getGenesisHash"),
    }


def test_agave_gives_the_recorded_answers(installed):
    validator = installed
    validator.reset()
    bank = Bank(validator)
    scene = stage(bank)
    interview = Interview(validator.rpc, validator.ws, scene)
    scene["tip"] = validator.finalize()
    interview.ask("fresh")
    interview.ask_bodies()
    interview.ask_socket(lambda: bank.land(bank.draft("sol")))

    header = validator.call("getBlock", scene["v0_slot"], HEADER)
    validator.restart()
    scene["tip"] = validator.finalize()
    interview.ask("restarted")
    assert validator.call("getBlock", scene["v0_slot"], HEADER) == header

    scene["first_available"] = validator.prune(scene["v0_slot"] - 1)
    interview.ask("pruned")

    with validator.warped(WARP_SLOT):
        scene |= {"skipped": WARP_SLOT - 1, "unstored": WARP_SLOT}
        interview.ask("warped")

    if os.environ.get("REEFLOG_RECORD_ANSWERS"):
        record(interview.answers)
    assert interview.answers == recorded()
