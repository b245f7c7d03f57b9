"""Undoing what a wrong finalized slot did to a journal, before there were checkpoints."""

from reeflog.journal.change import Change
from reeflog.journal.database import set_origin
from reeflog.journal.proof import checkpoints, verdicts
from reeflog.messages.probe import Mend
from reeflog.messages.reorg import Falls

# Days ahead of the chain, and so further than any node lags.
IMPOSSIBLE_SLOTS = 1_000_000


def mend(change: Change, order: Mend) -> None:
    """The new listings find what was missed, and what was retracted though it is on the chain."""
    db, tip = change.db, order.tip
    is_ahead = checkpoints.slots_ahead(db) > 0
    finalized = tip if is_ahead else db.fact("finalized_slot")
    for seq in db.column(
        "SELECT seq FROM events WHERE slot > ? AND seal IN ('confirmed', 'missing')",
        tip + IMPOSSIBLE_SLOTS,
    ):
        verdicts.falls(change, Falls(seq, "dropped", f"the chain is only at slot {tip}", "mend"))
    db.set_fact("finalized_slot", finalized)

    if is_ahead and db.fact("origin_slot") > tip + 1:
        oldest = db.value("SELECT min(slot) FROM events WHERE reorg_id = 0") or tip + 1
        set_origin(db, min(oldest if order.first_slot is None else order.first_slot, tip + 1))
    first = min(max(order.first_slot or 0, db.fact("origin_slot")), tip + 1)
    if is_ahead:
        # When such an address was really added is not on record, so nothing of it is given up.
        db.run("UPDATE addresses SET origin_slot = ? WHERE origin_slot > ?", first, tip + 1)
        db.run("UPDATE addresses SET wallet_slot = ? WHERE wallet_slot > ?", first, tip + 1)
        db.run("DELETE FROM versions WHERE first_slot > ?", tip + 1)
        db.run("UPDATE audited SET streamed_slot = min(streamed_slot, ?)", tip)
        db.run("DELETE FROM gaps WHERE first_slot > ?", tip + 1)
        db.run("UPDATE gaps SET last_slot = ?1 WHERE last_slot > ?1", tip)
    # Consumers have had the settled channel this far, so whatever is found below it is late.
    settled = db.value("SELECT max(slot) FROM events WHERE position > 0 AND reorg_id = 0")
    db.set_fact("mended_through_slot", min(settled or 0, tip))
    checkpoints.void_from(change, first)
    change.announce("journal.mended", from_slot=first, finalized_slot=finalized)
