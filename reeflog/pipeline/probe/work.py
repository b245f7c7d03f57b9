"""Finding an endpoint's newest block, and tying it to the journal's chain."""

from bisect import bisect_left
from contextlib import suppress

from msgspec.structs import replace

from reeflog.messages.probe import COUNTED_SLOTS_MAX, Contradiction, Probe, Probed
from reeflog.messages.wire import Outcome
from reeflog.runtime.jobs import Jobs
from reeflog.solana import blocks
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import BlockHeader, Checkpoint
from reeflog.solana.rpc import Rpc

COUNTING_CALLS_MAX = 16  # For a provider that lists few slots at a time.
NEAR_TIP_SLOTS = 500
STEPS_BACK = (1, 2, 4, 8, 16, 32, 64, 128)
BELOW_FIRST_CHECKPOINT_SLOTS = 300  # A rollback deeper still is followed by its events.


def probe(task: Probe, rpc: Rpc) -> Outcome:
    genesis, first_kept = task.expected_genesis, None
    if task.identify:
        genesis = _require_cluster(rpc, genesis)
        with suppress(RpcError):  # Unknown is safe: nothing is written off as pruned.
            first_kept = rpc.first_available_slot()

    tip = rpc.finalized_slot()
    reach = min(COUNTED_SLOTS_MAX, task.span_max * COUNTING_CALLS_MAX)
    base = task.base if task.base and 0 <= tip - task.base.slot < reach else None
    first = base.slot if base else max(tip + 1 - min(NEAR_TIP_SLOTS, task.span_max), 0)
    slots = [
        slot
        for start in range(first, tip + 1, task.span_max)
        for slot in rpc.finalized_blocks(start, min(start + task.span_max - 1, tip))
    ]
    count, header = _newest_given(rpc, slots, tip)
    top = rpc.checkpoint = Checkpoint(slots[count - 1], header.blockhash, header.block_height)
    if base and not (slots[0] == base.slot and blocks.is_unbroken(base.height, top.height, count)):
        base = None

    reached = [each for each in task.checkpoints if each.slot <= top.slot]
    shown = _shows(rpc, reached[-1], top) if reached else None
    if not shown:
        genesis = _require_cluster(rpc, genesis)
    undone_from = None
    if shown is False:
        if not _confirms(task, top):
            detail = f"its chain lacks the journal's block {reached[-1].slot}"
            failure = rpc.error("getBlock", Reason.OTHER_CHAIN, detail).failure
            seen = Contradiction(reached[-1].slot, top.slot)
            return Outcome(failure=failure, rest=replace(task, earlier=seen))
        undone_from = _fork_slot(rpc, reached, top)
    if not (base and shown):  # Nothing links the top to what came before, so it is read again.
        blocks.require_checkpoint(rpc)

    if first_kept is not None and first_kept > top.slot:
        first_kept = None
    unbroken_from = base.slot if base else min(header.parent_slot + 1, top.slot)
    identity = genesis if task.identify else None
    return Outcome(
        Probed(top.slot, identity, first_kept, top, unbroken_from, undone_from, header.block_time)
    )


def _require_cluster(rpc: Rpc, expected: str | None) -> str:
    genesis = rpc.genesis_hash()
    if expected not in (None, genesis):
        detail = f"its genesis hash is {genesis}, and the journal's is {expected}"
        raise rpc.error("getGenesisHash", Reason.WRONG_CLUSTER, detail)
    return genesis


def _newest_given(rpc: Rpc, slots: list[int], tip: int) -> tuple[int, BlockHeader]:
    """How many of the slots to go by, and the header of the last.

    getBlock waits for the node's index writer, which may be behind its root. A listing does not.
    """
    for count in sorted({max(len(slots) + 1 - back, 1) for back in STEPS_BACK if slots})[::-1]:
        try:
            if header := blocks.header(rpc, slots[count - 1]):
                return count, header
        except RpcError as error:
            if error.reason is not Reason.NODE_BEHIND or count == 1:
                raise
    raise rpc.error("getBlock", Reason.NO_BLOCK, f"it gives no block near its tip, slot {tip}")


def _shows(rpc: Rpc, checkpoint: Checkpoint, top: Checkpoint) -> bool | None:
    if checkpoint.slot == top.slot:
        return checkpoint.blockhash == top.blockhash
    return blocks.shows(rpc, checkpoint, top.slot)


def _confirms(task: Probe, top: Checkpoint) -> bool:
    """It takes two probes, and a chain that is growing or is the longer one."""
    earlier, newest = task.earlier, task.checkpoints[-1]
    return earlier is not None and (top.slot > earlier.tip or top.slot >= newest.slot)


def _fork_slot(rpc: Rpc, checkpoints: list[Checkpoint], top: Checkpoint) -> int:
    """The slot after the last checkpoint that still stands."""
    kept = bisect_left(checkpoints[:-1], True, key=lambda each: _shows(rpc, each, top) is False)
    if kept:
        return checkpoints[kept - 1].slot + 1
    return max(checkpoints[0].slot - BELOW_FIRST_CHECKPOINT_SLOTS, 0)


JOBS: Jobs = {Probe: probe}
