"""Slots below an address's origin that were asked for. Listings pay them; nothing waits for it."""

from typing import NamedTuple

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import Span


class History(NamedTuple):
    address: str  # A watched address, or a wallet's token account.
    owed: list[Span]


def ask(db: Database, subject: str, first: int, last: int | None, is_listed: bool = True) -> None:
    """Owe these slots as well. `last` is None before the first start."""
    if last is not None and first > last:
        return
    db.run(
        """INSERT INTO histories VALUES (?1, ?2, ?3, NULL, ?4, 0) ON CONFLICT DO UPDATE SET
               first_slot = min(first_slot, ?2), last_slot = max(last_slot, ?3),
               owed_slot = NULL, is_paid = 0
           WHERE ?2 < first_slot OR ?3 > last_slot""",
        subject,
        first,
        last,
        is_listed,
    )
    if db.value("SELECT 1 FROM proofs WHERE address = ? LIMIT 1", subject):
        _note_progress(db, subject)


def asked(db: Database, subject: str) -> Span | None:
    """Without the slots that were pruned since."""
    row = db.row(
        """SELECT max(first_slot, ?1), last_slot FROM histories
           WHERE subject = ?2 AND last_slot >= ?1""",
        coverage.first_kept_slot(db),
        subject,
    )
    return None if row is None else Span(*row)


def owed_by(db: Database, subject: str) -> list[Span]:
    span = asked(db, subject)
    return coverage.owed(db, subject, span) if span else []


def owed(db: Database, after: str = "", limit: int = 100) -> list[History]:
    """A page of the histories that are owed listings, in order of address."""
    subjects = _unpaid(db, True, after, limit)
    return [History(subject, owed_by(db, subject)) for subject in subjects]


def wallets_owed(db: Database, limit: int) -> list[str]:
    """The wallets whose histories wait for a look-up of their token accounts."""
    return [coverage.wallet_of(subject) for subject in _unpaid(db, False, "", limit)]


def record(change: Change, subject: str, listed: Span) -> None:
    db = change.db
    whole = asked(db, subject)
    if whole is None or listed.first > min(whole.last, listed.last) or listed.last < whole.first:
        return
    span = Span(max(listed.first, whole.first), min(listed.last, whole.last))
    coverage.prove(db, subject, span)
    db.run(  # What `repair` fetched from before the journal's origin now gets a place as well.
        """UPDATE events SET position = NULL WHERE position = 0 AND seq IN (
               SELECT seq FROM mentions WHERE slot BETWEEN ?2 AND ?3 AND address IN (
                   SELECT ?1 UNION SELECT wallet FROM token_accounts WHERE account = ?1))""",
        subject,
        *span,
    )
    _note_progress(db, subject)


def write_off_pruned(db: Database) -> None:
    """Below the pruned edge, an event could not be told from one that was delivered already."""
    db.run(
        """UPDATE histories INDEXED BY histories_by_slot SET is_paid = 1
           WHERE is_paid = 0 AND coalesce(owed_slot, last_slot) < ?""",
        coverage.first_kept_slot(db),
    )


def includes(db: Database, seq: int) -> bool:
    """Whether an event is in the history that was asked for one of its addresses."""
    return bool(
        db.value(
            """SELECT 1 FROM events CROSS JOIN json_each(events.addresses) CROSS JOIN addresses
               WHERE seq = ? AND address = value
                   AND slot >= since_slot AND slot < coalesce(wallet_slot, origin_slot)""",
            seq,
        )
    )


def _note_progress(db: Database, subject: str) -> None:
    left = owed_by(db, subject)
    db.run(
        "UPDATE histories SET owed_slot = ?1, is_paid = ?1 IS NULL WHERE subject = ?2",
        left[-1].last if left else None,
        subject,
    )


def _unpaid(db: Database, is_listed: bool, after: str, limit: int) -> list[str]:
    return db.column(
        """SELECT subject FROM histories INDEXED BY histories_owed
           WHERE is_paid = 0 AND is_listed = ? AND subject > ? AND last_slot >= ?
           ORDER BY subject LIMIT ?""",
        is_listed,
        after,
        coverage.first_kept_slot(db),
        limit,
    )
