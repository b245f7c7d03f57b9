"""Running any task: the one entry for workers, one-shot commands and simulations."""

from collections.abc import Sequence
from typing import assert_never

from reeflog.messages.audit import Order, Walk
from reeflog.messages.hydrate import Enrich, Hydrate
from reeflog.messages.probe import Probe
from reeflog.messages.reorg import Examine
from reeflog.messages.seal import Seal
from reeflog.messages.webhooks import Push
from reeflog.messages.wire import Outcome, Task
from reeflog.pipeline.audit import work as audit
from reeflog.pipeline.hydrate import enrich
from reeflog.pipeline.hydrate import work as hydrate
from reeflog.pipeline.reorg import work as reorg
from reeflog.pipeline.seal import work as seal
from reeflog.solana.failures import RpcError
from reeflog.solana.rpc import Rpc


def run(task: Task, rpcs: Sequence[Rpc]) -> Outcome:
    """The first endpoint does the work. Any others are witnesses for a retraction."""
    try:
        match task:
            case Probe():
                return audit.probe(rpcs[0], task)
            case Walk():
                return audit.step(rpcs[0], task)
            case Order():
                return audit.order(rpcs[0], task)
            case Hydrate():
                return hydrate.hydrate(rpcs[0], task)
            case Enrich():
                return enrich.enrich(rpcs[0], task)
            case Seal():
                return seal.seal(rpcs[0], task)
            case Examine():
                return reorg.examine(rpcs, task)
            case Push():
                raise AssertionError("a push calls no node")
            case _:
                assert_never(task)
    except RpcError as error:
        return Outcome(failure=error.failure)
