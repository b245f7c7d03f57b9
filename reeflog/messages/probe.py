"""The probe's task and result."""

from reeflog.messages.base import BaseResult, BaseTask, Cost, ProofResult, Tagged
from reeflog.solana.replies import Checkpoint

COUNTED_SLOTS_MAX = 5000  # Further back than this, a survey does the counting.


class Contradiction(Tagged, frozen=True):
    """A node of the journal's cluster showed another chain than the journal's."""

    slot: int  # Of the checkpoint that it contradicted.
    tip: int


class Probe(BaseTask, frozen=True):
    """Learn an endpoint's newest block, and tie it to the journal's chain."""

    kind = "probe"
    identify: bool  # Also ask for its cluster, and how far back it goes.
    expected_genesis: str | None
    checkpoints: list[Checkpoint]  # The journal's, oldest first.
    base: Checkpoint | None  # A block that it showed lately, from which its blocks are counted.
    earlier: Contradiction | None = None  # If it does so again, the ledger was rolled back.
    span_max: int = COUNTED_SLOTS_MAX  # The slots that one getBlocks may name.

    def cost(self) -> Cost:
        return {"getSlot": 1, "getBlocks": 1, "getBlock": 2} | dict.fromkeys(
            ("getGenesisHash", "getFirstAvailableBlock") if self.identify else (), 1
        )


class Probed(ProofResult, frozen=True):
    finalized_slot: int  # Of the newest block that the node gives, and so has indexed.
    genesis_hash: str | None
    first_kept: int | None = None
    top: Checkpoint | None = None  # That block.
    unbroken_from: int = 0  # The node has every block from this slot to the top.
    undone_from: int | None = None  # A rollback undid the checkpoints from this slot on.
    block_time: int | None = None  # Of the top.


class Mend(BaseResult, frozen=True):
    """Bring the journal back to the chain's tip, and owe every slot again from `first_slot`."""

    tip: int
    first_slot: int | None  # None: from the origin.
