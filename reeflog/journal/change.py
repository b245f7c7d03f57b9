"""One result's part in a commit."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reeflog.journal.database import Database

RETRY_FIRST_MS = 500
RETRY_MAX_MS = 60_000


class Listener(NamedTuple):
    """A socket that has delivered since the writer opened."""

    bit: int  # Its mark in `recent.heard`.
    since_slot: int


@dataclass
class Change:
    db: Database
    now_ms: int
    listeners: dict[str, Listener]
    tally: Counter[str] = field(default_factory=Counter)
    news: list[tuple[str, dict[str, Any]]] = field(default_factory=list)

    def announce(self, name: str, /, **fields: Any) -> None:
        """Queue a line for the event log, to be emitted only if the commit succeeds."""
        self.news.append((name, fields))

    def retry_at(self, attempts: int) -> int:
        return self.now_ms + min(RETRY_FIRST_MS << min(attempts, 16), RETRY_MAX_MS)
