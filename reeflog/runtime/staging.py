"""Long listings on their way in. New events wait behind a commit, so each is kept short."""

from collections import Counter
from dataclasses import dataclass, field

from reeflog.journal.proof.listings import ranked
from reeflog.messages.audit import Entry, Listed, ListingChunk
from reeflog.messages.wire import TaskDone
from reeflog.runtime.dispatch import Sent

CHUNK_ROWS = 64
# A busy address's chunks are larger, and still take less time than the events of one of its slots.
CHUNKS_PER_SLOT = 4


@dataclass
class Staged:
    """A listing is committed in chunks first, and then it is applied whole."""

    sent: Sent
    done: TaskDone
    address: str
    left: list[tuple[int, Entry]]
    chunk_rows: int
    tally: Counter[str] = field(default_factory=Counter)  # What its chunks have changed.

    def take(self, at_least: int) -> ListingChunk:
        rows = max(self.chunk_rows, at_least)
        chunk, self.left = self.left[:rows], self.left[rows:]
        return ListingChunk(self.address, chunk)


def stage(sent: Sent, done: TaskDone) -> Staged | None:
    """None if the result is no long listing, and can be committed at once."""
    found = done.outcome.result
    if not isinstance(found, Listed) or len(found.entries) <= CHUNK_ROWS:
        return None
    rows_per_slot = len(found.entries) // (found.last_slot - found.first_slot + 1)
    chunk_rows = max(CHUNK_ROWS, rows_per_slot // CHUNKS_PER_SLOT)
    # A second listing has nothing left to seal.
    left = [] if found.again else list(ranked(found.entries))
    return Staged(sent, done, found.address, left, chunk_rows)
