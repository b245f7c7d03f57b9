"""Applying what a pusher reports.

Each result names the state that it was made in, and changes nothing once that state has passed.
So one that comes twice, or late from a pusher that has since died, is harmless.
"""

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.reader import PRUNED, Channel, last_id
from reeflog.journal.webhooks import deliveries
from reeflog.messages.webhooks import (
    Bounced,
    Delivered,
    Enrol,
    Forget,
    Freeze,
    Kind,
    Replayed,
    Start,
)

_CURSOR = "target = ?1 AND kind = ?2"


def start_after(db: Database, channel: Channel, start: Start) -> int:
    """The cursor of a new target."""
    edge: int = db.fact(PRUNED[channel]) or 0
    if start == "latest":
        return max(edge, last_id(db, channel))
    # A number names an event, and says nothing of which retractions the receiver has had.
    return edge if start == "earliest" or channel == "reorgs" else max(edge, start - 1)


def enrol(change: Change, new: Enrol) -> None:
    db = change.db
    sql = "INSERT OR IGNORE INTO webhook_targets VALUES (?, ?, ?)"
    if db.run(sql, new.target, new.url, new.url_hash):
        events = start_after(db, new.channel, new.start)
        reorgs = start_after(db, "reorgs", new.start)
        db.executemany(
            "INSERT INTO webhook_cursors (target, kind, channel, id) VALUES (?, ?, ?, ?)",
            [(new.target, "event", new.channel, events), (new.target, "reorg", "reorgs", reorgs)],
        )


def forget(change: Change, gone: Forget) -> None:
    for table in ("cursors", "outbox", "receipts", "letters"):
        change.db.run(f"DELETE FROM webhook_{table} WHERE target = ?", gone.target)
    if change.db.run("DELETE FROM webhook_targets WHERE id = ?", gone.target):
        change.announce("webhook.forgotten", target=gone.target)


def freeze(change: Change, found: Freeze) -> None:
    db, key = change.db, (found.target, found.kind)
    if db.run(
        f"""UPDATE webhook_cursors SET id = ?4, narrowed_to = NULL
            WHERE {_CURSOR} AND id = ?3
                AND NOT EXISTS (SELECT 1 FROM webhook_outbox WHERE {_CURSOR})""",
        *key,
        found.after,
        found.passed,
    ):
        # An event may have been retracted since the pusher read it.
        db.executemany(
            """INSERT INTO webhook_outbox (target, kind, id, seq, body) SELECT ?1, ?2, ?3, ?4, ?5
               WHERE ?2 = 'reorg' OR NOT EXISTS (SELECT 1 FROM retractions WHERE seq = ?4)""",
            [(*key, item.id, item.seq, item.body) for item in found.items],
        )


def delivered(change: Change, receipt: Delivered) -> None:
    db, key = change.db, (receipt.target, receipt.kind)
    if not db.run(
        f"""UPDATE webhook_cursors SET id = ?3, delivered = delivered + ?4
            WHERE {_CURSOR} AND id < ?3""",
        *key,
        receipt.last_id,
        receipt.count,
    ):
        return
    _keep_receipt(change, *key, receipt.last_id, receipt.sha256)
    change.tally["webhook.delivered"] += receipt.count
    sql = f"DELETE FROM webhook_outbox WHERE {_CURSOR} AND id <= ?3 RETURNING attempts"
    if failed := sum(db.column(sql, *key, receipt.last_id)):
        change.announce("webhook.recovered", target=key[0], kind=key[1], failed_attempts=failed)


def bounced(change: Change, bounce: Bounced) -> None:
    db, key = change.db, (bounce.target, bounce.kind)
    seq = db.value(
        f"""UPDATE webhook_outbox SET attempts = ?4, refusals = refusals + ?5, error = ?6,
                first_failed_at = coalesce(first_failed_at, ?7)
            WHERE {_CURSOR} AND id = ?3 AND attempts = ?4 - 1 RETURNING seq""",
        *key,
        bounce.first_id,
        bounce.attempt,
        bounce.step in ("count", "quarantine"),
        bounce.error,
        change.now_ms,
    )
    if seq is None:
        return
    _count_failure(db, *key, bounce.status)
    if bounce.step == "narrow":
        sql = f"UPDATE webhook_cursors SET narrowed_to = ?3 WHERE {_CURSOR}"
        db.run(sql, *key, (bounce.count + 1) // 2)
    if bounce.step == "quarantine":
        _quarantine(change, bounce)
        change.tally["webhook.dead_lettered"] += 1
        change.announce("webhook.dead_letter", target=key[0], seq=seq, error=bounce.error)
    elif bounce.attempt == 1:
        change.announce("webhook.blocked", target=key[0], kind=key[1], seq=seq, error=bounce.error)


def replayed(change: Change, replay: Replayed) -> None:
    db = change.db
    key = (replay.target, replay.seq, change.now_ms)
    if replay.error:
        if db.run(
            """UPDATE webhook_letters SET last_failed_at = ?3, attempts = ?4, status = ?5,
                   reason = ?6
               WHERE target = ?1 AND seq = ?2 AND state = 'pending' AND attempts = ?4 - 1""",
            *key,
            replay.attempt,
            replay.status,
            replay.error,
        ):
            _count_failure(db, replay.target, "event", replay.status)
    elif letter_id := db.value(
        """UPDATE webhook_letters SET state = 'replayed', replayed_at = ?3
           WHERE target = ?1 AND seq = ?2 AND state != 'replayed' RETURNING id""",
        *key,
    ):
        _keep_receipt(change, replay.target, "event", letter_id, replay.sha256)
        sql = f"UPDATE webhook_cursors SET delivered = delivered + 1 WHERE {_CURSOR}"
        db.run(sql, replay.target, "event")
        change.announce("webhook.replayed", target=replay.target, seq=replay.seq)


def prune(db: Database) -> None:
    """Receipts and closed letters go when their rows do."""
    for at in deliveries.cursors(db):
        sql = f"DELETE FROM webhook_receipts WHERE {_CURSOR} AND id <= ?3"
        db.run(sql, at.target, at.kind, db.fact(PRUNED[at.channel]))
    db.run("DELETE FROM webhook_letters WHERE seq <= ?", db.fact("pruned_events"))


def _keep_receipt(change: Change, target: str, kind: Kind, row_id: int, sha256: str) -> None:
    sql = "INSERT INTO webhook_receipts VALUES (?, ?, ?, ?, ?)"
    change.db.run(sql, target, kind, row_id, sha256, change.now_ms)


def _count_failure(db: Database, target: str, kind: Kind, status: int | None) -> None:
    db.run(
        f"""UPDATE webhook_cursors SET failed_attempts = failed_attempts + 1,
                transport_failures = transport_failures + (?3 IS NULL) WHERE {_CURSOR}""",
        target,
        kind,
        status,
    )


def _quarantine(change: Change, bounce: Bounced) -> None:
    db, key = change.db, (bounce.target, bounce.kind, bounce.first_id)
    db.run(
        f"""INSERT INTO webhook_letters
            SELECT target, id, seq, 'pending', error, ?4, attempts, first_failed_at, ?5, NULL, body
            FROM webhook_outbox WHERE {_CURSOR} AND id = ?3""",
        *key,
        bounce.status,
        change.now_ms,
    )
    db.run(f"DELETE FROM webhook_outbox WHERE {_CURSOR} AND id = ?3", *key)
    db.run(f"UPDATE webhook_cursors SET id = ?3, narrowed_to = NULL WHERE {_CURSOR}", *key)
