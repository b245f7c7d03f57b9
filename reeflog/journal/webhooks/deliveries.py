"""Reading where each webhook target stands. `receipts` is what changes it."""

from typing import Literal, NamedTuple

import msgspec

from reeflog.journal.bookmarks import Place
from reeflog.journal.database import Database
from reeflog.journal.reader import Channel, hold_after, rows_after
from reeflog.messages.webhooks import Kind

# By signature, which covers a replacement and also a dropped transaction that comes back.
# There is seldom any such retraction, and EXISTS finds that out without building a set.
_UNRECEIPTED = """SELECT signature FROM retractions
    WHERE reorg_id > (SELECT id FROM webhook_cursors WHERE target = ?1 AND kind = 'reorg')"""
_AWAITS_RETRACTION = f"""CASE WHEN EXISTS ({_UNRECEIPTED})
    THEN (SELECT signature FROM events WHERE seq = item.seq) IN ({_UNRECEIPTED}) ELSE FALSE END"""


class TargetCursor(NamedTuple):
    target: str
    kind: Kind
    channel: Channel
    id: int  # The last one handled.
    narrowed_to: int | None
    delivered: int
    failed_attempts: int
    transport_failures: int


class Outgoing(NamedTuple):
    """A frozen item, in the outbox or among the dead letters."""

    id: int
    seq: int
    body: bytes
    waits: bool  # A retraction of its signature has no receipt yet.
    attempts: int
    refusals: int = 0


class Letter(msgspec.Struct, frozen=True):
    target: str
    kind: Kind
    event_id: str
    seq: int
    state: Literal["pending", "replayed", "retracted"]
    reason: str
    status: int | None
    attempts: int
    first_failed_at: int
    last_failed_at: int
    replayed_at: int | None


class Standing(msgspec.Struct, frozen=True):
    """Pending counts are of the rows past a cursor, before any filter."""

    target: str
    url: str  # Redacted.
    channel: Channel = "events"
    next_seq: int = 0  # The last id handled: a position, on the settled channel.
    next_reorg_id: int = 0
    delivered: int = 0  # Events, with replayed letters.
    reorg_delivered: int = 0
    failed_attempts: int = 0
    transport_failures: int = 0
    pending_events: int = 0
    pending_retractions: int = 0
    dead_letters: int = 0
    last_error: str | None = None
    reorg_error: str | None = None
    held: str | None = None  # It depends on the config, so `overview` leaves it out.


def overview(db: Database) -> list[Standing]:
    """Every target that the journal knows, in a config or not. It scans no events."""
    with db:
        known = db.rows("SELECT id, url FROM webhook_targets ORDER BY id")
        return [_standing(db, target, url) for target, url in known]


def enrolled_url(db: Database, target: str) -> tuple[str, str] | None:
    """Redacted, and its fingerprint."""
    return db.row("SELECT url, url_hash FROM webhook_targets WHERE id = ?", target) or None


def cursors(db: Database) -> list[TargetCursor]:
    return db.rows_as(TargetCursor, "SELECT * FROM webhook_cursors")


def cursor(db: Database, target: str, kind: Kind) -> TargetCursor | None:
    row = db.row("SELECT * FROM webhook_cursors WHERE target = ? AND kind = ?", target, kind)
    return TargetCursor(*row) if row else None


def outbox(db: Database, target: str, kind: Kind, limit: int = -1) -> list[Outgoing]:
    return db.rows_as(
        Outgoing,
        f"""SELECT id, seq, body, kind = 'event' AND {_AWAITS_RETRACTION}, attempts, refusals
            FROM webhook_outbox AS item WHERE target = ?1 AND kind = ?2 ORDER BY id LIMIT ?3""",
        target,
        kind,
        limit,
    )


def next_letter(db: Database, target: str, after: int) -> Outgoing | None:
    row = db.row(
        f"""SELECT id, seq, body, {_AWAITS_RETRACTION}, attempts FROM webhook_letters AS item
            WHERE target = ?1 AND state = 'pending' AND id > ?2 ORDER BY id LIMIT 1""",
        target,
        after,
    )
    return Outgoing(*row) if row else None


def letters(db: Database, target: str, limit: int) -> list[Letter]:
    """The pending ones come first."""
    return db.rows_as(
        Letter,
        """SELECT target, 'event', target || ':event:' || seq, seq, state, reason, status, attempts,
               first_failed_at, last_failed_at, replayed_at
           FROM webhook_letters WHERE target = ? ORDER BY state, id LIMIT ?""",
        target,
        limit,
    )


def letters_pending(db: Database, target: str) -> int:
    sql = "SELECT count(*) FROM webhook_letters WHERE target = ? AND state = 'pending'"
    return int(db.value(sql, target))


def hold(db: Database, at: TargetCursor, with_accounts: bool) -> tuple[int, str] | None:
    """The seq of the next event and why it may not be sent yet, if that is so."""
    if at.kind == "reorg":
        return None
    for item in outbox(db, at.target, at.kind, limit=1):
        why = f"HELD at seq {item.seq}: the retraction of its signature must be delivered first"
        return (item.seq, why) if item.waits else None
    held = hold_after(db, at.channel, at.id, with_accounts)
    return (held.seq, str(held)) if held else None


def bookmarks(db: Database) -> list[Place]:
    """What pruning must wait for: each cursor, and each target's oldest dead letter."""
    marks = []
    for at in cursors(db):
        marks.append(Place(f"webhook target {at.target}", at.channel, at.id))
        if at.kind == "event" and (letter := next_letter(db, at.target, 0)):
            marks.append(Place(f"a dead letter of {at.target}", at.channel, letter.id - 1))
    return marks


def _standing(db: Database, target: str, url: str) -> Standing:
    events, reorgs = cursor(db, target, "event"), cursor(db, target, "reorg")
    assert events and reorgs
    sql = "SELECT error FROM webhook_outbox WHERE target = ? AND kind = ? ORDER BY id LIMIT 1"
    return Standing(
        target,
        url,
        events.channel,
        next_seq=events.id,
        next_reorg_id=reorgs.id,
        delivered=events.delivered,
        reorg_delivered=reorgs.delivered,
        failed_attempts=events.failed_attempts + reorgs.failed_attempts,
        transport_failures=events.transport_failures + reorgs.transport_failures,
        pending_events=rows_after(db, events.channel, events.id),
        pending_retractions=rows_after(db, reorgs.channel, reorgs.id),
        dead_letters=letters_pending(db, target),
        last_error=db.value(sql, target, "event"),
        reorg_error=db.value(sql, target, "reorg"),
    )
