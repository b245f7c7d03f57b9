"""Whether an account's balances follow from one another, slot by slot.

The order within a slot is not known for every event, and is not needed: in a whole slot, each
balance that one transaction leaves is found by another, but for the first and the last.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Link(NamedTuple):
    """One transaction's word on one balance. None is not known."""

    before: int | None
    after: int | None


class Ends(NamedTuple):
    """The balances that a slot may have begun and ended with, the likeliest first."""

    opening: list[int]
    closing: list[int]
    is_broken: bool = False


class Statement(NamedTuple):
    """A balance from the first slot that states it to the last. None is not known."""

    first_slot: int
    last_slot: int
    opening: int | None
    changes: int | None
    closing: int | None


def ends_of(links: Sequence[Link]) -> Ends:
    """Both are empty if a balance is not known."""
    found = Counter(link.before for link in links if link.before is not None)
    left = Counter(link.after for link in links if link.after is not None)
    if min(found.total(), left.total()) < len(links):
        return Ends([], [])
    opening, closing = found - left, left - found
    if not opening:  # It ends as it began, which may be at any point of the round.
        return Ends(list(found), list(found))
    return Ends(list(opening.elements()), list(closing.elements())[::-1], opening.total() > 1)


def follows(earlier: Ends, later: Ends) -> bool:
    return not (earlier.closing and later.opening and {*earlier.closing}.isdisjoint(later.opening))


def statement_of(slots: Iterable[tuple[int, list[Link]]]) -> Statement | None:
    """From each slot and its links, in order."""
    first_slot = last_slot = None
    changes: int | None = 0
    opening: list[int] = []
    closing: list[int] = []
    is_undecided = True  # While every slot has ended as it began, the opening is the closing.
    for slot, links in slots:
        last_slot, ends = slot, ends_of(links)
        start = [each for each in ends.opening if each in closing] or ends.opening
        if first_slot is None:
            first_slot, opening = last_slot, start
        elif is_undecided:
            opening = [each for each in opening if each in start] or opening
        is_round = ends.opening == ends.closing
        closing, is_undecided = start if is_round else ends.closing, is_undecided and is_round
        for before, after in links:
            if changes is None or before is None or after is None:
                changes = None
            else:
                changes += after - before
    if first_slot is None or last_slot is None:
        return None
    return Statement(first_slot, last_slot, _likeliest(opening), changes, _likeliest(closing))


def _likeliest(balances: list[int]) -> int | None:
    return balances[0] if balances else None
