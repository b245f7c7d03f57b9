"""Reading a run of blocks, from each to its parent. Only a child can show that a slot was skipped.

Every link is seen in two replies, and so is a block that has nothing in it.
"""

from functools import partial

from reeflog.messages.blocks import Link, Scan, Scanned, Tie
from reeflog.messages.ingest import TxRecord
from reeflog.messages.wire import Outcome
from reeflog.pipeline.blocks.matching import Matcher, RawBlock, TooNew
from reeflog.runtime.jobs import Jobs
from reeflog.solana import blocks
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import BlockHeader, BlockSignatures
from reeflog.solana.rpc import Rpc

RECORDS_MAX = 4000  # A scan stops early past this many, since one commit takes them all.

_METHOD = "getBlock"


def scan(matcher: Matcher, task: Scan, rpc: Rpc) -> Outcome:
    """After a failure, the outcome has the blocks above it, and `rest` has the slots at fault."""
    version = matcher.catch_up(task.run, task.version)
    descent, failure = _Descent(task, rpc, matcher), None
    try:
        descent.run()
    except RpcError as error:
        failure = error.failure
    if failure and failure.reason == Reason.HISTORY_MISSING:
        pruned_through = min(rpc.first_available_slot() - 1, descent.checkpoint.slot)
        descent.at_fault = Scan(task.first_slot, max(pruned_through, descent.at_fault.last_slot))
    found = descent.result(version)
    if failure or not descent.starts_at_checkpoint:
        blocks.require_checkpoint(rpc)
    return Outcome(found, failure, descent.at_fault if failure else None)


def tie(task: Tie, rpc: Rpc) -> Outcome:
    _require_link(rpc, task.parent, task.block)
    blocks.require_checkpoint(rpc)
    return Outcome()


class _Descent:
    def __init__(self, task: Scan, rpc: Rpc, matcher: Matcher) -> None:
        assert rpc.checkpoint, "only a probed endpoint is given work"
        self.checkpoint = Link(rpc.checkpoint.slot, rpc.checkpoint.blockhash)
        self.starts_at_checkpoint = self.checkpoint.slot == task.last_slot
        self.at_fault = task  # Should the next call fail.
        self._task, self._rpc, self._matcher = task, rpc, matcher
        self._chain: list[Link] = []  # Newest first. The last has only been named by its child.
        self._last_slot = task.last_slot
        self._records: list[TxRecord] = []

    def run(self) -> None:
        chain = self._chain
        self._find_top()
        while chain[-1].slot >= self._task.first_slot and len(self._records) < RECORDS_MAX:
            self.at_fault = Scan(chain[-1].slot, chain[-1].slot)
            chain.append(self._read(chain[-1]))

    def result(self, version: int) -> Scanned | None:
        chain, name = self._chain[::-1], self._rpc.endpoint.name
        if len(chain) < 2 or (first := chain[0].slot + 1) > self._last_slot:
            return None
        if first < chain[1].slot:  # So far, one reply says that these slots were skipped.
            _require_link(self._rpc, chain[0], chain[1])
        records, voids = self._records, self._task.voids
        return Scanned(first, self._last_slot, chain, records, name, version, voids)

    def _find_top(self) -> None:
        rpc, first, last = self._rpc, self._task.first_slot, self._task.last_slot
        if self.starts_at_checkpoint:
            self._chain.append(self.checkpoint)
            return
        if header := blocks.header(rpc, last):
            self._chain.append(Link(last, header.blockhash))
            return
        horizon = min(last + blocks.CHILD_SPAN_SLOTS, self.checkpoint.slot)
        listed = rpc.finalized_blocks(first, horizon)
        child = min((slot for slot in listed if slot > last), default=None)
        header = None if child is None else blocks.header(rpc, child)
        if child and header and header.parent_slot <= last:
            self._chain += [Link(child, header.blockhash), _parent(child, header)]
            self._last_slot = child - 1
            return
        lowest = max((slot + 1 for slot in listed if slot < last), default=first)
        self.at_fault = Scan(lowest, child - 1 if child else horizon)
        detail = f"it gives no block of slots {lowest}-{self.at_fault.last_slot}"
        raise rpc.error(_METHOD, Reason.NO_BLOCK, detail)

    def _read(self, link: Link) -> Link:
        """Take in one block, and return its parent."""
        rpc, slot = self._rpc, link.slot
        block: RawBlock | None = rpc.block(slot, "full", "finalized", RawBlock)
        if block is None:
            raise rpc.error(_METHOD, Reason.NO_BLOCK, f"it does not give block {slot}")
        if block.blockhash != link.blockhash or (slot and block.parent_slot >= slot):
            raise rpc.error(_METHOD, Reason.BAD_REPLY, f"block {slot} does not link to the chain")
        if not block.transactions:  # A provider has been known to give full blocks as empty.
            again = rpc.block(slot, "signatures", "finalized", BlockSignatures)
            if again is None or again.signatures or again.blockhash != link.blockhash:
                raise rpc.error(_METHOD, Reason.BAD_REPLY, f"it gave block {slot} as empty once")
        try:
            self._records[:0] = self._matcher.match(slot, block)
        except TooNew as error:
            raise rpc.error(_METHOD, Reason.UNSUPPORTED_VERSION, str(error)) from None
        except (ValueError, RecursionError) as error:
            raise rpc.error(_METHOD, Reason.BAD_REPLY, f"in block {slot}: {error}") from None
        return _parent(slot, block)


def _parent(slot: int, header: BlockHeader) -> Link:
    """The genesis block names itself."""
    return Link(header.parent_slot if slot else -1, header.previous_blockhash)


def _require_link(rpc: Rpc, parent: Link, block: Link) -> None:
    header = blocks.header(rpc, block.slot)
    if header is None:
        raise rpc.error(_METHOD, Reason.NO_BLOCK, f"it no longer gives block {block.slot}")
    if (_parent(block.slot, header), header.blockhash) != (parent, block.blockhash):
        raise rpc.error(_METHOD, Reason.BAD_REPLY, f"two replies disagree on block {block.slot}")


def jobs(db_path: str) -> Jobs:
    return {Scan: partial(scan, Matcher(db_path)), Tie: tie}
