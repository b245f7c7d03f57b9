"""A durable mailbox for a Solana program's transactions."""

from importlib import import_module
from typing import TYPE_CHECKING

from reeflog.base.errors import ReeflogError, Refused, StorageError

if TYPE_CHECKING:
    from reeflog.base.eventlog import off_event, on_event
    from reeflog.delivery.client import Incomplete, Mailbox
    from reeflog.delivery.cursor import Position
    from reeflog.delivery.feed import Batch, Feed
    from reeflog.delivery.rows import Event, Retraction
    from reeflog.journal.reader import Hold
    from reeflog.messages.filters import Filter
    from reeflog.solana.transfers import Entry, Transfer

__version__ = "1.0.0"
__all__ = [
    "Batch",
    "Entry",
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
    "Transfer",
    "off_event",
    "on_event",
]

# Imported on first use, since every command and service pays for this module at its start.
_HOMES = {
    "Batch": "delivery.feed",
    "Entry": "solana.transfers",
    "Event": "delivery.rows",
    "Feed": "delivery.feed",
    "Filter": "messages.filters",
    "Hold": "journal.reader",
    "Incomplete": "delivery.client",
    "Mailbox": "delivery.client",
    "Position": "delivery.cursor",
    "Retraction": "delivery.rows",
    "Transfer": "solana.transfers",
    "off_event": "base.eventlog",
    "on_event": "base.eventlog",
}

if not TYPE_CHECKING:  # Hidden from type checkers, which would otherwise accept any name.

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'reeflog' has no attribute {name!r}")
        return getattr(import_module(f"reeflog.{_HOMES[name]}"), name)
