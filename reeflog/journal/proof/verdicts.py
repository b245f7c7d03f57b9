"""Sealing an event, or taking it back."""

import json

from msgspec.structs import replace

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.events import appending, mentions, payloads, recent
from reeflog.journal.events.recent import Held
from reeflog.journal.proof import checkpoints, coverage, suspects, waiting
from reeflog.journal.proof.coverage import Span
from reeflog.messages.ingest import TxRecord
from reeflog.messages.reorg import Denied, Falls, Judged, Stands, Undecided
from reeflog.messages.seal import Checked

# After this many look-ups, a sealed event that no endpoint keeps is no longer a suspect.
PRUNED_TRIES = 5


def checked(change: Change, found: Checked) -> None:
    for seq in found.finalized:
        stands(change, Stands(seq))
    for seq in found.doubted + found.denied:
        suspects.doubt(change.db, seq)
    for seq in found.denied:
        _mark_missing(change, seq)
    for seq in found.confirmed:
        change.db.run(
            "UPDATE events SET seal = 'confirmed' WHERE seq = ? AND seal = 'missing'", seq
        )


def stands(change: Change, verdict: Stands) -> None:
    db = change.db
    held = recent.by_seq(db, verdict.seq)
    if held is None:
        return
    if not held.sealed:
        db.run("UPDATE events SET seal = ? WHERE seq = ?", appending.final_seal(held.err), held.seq)
        change.tally["seal_promoted"] += 1
    suspicion = db.row(
        "DELETE FROM suspects WHERE seq = ? RETURNING address, first_slot, last_slot, endpoint",
        held.seq,
    )
    if suspicion is None:
        return
    address, first, last, endpoint = suspicion
    if verdict.addresses and address not in {*verdict.addresses} - {*verdict.owners}:
        # The listing was right: the socket matched the event to an address that it lacks.
        mentions.replace(db, held, verdict.addresses, verdict.owners)
        address = address if address == coverage.ALL else None  # A block has every address.
    if address and coverage.proven(db, address, Span(held.slot, held.slot)):
        if not _only_a_block_had(db, held.seq):
            coverage.discredit(db, address, Span(first, last), endpoint)
        change.announce(
            "endpoint.unsound", endpoint=endpoint, slots=str(Span(first, last)), seq=held.seq
        )
        change.tally[f"unsound.{endpoint}"] += 1
    for slot, err in db.rows("SELECT slot, err FROM waiting WHERE rival = ?", held.seq):
        _settle_rivalry(change, held, slot, err)


def _only_a_block_had(db: Database, seq: int) -> bool:
    """The balance chain found it. Listing its slots again would hold the watermark for ever."""
    sql = """SELECT listed_rank IS NULL AND replaces IS NULL AND source IN ('repair', 'backfill')
             FROM events WHERE seq = ?"""
    return db.audit() == "index" and db.is_true(sql, seq)


def _settle_rivalry(change: Change, held: Held, slot: int, err: str | None) -> None:
    """A listing has the signature of an event that stands in another slot, or with another err.

    The chain may record a signature again in a later block, as failed. The first one ran.
    """
    db, key = change.db, (slot, held.signature)
    if slot > held.slot and err:
        waiting.remove(db, *key)
    elif slot < held.slot and held.err and (first := waiting.find(db, *key)):
        source, rank = waiting.remove(db, *key)
        appending.append(
            change, [appending.NewEvent(first, source, appending.final_seal(err), rank)]
        )
    else:
        waiting.distrust(db, *key)


def denied(change: Change, denial: Denied) -> None:
    if change.db.run("UPDATE suspects SET denied = 1 WHERE seq = ?", denial.seq):
        _mark_missing(change, denial.seq)


def judged(change: Change, found: Judged) -> None:
    for verdict in found.verdicts:
        match verdict:
            case Stands():
                stands(change, verdict)
            case Falls():
                falls(change, verdict)
            case Undecided():
                undecided(change, verdict)


