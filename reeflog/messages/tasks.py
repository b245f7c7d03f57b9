"""Tasks: small pieces of work, each of which states the most calls that it can make."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import ClassVar

from reeflog.messages.findings import Enrichment, Entry, Record, Tagged
from reeflog.messages.targets import Kind, Target

# A node writes its index a moment after it finalizes a slot, so proofs stay this far behind.
TIP_MARGIN_SLOTS = 4
PAGE_ROWS_MIN = 10
PAGE_ROWS_MAX = 1000
STATUSES_MAX = 256
ACCOUNTS_PER_CALL = 100
PUSH_SLICE_S = 1.0  # No request starts after this long, so a drain waits for no backlog.

Cost = dict[str, int]  # Calls by RPC method.


def page_size(rows_expected: float) -> int:
    """A little more than expected, since a walk ends only on a row below its floor."""
    return min(int(rows_expected * 1.05) + PAGE_ROWS_MIN, PAGE_ROWS_MAX)


class BaseTask(Tagged, frozen=True):
    kind: ClassVar[str]  # `task=` in the event log.

    def cost(self) -> Cost:
        raise NotImplementedError

    def extra_seconds(self) -> float:
        """How long it may take beyond its calls to a node."""
        return 0

    def describe(self) -> dict[str, object]:
        """Fields for the event log."""
        return {}


class Probe(BaseTask, frozen=True):
    """Learn an endpoint's finalized tip and, if asked, its cluster and how far back it goes."""

    kind = "probe"
    identify: bool
    expected_genesis: str | None

    def cost(self) -> Cost:
        return {"getSlot": 1} | dict.fromkeys(
            ("getGenesisHash", "getFirstAvailableBlock") if self.identify else (), 1
        )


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
    again: bool = False
    at_once: bool = False

    def cost(self) -> Cost:
        if self.seek is not None:
            return {"getFirstAvailableBlock": 1, "getBlocks": 1, "getBlock": 1}
        return {"getSignaturesForAddress": 1, "getFirstAvailableBlock": 1}

    def describe(self) -> dict[str, object]:
        return {"address": self.address, "slots": f"{self.floor}-{self.top}"}


class Order(BaseTask, frozen=True):
    """Read a block, to order events that no one listing has all of."""

    kind = "order"
    slot: int

    def cost(self) -> Cost:
        return {"getBlock": 1}

    def describe(self) -> dict[str, object]:
        return {"slot": self.slot}


class Wanted(Record, frozen=True):
    signature: str
    slot: int
    attempts: int


class Hydrate(BaseTask, frozen=True):
    kind = "hydrate"
    wanted: list[Wanted]
    by_block: bool = False  # All are of one slot, and its block is cheaper than they are.
    first_kept: int = 0  # No endpoint keeps the slots below this.

    def cost(self) -> Cost:
        return {"getBlock": 1} if self.by_block else {"getTransaction": len(self.wanted)}

    def describe(self) -> dict[str, object]:
        return {"count": len(self.wanted), "slot": self.wanted[0].slot}


def next_hydration(
    owed: Sequence[Wanted], size: int, block_threshold: int, first_kept: int = 0
) -> Hydrate:
    """The task that starts at the head of a queue. What has failed before is asked for alone."""
    first = owed[0]
    if first.attempts:
        return Hydrate([first], first_kept=first_kept)
    if block_threshold:
        of_slot = [each for each in owed if each.slot == first.slot and not each.attempts]
        if len(of_slot) >= block_threshold:
            return Hydrate(of_slot, by_block=True)
    # With blocks in use a task keeps to one slot, lest it nibble at the next one's block.
    alike = takewhile(
        lambda each: not each.attempts and (each.slot == first.slot or not block_threshold), owed
    )
    return Hydrate(list(islice(alike, size)), first_kept=first_kept)


class Named(Record, frozen=True):
    """The accounts that an event's envelope names."""

    seq: int
    addresses: tuple[str, ...]


class Enrich(BaseTask, frozen=True):
    kind = "enrich"
    what: Enrichment
    events: list[Named]
    per_call: int = ACCOUNTS_PER_CALL

    def addresses(self) -> list[str]:
        return list(dict.fromkeys(each for event in self.events for each in event.addresses))

    def cost(self) -> Cost:
        return {"getMultipleAccounts": -(-len(self.addresses()) // self.per_call)}

    def describe(self) -> dict[str, object]:
        return {"what": self.what, "count": len(self.events)}


def pool(events: list[Named], addresses_max: int) -> list[Named]:
    """The first events, as many as name no more than so many accounts between them."""
    addresses: set[str] = set()
    for count, event in enumerate(events):
        addresses.update(event.addresses)
        if count and len(addresses) > addresses_max:
            return events[:count]
    return events


class Claim(Record, frozen=True):
    """What the journal holds about an event, to be put to the chain."""

    seq: int
    signature: str
    slot: int
    err: str | None
    sealed: bool
    attempts: int = 0


class Seal(BaseTask, frozen=True):
    kind = "seal"
    claims: list[Claim]
    lookups: int  # How many null statuses may be put to getTransaction as well.
    first_kept: int = 0  # The endpoint's silence about slots below this means nothing.

    def cost(self) -> Cost:
        return {"getSignatureStatuses": 1} | (
            {"getTransaction": self.lookups} if self.lookups else {}
        )

    def describe(self) -> dict[str, object]:
        return {"count": len(self.claims)}


class Review(Seal, frozen=True):
    """Ask again about sealed events, which catches a rolled-back ledger."""

    kind = "reorg"


class Examine(BaseTask, frozen=True):
    """Seek evidence for or against a suspect."""

    kind = "reorg"
    claim: Claim
    watched: tuple[str, ...]  # With those of the event, should one have been removed since.

    def cost(self) -> Cost:
        return {"getTransaction": 1, "getSignatureStatuses": 1, "getBlock": 2, "getBlocks": 1}

    def describe(self) -> dict[str, object]:
        return {"seq": self.claim.seq, "slot": self.claim.slot}


class Push(BaseTask, frozen=True):
    """Send a target its next events, or its next retractions."""

    kind = "push"
    target: Target
    what: Kind
    limit: int
    config_read_at: int  # An IDL is read again whenever the config has been.

    def cost(self) -> Cost:
        return {}

    def extra_seconds(self) -> float:
        return PUSH_SLICE_S + self.target.timeout_ms / 1000

    def describe(self) -> dict[str, object]:
        return {"target": self.target.id, "kind": self.what}


Task = Probe | Walk | Order | Hydrate | Enrich | Seal | Review | Examine | Push
