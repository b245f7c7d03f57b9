"""The journal's chain: its cluster, its origin, and the finalized blocks that identify it."""

from reeflog.journal.change import Change
from reeflog.journal.database import Database, set_origin
from reeflog.journal.proof import coverage, times
from reeflog.messages.history import TimedBlock
from reeflog.messages.probe import Probed
from reeflog.solana.replies import Checkpoint

# A slot read from an explorer is a little past the finalized one. Further than this, it is a slip.
ORIGIN_AHEAD_MAX_SLOTS = 1000
# A node may lag the last one that an older release asked. Further than this, that one was wrong.
JOURNAL_AHEAD_MAX_SLOTS = 10_000


def read(db: Database) -> list[Checkpoint]:
    return db.rows_as(Checkpoint, "SELECT * FROM checkpoints ORDER BY slot")


def slots_ahead(db: Database) -> int:
    """How far the journal is past its chain, if it took a wrong reply for the finalized slot."""
    newest = db.value("SELECT max(slot) FROM checkpoints")
    ahead: int = 0 if newest is None else db.fact("finalized_slot") - newest
    return ahead if ahead > JOURNAL_AHEAD_MAX_SLOTS else 0


def probed(change: Change, probe: Probed) -> None:
    db, tip = change.db, probe.finalized_slot
    if db.fact("genesis_hash") is None:
        db.set_fact("genesis_hash", probe.genesis_hash)
    origin, is_first = db.fact("origin_slot"), db.fact("finalized_slot") is None
    if origin is None:
        set_origin(db, tip + 1)
    elif is_first and origin > tip + ORIGIN_AHEAD_MAX_SLOTS:
        change.announce("origin.ahead", origin_slot=origin, finalized_slot=tip)
    if probe.undone_from is not None:
        _undo(change, probe.undone_from)
        db.set_fact("finalized_slot", tip)
    db.set_fact("finalized_slot", max(db.fact("finalized_slot") or 0, tip))
    if probe.top:
        _add(db, probe.top)
    if probe.block_time is not None:
        times.note_probe(db, TimedBlock(tip, probe.block_time))
    if is_first:
        times.want_edge(db, db.fact("origin_slot"))
    if probe.genesis_hash and (ahead := slots_ahead(db)):
        change.announce("journal.ahead", slots=ahead, fix="run `reeflog mend`")


def void_from(change: Change, first_slot: int) -> None:
    """Finalized blocks were undone, so nothing is proven or complete from this slot on."""
    db = change.db
    first = max(first_slot, db.fact("origin_slot"), coverage.first_kept_slot(db))
    coverage.void_from(db, first)
    db.run("DELETE FROM waiting WHERE slot >= ?", first)
    if first <= db.fact("complete_through_slot"):
        db.set_fact("complete_through_slot", first - 1)
        change.announce("proof.voided", from_slot=first)


def _undo(change: Change, first_slot: int) -> None:
    """The events of those slots are left out of the new listings, and so are tried."""
    undone = change.db.run("DELETE FROM checkpoints WHERE slot >= ?", first_slot)
    times.undo(change.db, first_slot)
    change.announce("chain.diverged", from_slot=first_slot, checkpoints=undone)
    if undone > 1:
        void_from(change, first_slot)
    elif undone:  # The newest rests on a single reply, which may have been the wrong one.
        coverage.void_from(change.db, first_slot)


def _add(db: Database, top: Checkpoint) -> None:
    """Older ones are thinned out, so that a few dozen bound a rollback of any depth."""
    slots = db.column("SELECT slot FROM checkpoints ORDER BY slot DESC")
    if slots and top.slot <= slots[0]:
        return
    db.run("INSERT INTO checkpoints VALUES (?, ?, ?)", top.slot, top.blockhash, top.height)
    for newer, middle, older in zip(slots, slots[1:], slots[2:], strict=False):
        if newer - older <= (top.slot - newer) // 2:
            db.run("DELETE FROM checkpoints WHERE slot = ?", middle)
            break
