"""The addresses that a journal watches."""

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.commands import Unwatch, Watch

INDEX_AUDIT_MAX = 500


def version(db: Database) -> int:
    """Rises with every change of the set."""
    return db.counter("address_version")


def streamed(db: Database) -> tuple[str, ...]:
    """The addresses that the sockets follow."""
    return tuple(db.column("SELECT address FROM addresses ORDER BY 1 LIMIT ?", INDEX_AUDIT_MAX))


def watch(change: Change, order: Watch) -> None:
    """The proof starts just above the last finalized slot known, which is no later than now."""
    db = change.db
    known = [db.fact("finalized_slot"), db.fact("complete_through_slot")]
    origin = max((slot + 1 for slot in known if slot is not None), default=None)
    if db.run("INSERT OR IGNORE INTO addresses VALUES (?, ?)", order.address, origin):
        db.add_to_counter("address_version", 1)
        change.announce("address.added", address=order.address, origin_slot=origin)


def unwatch(change: Change, order: Unwatch) -> None:
    if change.db.run("DELETE FROM addresses WHERE address = ?", order.address):
        coverage.void(change.db, order.address, Span(0, LAST_SLOT))
        change.db.add_to_counter("address_version", 1)
        change.announce("address.removed", address=order.address)
