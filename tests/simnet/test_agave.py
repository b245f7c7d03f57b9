"""The simulated node answers as Agave does. `./dev conformance` keeps the recording true."""

import pytest

from reeflog.simnet import PROGRAM, Bank, Chain, Node, Server, Traffic, address
from tests.simnet.agave.interview import Interview, recorded

TRANSACTIONS = {
    "first": {"version": "legacy"},
    "legacy": {"version": "legacy"},
    "v0": {"version": 0},
    "foreign": {"version": "legacy"},
    "lookup": {"via_lookup": True},
    "v1": {"version": 1},
    "failed": {"version": "legacy", "err": "InvalidRentPayingAccount"},
    "unexecuted": {"version": "legacy", "executed": False},
}


def stage(chain, traffic):
    bank, owner = Bank(chain), address("owner")
    mint = bank.create_mint("mint")
    chain.submit(bank.deposit(owner, 1, mint))
    scene = {
        "address": PROGRAM,
        "owner": owner,
        "account": mint.account_of(owner),
        "mint": mint.address,
        "closed": address("closed"),
        "genesis": chain.genesis_hash,
    }
    for name, made in TRANSACTIONS.items():
        tx = chain.submit(traffic.make(address(name) if name == "foreign" else PROGRAM, **made))
        chain.advance()
        scene |= {name: tx.signature, f"{name}_slot": tx.slot}
    chain.finalize()
    return scene | {"tip": chain.parent(chain.finalized_slot + 1)}


@pytest.mark.parametrize("finality_lag", [32, 0])
def test_the_simulated_node_gives_agaves_answers(finality_lag):
    chain, traffic = Chain(finality_lag=finality_lag), Traffic()
    scene, node = stage(chain, traffic), Node(chain)

    def land():
        chain.submit(traffic.make())
        chain.advance()

    with Server(node) as server:
        interview = Interview(server.rpc_url, server.ws_url, scene)
        interview.ask("fresh")
        interview.ask_bodies()
        interview.ask_socket(land)
        interview.ask("restarted")

        scene["first_available"] = node.faults.first_available_slot = scene.pop("foreign_slot")
        interview.ask("pruned")

        node.faults.first_available_slot = 0
        scene["skipped"] = next(slot for slot in range(1000) if not chain.has_block(slot))
        scene["unstored"] = chain.parent(scene["skipped"])
        node.faults.hidden_blocks = {scene["unstored"]: None}
        interview.ask("warped")

    assert interview.answers == recorded()
