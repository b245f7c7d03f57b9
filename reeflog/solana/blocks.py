"""What finalized blocks show: which chain a node is on, and what became of a slot."""

from typing import NamedTuple

from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import BlockHeader, BlockSignatures, Checkpoint
from reeflog.solana.rpc import Rpc

CHILD_SPAN_SLOTS = 5000
NARROW_SLOTS = 5  # The fewest that a provider is known to take in one call.
NARROW_CALLS_MAX = 20


class Contents(NamedTuple):
    signatures: frozenset[str]
    absence: str  # Why any other signature is not in that slot.


def header(rpc: Rpc, slot: int) -> BlockHeader | None:
    """None if the node gives no finalized block, which does not prove a skipped slot."""
    found: BlockHeader | None = rpc.block(slot, "none", "finalized", BlockHeader)
    return found


def first_listed(rpc: Rpc, first: int, last: int) -> int | None:
    """The first finalized block of these slots. If their number is refused, it tries a few."""
    try:
        return min(rpc.finalized_blocks(first, last), default=None)
    except RpcError as error:
        if error.reason is not Reason.TOO_MANY_KEYS:
            raise
    for start in range(first, last + 1, NARROW_SLOTS)[:NARROW_CALLS_MAX]:
        if slots := rpc.finalized_blocks(start, min(start + NARROW_SLOTS - 1, last)):
            return slots[0]
    return None


def child(rpc: Rpc, slot: int) -> tuple[int, BlockHeader] | None:
    """The next finalized block that the node lists."""
    later = first_listed(rpc, slot + 1, slot + CHILD_SPAN_SLOTS)
    return (later, found) if later and (found := header(rpc, later)) else None


def require_checkpoint(rpc: Rpc) -> None:
    """Call after reading evidence. It counts only if the node is still on the journal's chain."""
    assert rpc.checkpoint, "only a probed endpoint is given work"
    slot, blockhash = rpc.checkpoint.slot, rpc.checkpoint.blockhash
    found = header(rpc, slot)
    if found is None:
        raise rpc.error("getBlock", Reason.NODE_BEHIND, f"it no longer gives block {slot}")
    if found.blockhash != blockhash:
        detail = f"its block {slot} is now {found.blockhash}, and was {blockhash}"
        raise rpc.error("getBlock", Reason.OTHER_CHAIN, detail)


def shows(rpc: Rpc, checkpoint: Checkpoint, tip: int) -> bool | None:
    """Whether the node's chain has this block. None if it keeps nothing of that slot."""
    slot = checkpoint.slot
    try:
        if found := header(rpc, slot):
            return found.blockhash == checkpoint.blockhash
    except RpcError as error:
        if error.reason is not Reason.HISTORY_MISSING:
            raise
        return None
    if (later := child(rpc, slot)) is None:
        if tip > slot + CHILD_SPAN_SLOTS:
            return None
        raise rpc.error("getBlock", Reason.NO_BLOCK, f"it gives neither block {slot} nor the next")
    _, found = later
    if found.parent_slot > slot:
        return None
    return (found.parent_slot, found.previous_blockhash) == (slot, checkpoint.blockhash)


def contents(rpc: Rpc, slot: int) -> Contents | None:
    """What a slot holds, if its block and the next one agree on it.

    "No block" is also what a node says of a block that it has lost. Only a child can tell.
    """
    block = rpc.block(slot, "signatures", "finalized", BlockSignatures)
    if block and not block.signatures:  # A provider has been known to give full blocks as empty.
        block = rpc.block(slot, "signatures", "finalized", BlockSignatures)
    if (later := child(rpc, slot)) is None:
        return None
    child_slot, link = later
    if block and link.previous_blockhash == block.blockhash:
        absence = f"the finalized block at slot {slot} does not hold it"
        return Contents(frozenset(block.signatures), absence)
    if block is None and link.parent_slot < slot:
        how = f"finalized block {child_slot} has parent {link.parent_slot}"
        return Contents(frozenset(), f"slot {slot} was skipped: {how}")
    return None


def is_unbroken(first_height: int | None, last_height: int | None, blocks: int) -> bool:
    """Whether so many blocks are all that there are from one height through another."""
    return first_height is not None and last_height == first_height + blocks - 1
