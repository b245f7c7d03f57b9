"""Which slots one endpoint has shown that it has every block of. Only those can it prove."""

from collections import deque
from typing import NamedTuple

from reeflog.journal.proof.coverage import Span, intersect, subtract
from reeflog.solana.replies import Checkpoint

# Each probe counts the blocks since so many probes ago, and so notices any that have gone.
TOPS_KEPT = 8


class Lack(NamedTuple):
    span: Span
    detail: str
    seen_at: float


class Holdings:
    def __init__(self) -> None:
        self.tops: deque[Checkpoint] = deque(maxlen=TOPS_KEPT)
        self.held: list[Span] = []  # No two touch.
        self.lacks: list[Lack] = []

    def base_within(self, slots: int) -> Checkpoint | None:
        """The top from which the next probe counts. Those further back are forgotten."""
        while self.tops and self.tops[-1].slot - self.tops[0].slot > slots:
            self.tops.popleft()
        return next(iter(self.tops), None)

    def add_top(self, top: Checkpoint, unbroken_from: int) -> None:
        if not (self.tops and unbroken_from <= self.tops[0].slot):
            self.tops.clear()
            self.held, self.lacks = [], []
        self.tops.append(top)
        self.add(Span(unbroken_from, top.slot))

    def add(self, span: Span) -> None:
        self.held = intersect(Span(0, self.tops[-1].slot), [*self.held, span])

    def holds(self, span: Span) -> bool:
        return any(first <= span.first and span.last <= last for first, last in self.held)

    def unknown(self, first_slot: int) -> Span | None:
        """The highest slots, down to this one, that it is not known to have or to lack."""
        known = [*self.held, *(lack.span for lack in self.lacks)]
        return max(subtract(Span(first_slot, self.tops[-1].slot), known), default=None)

    def lack_in(self, span: Span) -> str | None:
        overlapping = (
            lack
            for lack in self.lacks
            if lack.span.first <= span.last and span.first <= lack.span.last
        )
        return next((lack.detail for lack in overlapping), None)
