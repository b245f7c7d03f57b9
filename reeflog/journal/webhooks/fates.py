"""What each webhook target did with one event, or with its retraction."""

from typing import Literal

import msgspec

from reeflog.journal.database import Database
from reeflog.journal.webhooks import deliveries
from reeflog.journal.webhooks.deliveries import TargetCursor
from reeflog.messages.webhooks import Kind

State = Literal["delivered", "pending", "failing", "dead_letter", "not_sent", "passed"]


class Fate(msgspec.Struct, frozen=True):
    """`passed`: the cursor is past it, but no receipt names it alone."""

    target: str
    kind: Kind
    state: State
    at: int | None = None
    detail: str | None = None


def of_event(db: Database, seq: int) -> list[Fate]:
    position, reorg_id = db.row("SELECT position, reorg_id FROM events WHERE seq = ?", seq)
    ids = {"events": seq, "settled": position, "reorgs": reorg_id}
    fates = []
    for at in deliveries.cursors(db):
        if at.kind == "event":
            fates.append(_letter(db, at, seq) or _of_row(db, at, ids[at.channel], bool(reorg_id)))
        elif reorg_id:
            fates.append(_of_row(db, at, reorg_id, is_retracted=False))
    return fates


def _letter(db: Database, at: TargetCursor, seq: int) -> Fate | None:
    row = db.row(
        """SELECT state, reason, last_failed_at, replayed_at FROM webhook_letters
           WHERE seq = ? AND target = ?""",
        seq,
        at.target,
    )
    if row is None:
        return None
    state, reason, failed_at, replayed_at = row
    if state == "replayed":
        return Fate(at.target, at.kind, "delivered", replayed_at, f"replayed after {reason}")
    return Fate(at.target, at.kind, "dead_letter", failed_at, reason)


def _of_row(db: Database, at: TargetCursor, row_id: int | None, is_retracted: bool) -> Fate:
    key = (at.target, at.kind)
    if row_id == 0:
        return Fate(*key, "not_sent", detail="it is from before the origin, so it never settles")
    if row_id is None or row_id > at.id:
        return (
            Fate(*key, "not_sent", detail="it was retracted")
            if is_retracted
            else _ahead(db, at, row_id)
        )
    receipt = db.row(
        """SELECT id, delivered_at FROM webhook_receipts
           WHERE target = ? AND kind = ? AND id >= ? ORDER BY id LIMIT 1""",
        *key,
        row_id,
    )
    if receipt is None:
        return Fate(*key, "not_sent", detail="it was filtered out, or is older than the target")
    last_id, delivered_at = receipt
    if last_id == row_id:
        return Fate(*key, "delivered", delivered_at)
    detail = "it went in a batch, unless it was filtered out or is older than the target"
    return Fate(*key, "passed", delivered_at, detail)


def _ahead(db: Database, at: TargetCursor, row_id: int | None) -> Fate:
    key = (at.target, at.kind)
    if row_id is None:
        return Fate(*key, "pending", detail="it has not settled yet")
    first_id, error, since = db.row(
        """SELECT id, error, first_failed_at FROM webhook_outbox
           WHERE target = ? AND kind = ? ORDER BY id LIMIT 1""",
        *key,
    ) or (None, None, None)
    if error and first_id == row_id:
        return Fate(*key, "failing", since, error)
    return Fate(*key, "pending", detail=error and f"the target is failing: {error}")
