"""Which slots have a block, and how many do up to any slot, without a record of each."""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from reeflog.simnet import keys

PERIOD_SLOTS = 8192


class Schedule:
    """The seed decides which slots are skipped. The pattern repeats, so counting it is cheap."""

    def __init__(self, seed: int, skip_rate: float) -> None:
        self._seed = seed
        self._skip_rate = skip_rate
        self._counts = [0, 1]  # The drawn blocks below each slot of a period. Its first has one.
        self._forced: list[int] = []  # Slots that were not drawn, and have a block all the same.
        self._abandoned: list[range] = []

    def has_block(self, slot: int) -> bool:
        forks = bisect_right(self._abandoned, slot, key=attrgetter("start"))
        if forks and slot in self._abandoned[forks - 1]:
            return False
        return self._is_drawn(slot) or (
            bisect_left(self._forced, slot) < bisect_right(self._forced, slot)
        )

    def height(self, slot: int) -> int:
        """The blocks below a slot."""
        abandoned = sum(
            self._drawn_below(min(fork.stop, slot)) - self._drawn_below(fork.start)
            for fork in self._abandoned
            if fork.start < slot
        )
        return self._drawn_below(slot) - abandoned + bisect_left(self._forced, slot)

    def force(self, slot: int) -> None:
        """Give the newest slot a block."""
        if not self._is_drawn(slot):
            self._forced.append(slot)

    def abandon(self, slots: range) -> None:
        """Skip the newest slots."""
        self.forget_above(slots.start - 1)
        self._abandoned.append(slots)

    def forget_above(self, slot: int) -> None:
        del self._forced[bisect_right(self._forced, slot) :]
        self._abandoned = [
            range(fork.start, min(fork.stop, slot + 1))
            for fork in self._abandoned
            if fork.start <= slot
        ]

    def _is_drawn(self, slot: int) -> bool:
        offset = slot % PERIOD_SLOTS
        return self._count(offset + 1) > self._counts[offset]

    def _drawn_below(self, slot: int) -> int:
        periods, offset = divmod(slot, PERIOD_SLOTS)
        return self._count(offset) + (periods and periods * self._count(PERIOD_SLOTS))

    def _count(self, offset: int) -> int:
        counts = self._counts
        for slot in range(len(counts) - 1, offset):
            luck = int.from_bytes(keys.digest(f"skip {self._seed} {slot}", 4)) / 2**32
            counts.append(counts[-1] + (luck >= self._skip_rate))
        return counts[offset]
