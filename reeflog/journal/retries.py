"""Work that was put off until a time on the wall clock."""

from reeflog.journal.change import Change
from reeflog.messages.base import RetryNow


def retry_now(change: Change, _: RetryNow) -> None:
    for debts in (
        "events INDEXED BY events_envelope_owed SET retry_at = 0 WHERE account_state = 'owed' AND",
        "waiting SET retry_at = 0 WHERE",
        "suspects SET retry_at = 0 WHERE",
        "histories SET retry_at = 0 WHERE is_paid = 0 AND is_listed = 1 AND",
    ):
        change.db.run(f"UPDATE {debts} retry_at > 0")
    change.db.run("UPDATE suspects SET denied = 0 WHERE denied")
    change.db.run("UPDATE relistings SET listed_at = ?1 WHERE listed_at > ?1", change.now_ms)
