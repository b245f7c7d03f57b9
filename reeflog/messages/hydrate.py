"""The hydrators' tasks and results."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Literal

from reeflog.messages.base import BaseResult, BaseTask, Cost, ProofResult, Record
from reeflog.messages.ingest import TxRecord

ACCOUNTS_PER_CALL = 100
NULL_ANSWER = "the node answered null"
Enrichment = Literal["owners", "account_data"]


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
    # With blocks in use a task keeps to one slot, so that the next slot can still go by block.
    alike = takewhile(
        lambda each: not each.attempts and (each.slot == first.slot or not block_threshold), owed
    )
    return Hydrate(list(islice(alike, size)), first_kept=first_kept)


class EventAccounts(Record, frozen=True):
    """The accounts that an event's envelope names."""

    seq: int
    addresses: tuple[str, ...]


class Enrich(BaseTask, frozen=True):
    kind = "enrich"
    is_evidence = True
    what: Enrichment
    events: list[EventAccounts]
    per_call: int = ACCOUNTS_PER_CALL

    def addresses(self) -> list[str]:
        return list(dict.fromkeys(each for event in self.events for each in event.addresses))

    def cost(self) -> Cost:
        return {"getMultipleAccounts": -(-len(self.addresses()) // self.per_call)}

    def describe(self) -> dict[str, object]:
        return {"what": self.what, "count": len(self.events)}


def pool(events: list[EventAccounts], addresses_max: int) -> list[EventAccounts]:
    """The first events, as many as name no more than so many accounts between them."""
    addresses: set[str] = set()
    for count, event in enumerate(events):
        addresses.update(event.addresses)
        if count and len(addresses) > addresses_max:
            return events[:count]
    return events


class Miss(Record, frozen=True):
    signature: str
    slot: int
    state: Literal["owed", "contradicted", "unavailable", "invalid"]
    reason: str


class Fetched(ProofResult, frozen=True):
    records: list[TxRecord]
    misses: list[Miss]


class Enriched(BaseResult, frozen=True):
    what: Enrichment
    packed_by_seq: dict[int, bytes]


class RetryUnavailable(BaseResult, frozen=True):
    pass


class GiveUp(BaseResult, frozen=True):
    seq: int
