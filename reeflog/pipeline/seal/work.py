"""Putting a batch of events to getSignatureStatuses. This can seal or doubt, but never retract."""

from typing import Literal

from msgspec.structs import replace

from reeflog.messages.ingest import same_err
from reeflog.messages.seal import Checked, Claim, Seal
from reeflog.messages.wire import Outcome
from reeflog.runtime.jobs import Jobs
from reeflog.solana import blocks
from reeflog.solana.failures import RpcError
from reeflog.solana.replies import Status, err_text
from reeflog.solana.rpc import Rpc

Reading = Literal["finalized", "confirmed", "doubted", "unknown", "undecided"]


def read_status(claim: Claim, status: Status | None, node_slot: int) -> Reading:
    if status is None:
        return "undecided" if node_slot < claim.slot else "unknown"
    if status.slot == claim.slot and same_err(err_text(status.err), claim.err):
        if status.finalized:
            return "finalized"
        return "undecided" if claim.sealed else "confirmed"
    return "doubted" if status.finalized or claim.sealed else "undecided"


def seal(task: Seal, rpc: Rpc) -> Outcome:
    node_slot, statuses = rpc.statuses([claim.signature for claim in task.claims])
    checked = Checked([], [], [], [], [])
    lookups_left = task.lookups
    failure, left = None, []
    for claim, status in zip(task.claims, statuses, strict=True):
        reading: str = read_status(claim, status, node_slot)
        if reading == "unknown" and claim.slot < task.first_kept:
            reading = "undecided"
        elif reading == "unknown":
            reading = "doubted"
            if not claim.sealed and (failure or not lookups_left):
                left.append(claim)
            elif not claim.sealed:
                lookups_left -= 1
                try:
                    found = rpc.transaction(claim.signature, "confirmed")
                except RpcError as error:
                    reading, failure = "undecided", error.failure
                else:
                    reading = "denied" if found is None else "doubted"
        getattr(checked, reading).append(claim.seq)
    if checked.doubted or checked.denied:
        blocks.require_checkpoint(rpc)
    return Outcome(checked, failure, replace(task, claims=left) if left else None)


JOBS: Jobs = {Seal: seal}
