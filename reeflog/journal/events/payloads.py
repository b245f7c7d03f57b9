"""Paying an event's debts of content. What has been delivered is never rewritten."""

from reeflog.journal.change import Change
from reeflog.journal.events import appending, recent
from reeflog.journal.proof import suspects, token_accounts, waiting
from reeflog.messages.hydrate import Enriched, Fetched, GiveUp, Miss, RetryUnavailable
from reeflog.messages.ingest import TxRecord


def apply(change: Change, fetched: Fetched) -> None:
    misses = list(fetched.misses)
    for record in fetched.records:
        listed = waiting.find(change.db, record.slot, record.signature)
        held = recent.at(change.db, record.slot, record.signature)
        if listed and record.matches(listed.slot, listed.err):
            change.tally["hydrated"] += waiting.admit(change, listed, record) is not None
        elif held and record.matches(held.slot, held.err):
            change.tally["hydrated"] += attach(change, held.seq, record)
        elif listed or held:
            misses.append(Miss(record.signature, record.slot, "contradicted", "it has another err"))
    for miss in misses:
        change.tally[f"fetch_{miss.state}"] += 1
        _miss_waiting(change, miss)
        _miss_held(change, miss)


def attach(change: Change, seq: int, record: TxRecord) -> bool:
    """Fill in what an event lacks from a whole record. Returns whether it lacked anything."""
    filled = change.db.run(
        """UPDATE events SET
               logs = coalesce(logs, ?), logs_truncated = iif(logs IS NULL, ?, logs_truncated),
               payload_state = 'held', account_state = ?, reason = NULL
           WHERE seq = ? AND account_state NOT IN ('held', 'no_metadata')""",
        record.logs,
        record.logs_truncated,
        appending.account_state(record),
        seq,
    )
    if filled and record.envelope:
        change.db.run("INSERT INTO envelopes (seq, envelope) VALUES (?, ?)", seq, record.envelope)
        token_accounts.read_envelopes(change, [record.envelope])
    return bool(filled)


def write_off(change: Change, seq: int, state: str, reason: str) -> bool:
    """Stop owing an event's content. Returns whether any was owed."""
    return bool(
        change.db.run(
            """UPDATE events SET payload_state = iif(payload_state = 'owed', ?1, payload_state),
                   account_state = ?1, reason = ?2
               WHERE seq = ?3 AND account_state = 'owed'""",
            state,
            reason,
            seq,
        )
    )


def enrich(change: Change, enriched: Enriched) -> None:
    column = enriched.what
    for seq, packed in enriched.packed_by_seq.items():
        change.tally[f"{column}_stored"] += change.db.run(
            f"UPDATE envelopes SET {column} = ? WHERE seq = ? AND {column} IS NULL", packed, seq
        )


def retry_unavailable(change: Change, _: RetryUnavailable) -> None:
    change.db.run(
        """UPDATE events SET account_state = 'owed', attempts = 0, retry_at = 0,
               payload_state = iif(payload_state = 'unavailable', 'owed', payload_state)
           WHERE account_state = 'unavailable' AND reorg_id = 0"""
    )


def give_up(change: Change, order: GiveUp) -> None:
    if write_off(change, order.seq, "unavailable", "an operator gave up"):
        change.tally["fetch_unavailable"] += 1
        change.announce("event.unavailable", seq=order.seq, reason="an operator gave up")


def _miss_waiting(change: Change, miss: Miss) -> None:
    db = change.db
    key = (miss.slot, miss.signature)
    listed = waiting.find(db, *key)
    if listed is None:
        return
    if miss.state == "contradicted":
        waiting.distrust(db, *key)
    elif miss.state == "owed":
        attempts = db.value("SELECT attempts FROM waiting WHERE slot = ? AND signature = ?", *key)
        db.run(
            "UPDATE waiting SET attempts = ?, retry_at = ? WHERE slot = ? AND signature = ?",
            attempts + 1,
            change.retry_at(attempts),
            *key,
        )
    else:
        waiting.admit(change, listed)  # It is written off as an event, next.


def _miss_held(change: Change, miss: Miss) -> None:
    db = change.db
    held = recent.at(db, miss.slot, miss.signature)
    if held is None:
        return
    if miss.state in ("unavailable", "invalid"):
        if write_off(change, held.seq, miss.state, miss.reason):
            change.announce(f"event.{miss.state}", seq=held.seq, reason=miss.reason)
        return
    if miss.state == "contradicted":
        suspects.doubt(db, held.seq)
    attempts = db.value("SELECT attempts FROM events WHERE seq = ?", held.seq)
    db.run(
        "UPDATE events SET attempts = ?, retry_at = ?, reason = ? WHERE seq = ?",
        attempts + 1,
        change.retry_at(attempts),
        miss.reason,
        held.seq,
    )
