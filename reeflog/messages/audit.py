"""The audit's tasks and results."""

from reeflog.messages.base import BaseResult, BaseTask, Cost, ProofResult, Record

# A node writes its index a moment after it finalizes a slot, so proofs stay this far behind.
TIP_MARGIN_SLOTS = 4
PAGE_ROWS_MIN = 10
PAGE_ROWS_MAX = 1000
LAST_SLOT = 2**63 - 2


def page_size(rows_expected: float) -> int:
    """A little more than expected, since a walk ends only on a row below its floor."""
    return min(int(rows_expected * 1.05) + PAGE_ROWS_MIN, PAGE_ROWS_MAX)


class Entry(Record, frozen=True):
    """One row of the finalized address index."""

    signature: str
    slot: int
    err: str | None
    tx_index: int | None
    block_time: int | None = None


class Walk(BaseTask, frozen=True):
    """The next step down an address's index. Each step returns the walk that remains."""

    kind = "audit"
    address: str
    floor: int
    top: int  # Slots above this are done.
    tip: int  # A node that has not finalized this slot may not answer.
    limit: int = PAGE_ROWS_MAX
    seek: int | None = None  # Look for an anchor in the finalized blocks from this slot on.
    seeks_left: int = 20
    before: str | None = None  # None, and no seek: start from the head of the index.
    partial: tuple[Entry, ...] = ()  # Rows of slot `top` so far, newest first.
    ran_out_at: str | None = None  # Where the rows ended on the last try; "" for none at all.
    restarts: int = 0
    again: bool = False  # This and the next two are passed on to `Listed`.
    at_once: bool = False
    again_through: int = LAST_SLOT
    known: str | None = None  # A row that is of the journal's chain; "" if the address had none.
    empty_through: int = 0  # It had none through this slot, when it was last listed.

    def cost(self) -> Cost:
        if self.seek is not None:
            return {"getFirstAvailableBlock": 1, "getBlocks": 1, "getBlock": 1}
        return {"getSignaturesForAddress": 1} | ({"getBlock": 1} if self.known is None else {})

    def describe(self) -> dict[str, object]:
        return {"address": self.address, "slots": f"{self.floor}-{self.top}"}


class Survey(BaseTask, frozen=True):
    """Learn whether an endpoint has every block of these slots, from the last one down."""

    kind = "survey"
    is_evidence = True
    first_slot: int
    last_slot: int

    def cost(self) -> Cost:
        return {"getBlocks": 1, "getBlock": 3}

    def describe(self) -> dict[str, object]:
        return {"slots": f"{self.first_slot}-{self.last_slot}"}


class Surveyed(BaseResult, frozen=True):
    first_slot: int
    last_slot: int
    lack: str | None = None  # Why the endpoint cannot prove these slots. None: it has them all.


class Order(BaseTask, frozen=True):
    """Read a block, to order events that no one listing has all of."""

    kind = "order"
    is_evidence = True
    slot: int

    def cost(self) -> Cost:
        return {"getBlock": 1}

    def describe(self) -> dict[str, object]:
        return {"slot": self.slot}


class Listed(ProofResult, frozen=True):
    """Everything that an endpoint's index has for an address in these slots, in chain order."""

    address: str
    first_slot: int
    last_slot: int
    entries: list[Entry]
    endpoint: str
    proves_through: int  # Above this the listing was too near the tip to count as proof.
    again: bool = False  # The second listing of a proven range.
    at_once: bool = False  # Append what is missing now, with its payload owed.
    again_through: int = LAST_SLOT  # Above this, it is not the second listing that is owed.
    newest: str | None = None  # The head of the index, if it was read; "" if that is empty.


class ListingChunk(BaseResult, frozen=True):
    """Part of a listing. It seals the events that it names, and proves nothing."""

    address: str
    ranked: list[tuple[int, Entry]]  # Each with its place among the entries of its slot.


class Unreachable(BaseResult, frozen=True):
    """No endpoint keeps these slots."""

    address: str
    first_slot: int
    last_slot: int
    detail: str


class Ordered(ProofResult, frozen=True):
    """A finalized block's signatures, in order."""

    slot: int
    signatures: list[str]
