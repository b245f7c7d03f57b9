"""A node announces a transaction a moment before getTransaction can find it."""

from reeflog.base.clock import Clock

STEP_MS = 250
DELAY_MAX_MS = 5000
EASED_TO = 0.98
EASE_EVERY_S = 1.0


class Delay:
    """How long to leave a new event alone. A null lengthens it, and answers slowly shorten it."""

    def __init__(self, clock: Clock) -> None:
        self.ms = 0
        self._clock = clock
        self._raised_at = self._eased_at = float("-inf")

    def note_null(self, chosen_at: float) -> None:
        """Nulls for events that were chosen under the same delay lengthen it only once."""
        if chosen_at >= self._raised_at:
            self.ms = min(self.ms + max(STEP_MS, self.ms // 4), DELAY_MAX_MS)
            self._raised_at = self._clock.now()

    def note_answer(self) -> None:
        now = self._clock.now()
        if now >= max(self._eased_at, self._raised_at) + EASE_EVERY_S:
            self.ms, self._eased_at = int(self.ms * EASED_TO), now
