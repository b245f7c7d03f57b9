"""Long listings on their way in. New events wait behind a commit, so each is kept short."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from reeflog.journal.proof.listings import ranked
from reeflog.messages.audit import Listed, ListingChunk
from reeflog.messages.wire import TaskDone
from reeflog.runtime.dispatch import Sent

CHUNK_ROWS = 64


@dataclass
class Staged:
    """A listing's chunks are committed first, and then it is applied whole."""

    sent: Sent
    done: TaskDone
    chunks: deque[ListingChunk]
    tally: Counter[str] = field(default_factory=Counter)  # What its chunks have changed.

    def take(self, at_most: int) -> list[ListingChunk]:
        return [self.chunks.popleft() for _ in range(min(at_most, len(self.chunks)))]


def stage(sent: Sent, done: TaskDone) -> Staged | None:
    """None if the result is no long listing, and can be committed at once."""
    found = done.outcome.result
    if not isinstance(found, Listed) or len(found.entries) <= CHUNK_ROWS:
        return None
    # A second listing has nothing left to seal.
    return Staged(sent, done, deque(() if found.again else _chunks(found)))


def _chunks(listed: Listed) -> Iterator[ListingChunk]:
    entries = list(ranked(listed.entries))
    for start in range(0, len(entries), CHUNK_ROWS):
        yield ListingChunk(listed.address, entries[start : start + CHUNK_ROWS])
