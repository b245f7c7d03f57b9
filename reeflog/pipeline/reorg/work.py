"""Trying a suspect. It falls only on positive evidence from the finalized chain.

Denials are not evidence: getTransaction and getSignatureStatuses read the same stores, and a
lagging node or a failed archive makes both answer null for a real payment.
"""

from reeflog.messages.ingest import TxRecord
from reeflog.messages.reorg import Examine, Falls, Review, Stands, Undecided, Verdict
from reeflog.messages.seal import Claim
from reeflog.messages.wire import Outcome
from reeflog.pipeline import records
from reeflog.pipeline.seal.work import read_status, seal
from reeflog.runtime.jobs import Jobs
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import err_text
from reeflog.solana.rpc import Rpc

NEXT_BLOCK_SPAN_SLOTS = 5000

_UNREADABLE = (Reason.UNSUPPORTED_VERSION, Reason.TOO_LARGE)


def examine(task: Examine, *rpcs: Rpc) -> Outcome:
    """Unless one endpoint clears the event, ask the others: any of them can save it."""
    verdicts = []
    for rpc in rpcs:
        verdict = _examine(rpc, task)
        if isinstance(verdict, Stands):
            return Outcome(verdict)
        verdicts.append(verdict)
    falls = [verdict for verdict in verdicts if isinstance(verdict, Falls)]
    # An endpoint that has the true transaction knows more than one that only lacks the false.
    return Outcome(max(falls, key=lambda each: each.truth is not None) if falls else verdicts[0])


def _examine(rpc: Rpc, task: Examine) -> Verdict:
    claim = task.claim
    try:
        transaction = rpc.transaction(claim.signature, "finalized")
        denied = transaction is None
    except RpcError as error:
        if error.reason not in _UNREADABLE:
            raise
        transaction, denied = None, False
    if transaction and transaction.meta:
        return _compare(claim, records.of_transaction(transaction, task.watched), rpc.endpoint.name)

    node_slot, [status] = rpc.statuses([claim.signature])
    if read_status(claim, status, node_slot) == "finalized":
        return Stands(claim.seq)
    if status and status.finalized and not denied:
        # The node has the transaction, in a form that we cannot read. Its status is all there is.
        truth = TxRecord(claim.signature, status.slot, err_text(status.err), (), None, False)
        return _compare(claim, truth, rpc.endpoint.name)
    if status or not denied:
        return Undecided(claim.seq, "the node knows the signature, but gives no finalized copy")
    try:
        return _read_blocks(rpc, claim)
    except RpcError as error:
        if error.reason is not Reason.HISTORY_MISSING:
            raise
        return Undecided(claim.seq, error.detail, pruned=True)


def _compare(claim: Claim, truth: TxRecord, endpoint: str) -> Verdict:
    if truth.slot != claim.slot:
        return Falls(claim.seq, "moved", f"finalized in slot {truth.slot}", endpoint, truth)
    if not truth.matches(claim.slot, claim.err):
        detail = f"finalized with err {truth.err or 'null'}"
        return Falls(claim.seq, "mismatch", detail, endpoint, truth)
    if not truth.addresses:
        detail = "the finalized transaction mentions none of the event's addresses"
        return Falls(claim.seq, "mismatch", detail, endpoint, truth)
    return Stands(claim.seq, truth.addresses)


def _read_blocks(rpc: Rpc, claim: Claim) -> Verdict:
    slot = claim.slot
    signatures = rpc.block_signatures(slot)
    if signatures is not None:
        if claim.signature not in signatures:
            detail = f"the finalized block at slot {slot} does not hold it"
            return Falls(claim.seq, "dropped", detail, rpc.endpoint.name)
        if claim.sealed:
            return Stands(claim.seq)
        return Undecided(claim.seq, "the block holds it, but the node does not give its err")

    # "No block" is also what a node says of a block that it has lost. Only a child can tell.
    later = rpc.finalized_blocks(slot + 1, slot + NEXT_BLOCK_SPAN_SLOTS)
    parent = rpc.parent_slot(later[0]) if later else None
    if parent is not None and parent < slot:
        detail = f"slot {slot} was skipped: finalized block {later[0]} has parent {parent}"
        return Falls(claim.seq, "dropped", detail, rpc.endpoint.name)
    return Undecided(claim.seq, f"no finalized block shows what became of slot {slot}", denied=True)


JOBS: Jobs = {Examine: examine, Review: seal}
