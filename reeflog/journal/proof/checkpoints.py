"""The journal's chain: its cluster, its origin, and how far it is finalized."""

from reeflog.journal.change import Change
from reeflog.journal.database import set_origin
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
