"""Long listings on their way in. New events wait behind a commit, so each is kept short."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from reeflog.actors.dispatch import Sent
from reeflog.messages.findings import Entry, Excerpt, Listed
from reeflog.messages.wire import Result

EXCERPT_ROWS = 150


def excerpts(listed: Listed) -> Iterator[Excerpt]:
    entries: list[Entry] = []
    for _, of_slot in groupby(listed.entries, attrgetter("slot")):
        entries += of_slot
        if len(entries) >= EXCERPT_ROWS:
            yield Excerpt(listed.address, entries)
            entries = []


class Staging:
    """A listing's excerpts are committed one by one, and then it is applied whole."""

    def __init__(self) -> None:
        self._steps: deque[Excerpt | tuple[Sent, Result]] = deque()
        self.tally: Counter[str] = Counter()  # What the excerpts of the next listing have changed.

    def __bool__(self) -> bool:
        return bool(self._steps)

    def admit(self, sent: Sent, result: Result) -> bool:
        """False if the result is no long listing, and can be committed at once."""
        found = result.outcome.finding
        if not isinstance(found, Listed) or len(found.entries) <= EXCERPT_ROWS:
            return False
        if not found.again:  # A second listing has nothing left to seal.
            self._steps += excerpts(found)
        self._steps.append((sent, result))
        return True

    def take(self) -> Excerpt | tuple[Sent, Result]:
        return self._steps.popleft()

    def results(self) -> list[tuple[Sent, Result]]:
        return [step for step in self._steps if not isinstance(step, Excerpt)]

    def clear(self) -> list[tuple[Sent, Result]]:
        results = self.results()
        self._steps.clear()
        self.tally.clear()
        return results
