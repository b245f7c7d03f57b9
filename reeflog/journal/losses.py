"""What consumers have lost: slots that no endpoint keeps, payloads, and finalized events."""

from collections import Counter
from typing import NamedTuple

from reeflog.journal.database import Database

REASONS_READ_MAX = 10_000  # Rows, so that a look costs the same however many are unavailable.


class Unreachable(NamedTuple):
    gap_id: int
    first_slot: int
    detail: str


class Unavailable(NamedTuple):
    """Standing events that will never have their payload."""

    rows: int
    accepted_through_seq: int
    newest_seq: int | None  # Of those that are not accepted.
    reasons: Counter[str]  # Of the newest that are not accepted; if all are, of those.


class Rollbacks(NamedTuple):
    """Retractions of events that were final, which nobody has accepted yet."""

    events: int = 0
    first_slot: int | None = None
    newest_reorg_id: int | None = None


NO_ROLLBACKS = Rollbacks()


def rollbacks(db: Database) -> Rollbacks:
    if not db.counter("rollbacks"):
        return NO_ROLLBACKS
    sql = """SELECT count(*), min(slot), max(reorg_id) FROM retractions AS taken
             WHERE reorg_id > ?
                 AND (reason = 'rollback' OR (SELECT position FROM events WHERE seq = taken.seq))"""
    return Rollbacks(*db.row(sql, db.fact("accepted_reorg_id") or 0))


def unreachable_history(db: Database) -> str | None:
    """Why one of the histories that were asked for cannot be had, if any cannot."""
    why: str | None = db.value(
        """SELECT subject || ': ' || lack FROM histories INDEXED BY histories_owed
           WHERE is_paid = 0 AND lack IS NOT NULL
           UNION ALL SELECT address || ': ' || lack FROM lost_dates
           CROSS JOIN addresses USING (since_time) LIMIT 1"""
    )
    return why


def unreachable(db: Database) -> list[Unreachable]:
    return db.rows_as(
        Unreachable,
        """SELECT id, first_slot, detail FROM gaps INDEXED BY gaps_open
           WHERE closed_at IS NULL AND detail IS NOT NULL ORDER BY id""",
    )


def unavailable(db: Database) -> Unavailable:
    def newest(after_seq: int) -> list[tuple[int, str]]:
        return db.rows(
            """SELECT seq, coalesce(reason, 'unknown') FROM events INDEXED BY events_unavailable
               WHERE account_state = 'unavailable' AND payload_state = 'unavailable'
                   AND reorg_id = 0 AND seq > ?
               ORDER BY seq DESC LIMIT ?""",
            after_seq,
            REASONS_READ_MAX,
        )

    accepted = db.fact("accepted_through_seq") or 0
    rows = db.value(
        "SELECT sum(events) FROM census WHERE payload_state = 'unavailable' AND seal != 'reverted'"
    )
    if not rows:
        return Unavailable(0, accepted, None, Counter())
    news = newest(accepted)
    reasons = Counter(reason for _, reason in news or newest(0))
    return Unavailable(rows, accepted, news[0][0] if news else None, reasons)
