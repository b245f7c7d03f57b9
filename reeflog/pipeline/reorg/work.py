"""Trying a suspect. It falls only on positive evidence from the finalized chain.

Denials are not evidence: getTransaction and getSignatureStatuses read the same stores, and a
lagging node or a failed archive makes both answer null for a real payment.
"""

from reeflog.messages.ingest import TxRecord
from reeflog.messages.reorg import (
    Denied,
    Examine,
    Falls,
    Judged,
    ReadBlock,
    Review,
    Stands,
    Undecided,
    Verdict,
)
from reeflog.messages.seal import Claim
from reeflog.messages.wire import Outcome
from reeflog.pipeline import records
from reeflog.pipeline.seal.work import read_status, seal
from reeflog.runtime.jobs import Jobs
from reeflog.solana import blocks
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import err_text
from reeflog.solana.rpc import Rpc

_UNREADABLE = (Reason.UNSUPPORTED_VERSION, Reason.TOO_LARGE)


def examine(task: Examine, *rpcs: Rpc) -> Outcome:
    """Unless one endpoint clears the event, ask the others: any of them can save it."""
    answers = []
    for rpc in rpcs:
        answer = _examine(rpc, task)
        if isinstance(answer, Stands):
            return Outcome(answer)
        if isinstance(answer, Falls):
            blocks.require_checkpoint(rpc)
        answers.append(answer)
    return Outcome(min(answers, key=lambda each: (Falls, Denied, Undecided).index(type(each))))


def read_block(task: ReadBlock, *rpcs: Rpc) -> Outcome:
    slot = task.claims[0].slot
    shown, pruned = {}, None
    for rpc in rpcs:
        try:
            if contents := blocks.contents(rpc, slot):
                blocks.require_checkpoint(rpc)
                shown[rpc.endpoint.name] = contents
        except RpcError as error:
            if error.reason is not Reason.HISTORY_MISSING:
                raise
            pruned = error.detail

    def judge(claim: Claim) -> Verdict:
        if any(claim.signature in contents.signatures for contents in shown.values()):
            return _in_its_block(claim)
        for name, contents in shown.items():
            return Falls(claim.seq, "dropped", contents.absence, name)
        return Undecided(claim.seq, pruned or _unshown(slot), pruned is not None)

    return Outcome(Judged([judge(claim) for claim in task.claims]))


def _examine(rpc: Rpc, task: Examine) -> Verdict | Denied:
    claim, name = task.claim, rpc.endpoint.name
    try:
        transaction = rpc.transaction(claim.signature, "finalized")
        denied = transaction is None
    except RpcError as error:
        if error.reason not in _UNREADABLE:
            raise
        transaction, denied = None, False
    truth = None
    if transaction and transaction.is_whole:
        truth = records.of_transaction(transaction, task.watched)
        if isinstance(verdict := _compare(claim, truth, name), Stands):
            return verdict

    node_slot, [status] = rpc.statuses([claim.signature])
    if status is None and denied:
        return Denied(claim.seq)
    if truth is None and read_status(claim, status, node_slot) == "finalized":
        return Stands(claim.seq)
    if denied or not (status and status.finalized):
        return Undecided(claim.seq, "the node knows the signature, but gives no finalized copy")
    # If the transaction is in a form that we cannot read, its status is all there is.
    truth = truth or TxRecord(claim.signature, status.slot, err_text(status.err), (), None, False)
    if not truth.matches(status.slot, err_text(status.err)):
        return Undecided(claim.seq, "the node's two look-ups disagree")
    # The chain may record a signature again in a later block, as failed.
    if truth.slot > claim.slot and truth.err:
        if (contents := blocks.contents(rpc, claim.slot)) is None:
            return Undecided(claim.seq, _unshown(claim.slot))
        if claim.signature in contents.signatures:
            return _in_its_block(claim)
    return _compare(claim, truth, name)


def _compare(claim: Claim, truth: TxRecord, endpoint: str) -> Verdict:
    if truth.slot != claim.slot:
        return Falls(claim.seq, "moved", f"finalized in slot {truth.slot}", endpoint, truth)
    if not truth.matches(claim.slot, claim.err):
        detail = f"finalized with err {truth.err or 'null'}"
        return Falls(claim.seq, "mismatch", detail, endpoint, truth)
    if not truth.addresses:
        detail = "the finalized transaction mentions none of the event's addresses"
        return Falls(claim.seq, "mismatch", detail, endpoint, truth)
    return Stands(claim.seq, truth.addresses, truth.owners)


def _in_its_block(claim: Claim) -> Verdict:
    if claim.sealed:
        return Stands(claim.seq)
    return Undecided(claim.seq, "the block holds it, but the node does not give its err")


def _unshown(slot: int) -> str:
    return f"no finalized block shows what became of slot {slot}"


JOBS: Jobs = {Examine: examine, ReadBlock: read_block, Review: seal}
