"""A durable mailbox for a Solana program's transactions."""

from importlib import import_module
from typing import TYPE_CHECKING

from reeflog.errors import ReeflogError, Refused, StorageError

if TYPE_CHECKING:
    from reeflog.changes import Position
    from reeflog.client import Incomplete, Mailbox
    from reeflog.client_rows import Event, Retraction
    from reeflog.feed import Batch, Feed
    from reeflog.filters import Filter
    from reeflog.journal.reader import Hold

__version__ = "1.0.0"
__all__ = [
    "Batch",
    "Event",
    "Feed",
    "Filter",
    "Hold",
    "Incomplete",
    "Mailbox",
    "Position",
    "ReeflogError",
    "Refused",
    "Retraction",
    "StorageError",
]

# Imported on first use, since every command and service pays for this module at its start.
_HOMES = {
    "Batch": "feed",
    "Event": "client_rows",
    "Feed": "feed",
    "Filter": "filters",
    "Hold": "journal.reader",
    "Incomplete": "client",
    "Mailbox": "client",
    "Position": "changes",
    "Retraction": "client_rows",
}

if not TYPE_CHECKING:  # Hidden from type checkers, which would otherwise accept any name.

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'reeflog' has no attribute {name!r}")
        return getattr(import_module(f"reeflog.{_HOMES[name]}"), name)
