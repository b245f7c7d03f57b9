"""`mend`: for a journal that took a wrong reply for its chain, or trusted a node with a hole."""

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.settings import Settings
from reeflog.journal.proof import checkpoints
from reeflog.messages.probe import Mend
from reeflog.pipeline.once import Once


class MendReport(msgspec.Struct):
    slots_ahead: int  # Of the chain, before it was mended.
    retracted: int
    finalized_slot: int
    complete_through_slot: int


def mend(settings: Settings, since_slot: int | None) -> MendReport:
    with Once(settings, "mend") as once:
        db = once.db
        if db.fact("finalized_slot") is None:
            raise Refused(f"mend: {db.path} was never started, so it has nothing to mend")
        tip = once.connect()
        ahead = checkpoints.slots_ahead(db)
        # An unharmed journal keeps its proofs, unless the operator names a slot.
        first = since_slot if ahead or since_slot is not None else db.fact("finalized_slot") + 1
        tally = once.commit(Mend(tip if ahead else db.fact("finalized_slot"), first))
        facts = db.fact("finalized_slot"), db.fact("complete_through_slot")
        return MendReport(ahead, tally["reorg_reverted"], *facts)
