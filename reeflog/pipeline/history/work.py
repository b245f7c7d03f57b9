"""Finding where the chain passes a time, by a search over the times of real blocks.

Slots have no fixed length, so nothing is worked out from one. A slot may be skipped, or listed with
no block, and a block may have no time. What cannot be read only leaves the answer wider.
"""

from msgspec.structs import replace

from reeflog.base.moments import Time
from reeflog.journal.proof.coverage import Span, subtract
from reeflog.messages.history import Dated, FindDate, ReadTime, TimedBlock, TimeRead
from reeflog.messages.wire import Outcome
from reeflog.runtime.jobs import Jobs
from reeflog.solana import blocks
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.rpc import Rpc

LISTED_SLOTS = 1000
BLOCKS_TRIED_MAX = 4
STEPS_MAX = 100  # It takes about 30 where every block has a time.
STRIDE_GROWTH = 16


def find_date(task: FindDate, rpc: Rpc) -> Outcome:
    if task.unread is None:
        first_kept = min(rpc.first_available_slot(), task.tip)
        return Outcome(rest=replace(task, first_kept=first_kept, unread=[(first_kept, task.tip)]))
    if not task.unread:
        return Outcome(_conclude(task, rpc))
    unread = [Span(*each) for each in task.unread]
    span = _next_to_read(task, unread)
    try:
        block, last_read = _first_timed(rpc, span)
    except RpcError as error:
        if error.reason is not Reason.HISTORY_MISSING:
            raise
        block, last_read = None, span.first  # A node prunes as the search goes on.
        task, span = replace(task, first_kept=span.first + 1), Span(0, span.last)
    if block is None:
        ruled_out = Span(span.first, last_read)
    elif block.block_time < task.time:
        task, ruled_out = replace(task, earlier=block), Span(0, block.slot)
    else:
        task, ruled_out = replace(task, later=block), Span(span.first, task.tip)
    left = [(first, last) for each in unread for first, last in subtract(each, [ruled_out])]
    steps = task.steps + 1
    return Outcome(rest=replace(task, unread=left if steps < STEPS_MAX else [], steps=steps))


def read_time(task: ReadTime, rpc: Rpc) -> Outcome:
    try:
        block, _ = _first_timed(rpc, Span(task.slot, task.tip))
    except RpcError as error:
        if error.reason is not Reason.HISTORY_MISSING:
            raise
        block = None
    return Outcome(TimeRead(task.slot, block))


def _next_to_read(task: FindDate, unread: list[Span]) -> Span:
    """Half of the widest part. It starts near the tip, since old blocks are slow to come."""
    first, last = max(unread, key=lambda each: each.last - each.first)
    middle = (first + last + 1) // 2
    if task.earlier is None:
        middle = max(middle, last - STRIDE_GROWTH * (task.tip - last) - LISTED_SLOTS)
    return Span(middle, last)


def _first_timed(rpc: Rpc, span: Span) -> tuple[TimedBlock | None, int]:
    """The first block with a time near the start of a span, and the last slot that was tried."""
    last = min(span.last, span.first + LISTED_SLOTS)
    slots = rpc.finalized_blocks(span.first, last)
    for slot in slots[:BLOCKS_TRIED_MAX]:
        if block := _timed(rpc, slot):
            return block, slot
    return None, slots[BLOCKS_TRIED_MAX] - 1 if len(slots) > BLOCKS_TRIED_MAX else last


def _timed(rpc: Rpc, slot: int) -> TimedBlock | None:
    header = blocks.header(rpc, slot)
    return TimedBlock(slot, header.block_time) if header and header.block_time else None


def _conclude(task: FindDate, rpc: Rpc) -> Dated:
    """The two blocks are read again, so that the checkpoint which follows vouches for them."""
    earlier, later = task.earlier, task.later
    for block in filter(None, (earlier, later)):
        if _timed(rpc, block.slot) != block:
            raise rpc.error(
                "getBlock", Reason.BAD_REPLY, f"block {block.slot} has changed its time"
            )
    if earlier:
        return Dated(task.time, earlier.slot + 1, earlier, later)
    if later is None:
        raise rpc.error("getBlock", Reason.BAD_REPLY, "its blocks have no times; give a slot")
    lack = (
        f"endpoint {rpc.endpoint.name} has no block from before {Time(task.time)}: "
        f"it starts at slot {task.first_kept}, at {Time(later.block_time)}"
    )
    return Dated(task.time, task.first_kept, None, later, lack if task.first_kept else None)


JOBS: Jobs = {FindDate: find_date, ReadTime: read_time}