def undecided(change: Change, verdict: Undecided) -> None:
    db = change.db
    held = recent.by_seq(db, verdict.seq)
    suspicion = db.row("SELECT attempts, address FROM suspects WHERE seq = ?", verdict.seq)
    if held is None or suspicion is None:
        return
    attempts, left_out_by = suspicion
    if verdict.pruned and held.sealed and not left_out_by and attempts >= PRUNED_TRIES:
        db.run("DELETE FROM suspects WHERE seq = ?", held.seq)
        return
    db.run(
        "UPDATE suspects SET attempts = ?, retry_at = ?, detail = ?, denied = 0 WHERE seq = ?",
        attempts + 1,
        change.retry_at(attempts),
        verdict.detail,
        held.seq,
    )


def falls(change: Change, verdict: Falls) -> None:
    """Retract an event and, in the same commit, append the true one."""
    db = change.db
    held = recent.by_seq(db, verdict.seq)
    if held is None:
        return
    truth = verdict.truth
    rolled_back = held.sealed and not (truth and truth.matches(held.slot, held.err))
    reason = "rollback" if rolled_back else verdict.reason
    reorg_id = db.add_to_counter("reorg_id", 1)
    payloads.write_off(change, held.seq, "unavailable", "the event was retracted")
    db.run("UPDATE events SET seal = 'reverted', reorg_id = ? WHERE seq = ?", reorg_id, held.seq)
    db.run("DELETE FROM suspects WHERE seq = ?", held.seq)
    db.run("UPDATE waiting SET rival = NULL WHERE rival = ?", held.seq)
    recent.forget(db, "seq = ?", held.seq)
    if rolled_back:
        _roll_back(change, held)
    elif truth is None:
        db.set_fact("finalized_slot", max(db.fact("finalized_slot"), held.slot))
    replaced_by = _replace(change, held, truth) if truth else None
    db.run(
        "INSERT INTO retractions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        reorg_id,
        held.seq,
        held.signature,
        held.slot,
        reason,
        replaced_by,
        change.now_ms,
        verdict.endpoint,
        verdict.detail,
    )
    change.tally["reorg_reverted"] += 1
    change.announce(
        "event.retracted",
        seq=held.seq,
        signature=held.signature,
        slot=held.slot,
        reason=reason,
        replaced_by=replaced_by,
    )


def _replace(change: Change, old: Held, truth: TxRecord) -> int | None:
    db = change.db
    standing = recent.at(db, truth.slot, truth.signature)
    if standing := standing or recent.find(db, [truth.signature]).get(truth.signature):
        return standing.seq
    if not truth.whole:  # Its accounts are unknown, but one signature signs one message.
        truth = replace(truth, addresses=tuple(json.loads(old.addresses)))
    if not truth.addresses or truth.slot < coverage.first_kept_slot(db):
        return None
    source, rank = waiting.remove(db, truth.slot, truth.signature)
    return appending.append(
        change, [appending.NewEvent(truth, source, appending.final_seal(truth.err), rank, old.seq)]
    )


def _roll_back(change: Change, undone: Held) -> None:
    """Finalized blocks were undone, so nothing above the last event that may stand is proven.

    That event goes on trial in its turn, which finds the bottom of a rollback of any depth.
    Events above it are left out of the new listings, and so are tried too.
    """
    db = change.db
    below = db.row(
        """SELECT seq, slot FROM events INDEXED BY events_by_slot
           WHERE slot < ? AND seq < ? AND seal IN ('finalized', 'error')
           ORDER BY slot DESC LIMIT 1""",
        undone.slot,
        undone.seq,  # A later arrival may be of the new chain, and says nothing of the old.
    )
    if below:
        suspects.doubt(db, below[0])
        # Its trial speaks for the slots up to here, so the watermark waits for the verdict.
        db.run("UPDATE suspects SET last_slot = ? WHERE seq = ?", undone.slot, below[0])
    checkpoints.void_from(change, below[1] + 1 if below else 0)
    change.tally["rollbacks"] += 1


def _mark_missing(change: Change, seq: int) -> None:
    change.db.run("UPDATE events SET seal = 'missing' WHERE seq = ? AND seal = 'confirmed'", seq)
