"""Slots below an address's origin that were asked for. Listings pay them; nothing waits for it."""

import json
from collections.abc import Collection

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span


def ask(db: Database, subject: str, first: int, last: int | None, is_listed: bool = True) -> None:
    """Owe these slots as well. `last` is None before the first start."""
    if last is not None and first > last:
        return
    db.run(
        """INSERT INTO histories (subject, first_slot, last_slot, is_listed)
           VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET
               first_slot = min(first_slot, ?2), last_slot = max(last_slot, ?3),
               owed_slot = NULL, is_paid = 0, read_slot = NULL, retry_at = 0
           WHERE ?2 < first_slot OR ?3 > last_slot""",
        subject,
        first,
        last,
        is_listed,
    )
    if db.value("SELECT 1 FROM proofs WHERE address = ? LIMIT 1", subject):
        note_progress(db, subject)


def narrow(db: Database, address: str, further_back: Span, wanted: Span) -> None:
    """A plain address's history has grown further back, and now takes in the wanted slots."""
    if db.value("SELECT 1 FROM token_accounts WHERE account = ?", address):
        return
    unasked = (further_back, *_unasked(db, address))
    db.run("DELETE FROM unasked WHERE address = ?", address)
    db.executemany(
        "INSERT INTO unasked VALUES (?, ?, ?)",
        [(address, *part) for span in unasked for part in coverage.subtract(span, [wanted])],
    )
    if asked(db, address):
        note_progress(db, address)


def hurry(db: Database, subjects: Collection[str]) -> None:
    db.run(
        """UPDATE histories SET retry_at = 0, lack = NULL
           WHERE subject IN (SELECT value FROM json_each(?)) AND retry_at > 0""",
        json.dumps(list(subjects)),
    )


def end_of(db: Database, address: str) -> int | None:
    """The slot after a watched address's history. None before the first start."""
    sql = "SELECT coalesce(wallet_slot, origin_slot) FROM addresses WHERE address = ?"
    slot: int | None = db.value(sql, address)
    return slot


def is_wallet(db: Database, subject: str) -> bool:
    return db.is_true("SELECT wallet FROM addresses WHERE address = ?", subject)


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
    if span is None:
        return []
    return coverage.subtract(span, coverage.proven(db, subject, span) + _unasked(db, subject))


def leaves_out(db: Database, address: str, span: Span) -> bool:
    """Whether some of these slots lie between the end of a backfill and what comes after it."""
    return coverage.subtract(span, _unasked(db, address)) != [span]


def is_unpaid(db: Database, subject: str) -> bool:
    return db.is_true("SELECT 1 FROM histories WHERE subject = ? AND is_paid = 0", subject)


def unpaid_in(db: Database, subject: str) -> list[Span]:
    """What is owed. Until a wallet's own events are read, it may have had accounts anywhere."""
    span = asked(db, subject)
    if span is None or not is_unpaid(db, subject):
        return []
    return [span] if is_wallet(db, subject) else owed_by(db, subject)


def owed_by_any(db: Database) -> list[Span]:
    """Slots that take in all that is owed below the origin of a watched address."""
    rows = db.rows(
        """SELECT DISTINCT first_slot, CASE
               WHEN address IS NOT NULL THEN iif(wallet, last_slot, coalesce(owed_slot, last_slot))
               ELSE min(coalesce(owed_slot, last_slot), coalesce((
                   SELECT max(coalesce(wallet_slot, owner.origin_slot)) - 1
                   FROM token_accounts JOIN addresses AS owner
                       ON owner.address = token_accounts.wallet
                   WHERE account = subject), last_slot)) END
           FROM histories INDEXED BY histories_owed LEFT JOIN addresses ON address = subject
           WHERE is_paid = 0 AND last_slot IS NOT NULL
           UNION SELECT 0, coalesce(since_slot, wallet_slot, origin_slot) - 1
           FROM addresses WHERE since_time IS NOT NULL"""
    )
    return [Span(first, last) for first, last in rows if last is not None]


def lack(db: Database, subject: str) -> str | None:
    """Why the last try left a history owed."""
    sql = "SELECT lack FROM histories WHERE subject = ? AND is_paid = 0"
    reason: str | None = db.value(sql, subject)
    return reason


def due(db: Database, now_ms: int, limit: int, among: Collection[str] | None = None) -> list[str]:
    """Those that are owed listings and have not been put off, the longest waiting first."""
    source = (
        "histories INDEXED BY histories_due WHERE ?4 IS NULL"
        if among is None
        else "histories WHERE subject IN (SELECT value FROM json_each(?4))"
    )
    return db.column(
        f"""SELECT subject FROM {source} AND is_paid = 0 AND is_listed = 1 AND retry_at <= ?1
            AND last_slot >= ?2 ORDER BY retry_at, subject LIMIT ?3""",
        now_ms,
        coverage.first_kept_slot(db),
        limit,
        None if among is None else json.dumps(list(among)),
    )


def wallets_owed(db: Database, limit: int) -> list[str]:
    """The wallets whose histories wait for a look-up of their token accounts."""
    subjects = db.column(
        """SELECT subject FROM histories INDEXED BY histories_owed
           WHERE is_paid = 0 AND is_listed = 0 AND last_slot >= ? ORDER BY subject LIMIT ?""",
        coverage.first_kept_slot(db),
        limit,
    )
    return [coverage.wallet_of(subject) for subject in subjects]


def any_asked(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM histories LIMIT 1"))


def note_look_up(db: Database, subject: str, slot: int) -> None:
    """The first look-up since a wallet's history was asked for was answered at this slot."""
    sql = "UPDATE histories SET read_slot = ? WHERE subject = ? AND read_slot IS NULL"
    db.run(sql, slot, subject)


def looked_up_at(db: Database, subject: str) -> int:
    """LAST_SLOT while that look-up is yet to come, and -1 if there is no history."""
    sql = "SELECT coalesce(read_slot, ?) FROM histories WHERE subject = ?"
    slot: int = db.value(sql, LAST_SLOT, subject) or -1
    return slot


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
    note_progress(db, subject)


def write_off_pruned(db: Database) -> None:
    """Below the pruned edge, an event could not be told from one that was delivered already."""
    db.run(
        """UPDATE histories INDEXED BY histories_by_slot SET is_paid = 1
           WHERE is_paid = 0 AND coalesce(owed_slot, last_slot) < ?""",
        coverage.first_kept_slot(db),
    )


def includes(db: Database, seq: int) -> bool:
    """Whether an event is in the history that was asked for one of its addresses."""
    return db.is_true(
        """SELECT 1 FROM events CROSS JOIN json_each(events.addresses) CROSS JOIN addresses
           WHERE seq = ? AND address = value
               AND slot >= since_slot AND slot < coalesce(wallet_slot, origin_slot)""",
        seq,
    )


def note_progress(db: Database, subject: str) -> None:
    """A wallet's is paid only once its own events have all been read."""
    left = owed_by(db, subject)
    db.run(
        """UPDATE histories SET owed_slot = ?1, is_paid = ?1 IS NULL AND (?2 OR read_slot IS ?3)
           WHERE subject = ?4""",
        left[-1].last if left else None,
        not is_wallet(db, subject),
        LAST_SLOT,
        subject,
    )


def _unasked(db: Database, address: str) -> list[Span]:
    return db.rows_as(Span, "SELECT first_slot, last_slot FROM unasked WHERE address = ?", address)
