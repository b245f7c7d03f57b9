"""Pruning on request, through the daemon if one runs."""

from typing import Any

from reeflog.journal import retention
from reeflog.journal.database import Database, storage_errors
from reeflog.messages.commands import Prune
from reeflog.runtime.client import JournalClient


def prune(db: Database, limit: Prune) -> dict[str, Any]:
    """Take steps until the limit is met, or the next event may not go."""
    pruned = 0
    with JournalClient(db.path) as client:
        while True:
            with storage_errors(db.path), db:
                step = retention.next_step(db, limit)
                if not step.events:
                    return _report(db, pruned, step.held_by)
            pruned += client.commit(limit)["pruned"]


def _report(db: Database, pruned: int, held_by: str | None) -> dict[str, Any]:
    return {
        "complete": held_by is None,
        "held_by": held_by,
        "pruned": pruned,
        "pruned_through_seq": db.fact("pruned_events") or 0,
        "pruned_through_slot": db.fact("pruned_slot"),
        "used_bytes": retention.used_bytes(db),
        "file_bytes": retention.file_bytes(db),
    }
