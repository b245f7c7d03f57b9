import pytest

from reeflog.base.http import Reply
from reeflog.base.settings import Endpoint
from reeflog.messages.audit import Walk
from reeflog.pipeline.audit.work import step
from reeflog.simnet import Chain, Faults, Node, Traffic
from reeflog.simnet.keys import SYSTEM_PROGRAM
from reeflog.solana.failures import RpcError
from reeflog.solana.replies import Checkpoint
from reeflog.solana.rpc import Rpc


def test_the_oldest_slot_of_a_pruned_ledger_is_not_proven_for_a_reserved_key():
    """minimumLedgerSlot names that slot, but the node lists none of its transactions."""
    chain, traffic = Chain(), Traffic()
    oldest, served = traffic.make(), traffic.make()
    for tx in (oldest, served):
        chain.submit(tx)
        chain.advance()
    chain.finalize()
    node = Node(chain, Faults(first_available_slot=served.slot))
    checkpoint = Checkpoint(served.slot, chain.blockhash(served.slot), None)
    endpoint = Endpoint(rpc="http://127.0.0.1:1", name="primary")
    rpc = Rpc(endpoint, lambda body: Reply(*node.handle(body)[:2]), checkpoint)

    walk, listed_from = Walk(SYSTEM_PROGRAM, oldest.slot, served.slot, chain.finalized_slot), []
    with pytest.raises(RpcError, match="history_missing"):
        while walk:
            outcome = step(walk, rpc)
            listed_from += [outcome.result.first_slot] if outcome.result else []
            walk = outcome.rest
    assert min(listed_from) == served.slot
