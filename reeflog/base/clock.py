"""Time, as a parameter: a simulation passes its own."""

import time
from dataclasses import dataclass

BACKOFF_FIRST_S = 0.25
BACKOFF_MAX_S = 15.0


class Clock:
    def now(self) -> float:
        """Seconds that never go back, for deadlines and rates."""
        return time.monotonic()

    def wall_ms(self) -> int:
        """For what is stored."""
        return time.time_ns() // 1_000_000


@dataclass
class Backoff:
    strikes: int = 0
    struck_at: float = float("-inf")
    until: float = float("-inf")

    @property
    def wait_s(self) -> float:
        return min(BACKOFF_FIRST_S * (1 << min(self.strikes, 16)), BACKOFF_MAX_S)

    def strike(self, now: float, at_least_s: float = 0) -> None:
        self.until = now + max(self.wait_s, at_least_s)
        self.struck_at = now
        self.strikes += 1


class Cadence:
    """Due at once, and then every so many seconds."""

    def __init__(self, clock: Clock, every_s: float) -> None:
        self._clock = clock
        self._every_s = every_s
        self._due_at = float("-inf")

    def fires(self) -> bool:
        now = self._clock.now()
        if now < self._due_at:
            return False
        self._due_at = now + self._every_s
        return True

    def hurry(self) -> None:
        self._due_at = float("-inf")
