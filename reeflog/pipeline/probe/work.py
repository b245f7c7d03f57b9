"""Asking an endpoint where it stands."""

from contextlib import suppress

from reeflog.messages.probe import Probe, Probed
from reeflog.messages.wire import Outcome
from reeflog.runtime.jobs import Jobs
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.rpc import Rpc


def probe(task: Probe, rpc: Rpc) -> Outcome:
    genesis = rpc.genesis_hash() if task.identify else None
    if genesis and task.expected_genesis not in (None, genesis):
        detail = f"its genesis hash is {genesis}, and the journal's is {task.expected_genesis}"
        raise rpc.error("getGenesisHash", Reason.WRONG_CLUSTER, detail)
    first_kept = None
    if task.identify:
        with suppress(RpcError):  # Unknown is safe: nothing is written off as pruned.
            first_kept = rpc.first_available_slot()
    return Outcome(Probed(rpc.finalized_slot(), genesis, first_kept))


JOBS: Jobs = {Probe: probe}
