"""Long listings on their way in. New events wait behind a commit, so each is kept short."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from reeflog.journal.proof.listings import ranked
from reeflog.messages.findings import Excerpt, Listed
from reeflog.messages.wire import Result
from reeflog.runtime.dispatch import Sent

EXCERPT_ROWS = 64


@dataclass
class Staged:
    """A listing's excerpts are committed first, and then it is applied whole."""

    sent: Sent
    result: Result
    excerpts: deque[Excerpt]
    tally: Counter[str] = field(default_factory=Counter)  # What its excerpts have changed.

    def take(self, at_most: int) -> list[Excerpt]:
        return [self.excerpts.popleft() for _ in range(min(at_most, len(self.excerpts)))]


def stage(sent: Sent, result: Result) -> Staged | None:
    """None if the result is no long listing, and can be committed at once."""
    found = result.outcome.finding
    if not isinstance(found, Listed) or len(found.entries) <= EXCERPT_ROWS:
        return None
    # A second listing has nothing left to seal.
    return Staged(sent, result, deque(() if found.again else _excerpts(found)))


def _excerpts(listed: Listed) -> Iterator[Excerpt]:
    entries = list(ranked(listed.entries))
    for start in range(0, len(entries), EXCERPT_ROWS):
        yield Excerpt(listed.address, entries[start : start + EXCERPT_ROWS])
