"""An archive that knows an anchor only among an address's own rows."""

from reeflog.messages.audit import Walk
from reeflog.pipeline.audit.work import step
from reeflog.solana.rpc import Rpc


def test_the_true_start_of_a_history_is_believed(world):
    first = world.chain.slot
    world.run(3)
    [oldest] = world.land()
    world.settle()
    world.faults.old_faithful = True
    [node] = world.engine.context.endpoints.nodes
    rpc, top = Rpc(node.endpoint, world.node.post, node.checkpoint), oldest.slot + 1

    walk, listed = Walk(world.db.fact("program"), first, top, node.tip, seek=top + 1), []
    while walk:
        outcome = step(walk, rpc)
        walk = outcome.rest
        listed += [entry.signature for entry in outcome.result.entries] if outcome.result else []
    assert listed == [oldest.signature]
