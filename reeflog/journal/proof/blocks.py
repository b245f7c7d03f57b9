"""Which slots are owed a reading of their blocks."""

from reeflog.journal.database import Database
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import Span, subtract


def ask_again(db: Database, span: Span) -> None:
    """Have these slots read from their blocks, under either audit. Their proof stands meanwhile."""
    for part in subtract(span, owed_again(db, span)):
        db.run("INSERT INTO rereads VALUES (?, ?)", *part)


def is_owed_again(db: Database, span: Span) -> bool:
    return bool(owed_again(db, span))


def owed_again(db: Database, within: Span) -> list[Span]:
    """Without the slots that were pruned since."""
    rows = db.rows(
        """SELECT max(first_slot, ?1), min(last_slot, ?2) FROM rereads
           WHERE last_slot >= ?1 AND first_slot <= ?2 AND ?1 <= ?2 ORDER BY first_slot""",
        max(within.first, coverage.first_kept_slot(db)),
        within.last,
    )
    return [Span(*row) for row in rows]
