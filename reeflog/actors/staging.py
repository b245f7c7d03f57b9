"""Long listings on their way in. New events wait behind a commit, so each is kept short."""

from collections import Counter, deque
from collections.abc import Iterator

from reeflog.actors.dispatch import Sent
from reeflog.journal.listings import ranked
from reeflog.messages.findings import Excerpt, Listed
from reeflog.messages.wire import Result

EXCERPT_ROWS = 64


def excerpts(listed: Listed) -> Iterator[Excerpt]:
    entries = list(ranked(listed.entries))
    for start in range(0, len(entries), EXCERPT_ROWS):
        yield Excerpt(listed.address, entries[start : start + EXCERPT_ROWS])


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

    def take(self, at_most: int) -> list[Excerpt] | tuple[Sent, Result]:
        """The next excerpts of a listing or, when there are none left, the whole of it."""
        first = self._steps.popleft()
        if not isinstance(first, Excerpt):
            return first
        taken = [first]
        while len(taken) < at_most and isinstance(step := self._steps[0], Excerpt):
            taken.append(step)
            self._steps.popleft()
        return taken

    def results(self) -> list[tuple[Sent, Result]]:
        return [step for step in self._steps if not isinstance(step, Excerpt)]

    def clear(self) -> list[tuple[Sent, Result]]:
        results = self.results()
        self._steps.clear()
        self.tally.clear()
        return results
