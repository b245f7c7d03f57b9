"""What a journal follows: its cluster, its origin and its addresses."""

from reeflog.journal.change import Change
from reeflog.journal.database import set_origin
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.commands import Unwatch, Watch
from reeflog.messages.probe import Probed

# A slot read from an explorer is a little past the finalized one. Further than this, it is a slip.
ORIGIN_AHEAD_MAX_SLOTS = 1000


def probed(change: Change, probe: Probed) -> None:
    db = change.db
    if db.fact("genesis_hash") is None:
        db.set_fact("genesis_hash", probe.genesis_hash)
    origin, is_first = db.fact("origin_slot"), db.fact("finalized_slot") is None
    if origin is None:
        set_origin(db, probe.finalized_slot + 1)
    elif is_first and origin > probe.finalized_slot + ORIGIN_AHEAD_MAX_SLOTS:
        change.announce("origin.ahead", origin_slot=origin, finalized_slot=probe.finalized_slot)
    db.set_fact("finalized_slot", max(db.fact("finalized_slot") or 0, probe.finalized_slot))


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
