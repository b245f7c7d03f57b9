"""The block audit's tasks and results."""

from reeflog.messages.base import BaseTask, Cost, ProofResult, Record
from reeflog.messages.ingest import TxRecord


class Link(Record, frozen=True):
    """A block, as its child names it."""

    slot: int
    blockhash: str


class Scan(BaseTask, frozen=True):
    """Read the blocks of these slots, from the last one down. The job checks the checkpoint."""

    kind = "blocks"
    first_slot: int
    last_slot: int
    version: int = 0  # The set of addresses must be at least this new.
    run: str = ""  # Of the journal process. A restored journal uses its versions again.
    voids: int = 0  # The counter `proofs_voided`. Once that rises, the result may be of a fork.

    def cost(self) -> Cost:
        return {"getBlock": self.last_slot - self.first_slot + 2}

    def describe(self) -> dict[str, object]:
        return {"slots": f"{self.first_slot}-{self.last_slot}"}


class Tie(BaseTask, frozen=True):
    """Ask again about the lowest block of a scan that touches no block which the journal knows."""

    kind = "tie"
    parent: Link
    block: Link

    def cost(self) -> Cost:
        return {"getBlock": 2}

    def describe(self) -> dict[str, object]:
        return {"slot": self.block.slot}


class Scanned(ProofResult, frozen=True):
    """Every transaction of the watched addresses in these slots, in chain order."""

    first_slot: int
    last_slot: int
    # Each is the parent of the next. It starts below these slots, and may end just above them.
    chain: list[Link]
    records: list[TxRecord]
    endpoint: str
    version: int  # Of the set that the blocks were matched against.
    voids: int
    is_tied: bool = False
