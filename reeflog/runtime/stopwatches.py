"""How long things have been wrong. Slots are never turned into time: it is measured."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

TIPS_KEPT = 1000
FLAPPING_AT_RECONNECTS = 3

K = TypeVar("K", bound=Hashable)


class Stopwatch(Generic[K]):
    """For each key, the seconds for which every look has found it."""

    def __init__(self) -> None:
        self._since: dict[K, float] = {}

    def look(self, found: Iterable[K], now: float) -> dict[K, float]:
        self._since = {key: self._since.get(key, now) for key in found}
        return {key: round(now - since, 1) for key, since in self._since.items()}


class ProofLag:
    """How long the oldest slot that is not yet complete has been known to be provable."""

    def __init__(self) -> None:
        self._seen: list[tuple[int, float]] = []  # A provable slot, and when it first was.

    def look(self, provable: int | None, complete: int | None, now: float) -> float:
        if provable is None or complete is None:
            return 0
        if not self._seen or provable > self._seen[-1][0]:
            self._seen.append((provable, now))
        self._seen = [each for each in self._seen if each[0] > complete]
        if len(self._seen) > TIPS_KEPT:  # A long lag needs less precision.
            self._seen = self._seen[::2]
        return round(now - self._seen[0][1], 1) if self._seen else 0


class Flapping:
    """How long a stream has kept having to connect again, with no steady time in between."""

    def __init__(self, steady_s: float) -> None:
        self._steady_s = steady_s
        self._connects = 0
        self._reconnects = 0
        self._first_at = self._last_at = float("-inf")

    def look(self, connects: int, has_failed: bool, now: float) -> float:
        if now - self._last_at > self._steady_s:
            self._reconnects, self._first_at = 0, now
        if has_failed and connects > self._connects:
            self._reconnects += connects - self._connects
            self._last_at = now
        self._connects = connects
        if self._reconnects < FLAPPING_AT_RECONNECTS:
            return 0
        return round(self._last_at - self._first_at, 1)
