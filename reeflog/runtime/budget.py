"""One endpoint's rate budget, for all processes together."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from reeflog.base.settings import Endpoint
from reeflog.messages.base import Cost
from reeflog.solana.failures import Failure, Reason

ALL_METHODS = "*"
PUBLIC_HOSTS = ("api.mainnet-beta.solana.com", "api.mainnet.solana.com")
PUBLIC_CALLS_PER_SECOND = 0.9  # They allow 10 calls of a method in 10 s.

WINDOW_S = 10.0
LEARNED_MIN = 0.5
LEARNED_SHARE = 0.9
DOUBLE_AFTER_S = 90.0
FORGET_AFTER_S = 900.0
SLACK_S = 0.05  # Time lost between two turns of the loop is not lost to the budget.

_COUNT = re.compile(r"(?<!HTTP )(?<!-)\b[1-9][0-9]*\b")  # Neither a status nor an error code.


class Learned(NamedTuple):
    calls_per_second: float
    at: float


class Budget:
    """A task is admitted once the rate has covered the last one's calls, whatever its own cost.

    So a cheap task of low priority cannot keep slipping in ahead of a costly one.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._overall = endpoint.calls_per_second
        public = urlsplit(endpoint.rpc).hostname in PUBLIC_HOSTS and self._overall is None
        self._per_method = PUBLIC_CALLS_PER_SECOND if public else None
        self._learned: dict[str, Learned] = {}
        self._keys: dict[str, tuple[int, float]] = {}  # By method: the most, and since when.
        self._paid_off_at: dict[str, float] = {}
        self._accepted: defaultdict[str, deque[tuple[float, int]]] = defaultdict(deque)

    def limit(self, method: str, now: float) -> float | None:
        """Calls a second, or None for no limit."""
        if method == ALL_METHODS:
            return self._overall
        learned = self._learned.get(method)
        if learned is None or now - learned.at > FORGET_AFTER_S:
            return self._per_method
        # Slowly at first, since the real limit is probably just above; then fast, in case not.
        grown = learned.calls_per_second * (1 + ((now - learned.at) / DOUBLE_AFTER_S) ** 2)
        return min(grown, self._per_method or grown)

    def tightest(self, method: str, now: float) -> float:
        """The lower of a method's limit and the overall one. Infinite if there is neither."""
        return min(self.limit(method, now) or math.inf, self._overall or math.inf)

    def limits(self, now: float) -> dict[str, float]:
        methods = {ALL_METHODS, *self._paid_off_at, *self._learned}
        return {name: round(rate, 2) for name in methods if (rate := self.limit(name, now))}

    def seconds_for(self, cost: Cost, now: float) -> float:
        """How long the tightest of the limits takes to allow these calls."""
        limited = (calls / rate for m, calls in cost.items() if (rate := self.limit(m, now)))
        return max(limited, default=0)

    def ready_at(self, cost: Cost) -> float:
        return max(self._paid_off_at.get(method, float("-inf")) for method in (ALL_METHODS, *cost))

    def charge(self, cost: Cost, now: float) -> None:
        """A negative cost is a refund."""
        for method, calls in (*cost.items(), (ALL_METHODS, sum(cost.values()))):
            if calls and (rate := self.limit(method, now)):
                start = self._paid_off_at.get(method, now)
                if calls > 0:
                    start = max(start, now - SLACK_S)
                self._paid_off_at[method] = start + calls / rate

    def note_unplanned(self, methods: Iterable[str], now: float) -> None:
        """A task does not wait for a method that it only may call, such as getBlock to tie a doubt.

        Such calls could starve those who do wait. So once they are far in debt, every task waits.
        """
        for method in methods:
            if (paid_off_at := self._paid_off_at.get(method, now)) > now + WINDOW_S:
                self._paid_off_at[ALL_METHODS] = max(paid_off_at, self.ready_at({}))

    def note_accepted(self, method: str, calls: int, now: float) -> None:
        self._recent(method, now).append((now, calls))

    def note_refused(self, method: str, wait_s: float, now: float) -> None:
        """Take as the limit what got through, over the time that it took and the wait it earned."""
        recent = self._recent(method, now)
        span_s = min(now - recent[0][0] + wait_s, WINDOW_S) if recent else WINDOW_S
        rate = LEARNED_SHARE * sum(calls for _, calls in recent) / max(span_s, 1)
        self._learned[method] = Learned(max(rate, LEARNED_MIN), now)

    def keys_max(self, method: str, most: int, now: float) -> int:
        """How many keys one call may name."""
        learned, at = self._keys.get(method, (most, now))
        return most if now - at > FORGET_AFTER_S else min(learned, most)

    def note_keys(self, failure: Failure | None, asked: int, now: float) -> None:
        """After a refusal of so many keys, take the number that it names, or else a third."""
        if failure and failure.reason == Reason.TOO_MANY_KEYS:
            named = map(int, _COUNT.findall(failure.detail.replace(",", "")))
            fewer = max((each for each in named if each < asked), default=max(asked // 3, 1))
            self._keys[failure.method] = (self.keys_max(failure.method, fewer, now), now)

    def _recent(self, method: str, now: float) -> deque[tuple[float, int]]:
        recent = self._accepted[method]
        while recent and recent[0][0] < now - WINDOW_S:
            recent.popleft()
        return recent
