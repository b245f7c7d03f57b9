"""The addresses that a journal watches."""

from reeflog.journal.change import Change
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.commands import Unwatch, Watch


def watch(change: Change, order: Watch) -> None:
    """The proof starts just above the last finalized slot known, which is no later than now."""
    db = change.db
    known = [db.fact("finalized_slot"), db.fact("complete_through_slot")]
    origin = max((slot + 1 for slot in known if slot is not None), default=None)
    if db.run("INSERT OR IGNORE INTO addresses VALUES (?, ?)", order.address, origin):
        change.announce("address.added", address=order.address, origin_slot=origin)


def unwatch(change: Change, order: Unwatch) -> None:
    if change.db.run("DELETE FROM addresses WHERE address = ?", order.address):
        coverage.void(change.db, order.address, Span(0, LAST_SLOT))
        change.announce("address.removed", address=order.address)
