"""Events in doubt. A suspect holds the watermark below it until there is a verdict."""

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof.coverage import Span


def doubt(db: Database, seq: int) -> None:
    db.run(
        """INSERT OR IGNORE INTO suspects (seq, first_slot, last_slot)
           SELECT seq, slot, slot FROM events WHERE seq = ? AND reorg_id = 0""",
        seq,
    )


def left_out(change: Change, seq: int, address: str, listing: Span, endpoint: str | None) -> None:
    """Either the event is not on the chain, or the listing is unsound."""
    change.db.run(
        """INSERT INTO suspects (seq, first_slot, last_slot, address, endpoint)
           VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               first_slot = min(first_slot, excluded.first_slot),
               last_slot = max(last_slot, excluded.last_slot),
               address = excluded.address, endpoint = excluded.endpoint""",
        seq,
        *listing,
        address,
        endpoint,
    )
