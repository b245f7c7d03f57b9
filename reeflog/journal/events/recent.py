"""Look-up by signature, for the events that can still be heard again or contradicted.

An index of every signature would slow each insert as the journal grows. This one holds the
unsettled events and the newest settled ones. It is a temporary table, rebuilt when the writer
opens, so its scattered writes never reach the write-ahead log. A short key keeps those writes to
few pages, so it is a hash, and every look-up compares the signature itself as well.
"""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import apsw

from reeflog.journal.database import Database

SETTLED_KEPT = 50_000


class Held(NamedTuple):
    seq: int
    signature: str
    slot: int
    err: str | None
    addresses: str
    seal: str
    account_state: str

    @property
    def sealed(self) -> bool:
        return self.seal in ("finalized", "error")


HELD_COLUMNS = "events.seq, events.signature, slot, err, addresses, seal, account_state"


def rebuild(db: Database) -> None:
    # Python salts its hash for each process, so nobody can make up signatures that collide.
    db.create_scalar_function("key_of", hash, 1, deterministic=True)  # type: ignore[arg-type]
    # A commit keeps a copy of each page that it touches, which is about one for each event.
    db.execute(
        """PRAGMA temp.page_size = 1024;
           PRAGMA temp.journal_mode = memory;
           PRAGMA temp.cache_size = -3000;
           CREATE TEMP TABLE recent (
               key   INTEGER NOT NULL,
               seq   INTEGER NOT NULL,
               heard INTEGER NOT NULL,  -- a bit for each socket that delivered it
               PRIMARY KEY (key, seq)
           ) WITHOUT ROWID"""
    ).fetchall()
    db.run(
        """INSERT OR REPLACE INTO recent
           SELECT * FROM (SELECT key_of(signature), seq, 0 FROM events
               WHERE position > 0 AND reorg_id = 0 ORDER BY position DESC LIMIT ?)
           UNION ALL SELECT key_of(signature), seq, 0 FROM events INDEXED BY events_unsettled
               WHERE position IS NULL AND (seal = 'finalized' OR seal = 'error')
           UNION ALL SELECT key_of(signature), seq, 0 FROM events INDEXED BY events_unsealed
               WHERE seal = 'confirmed' OR seal = 'missing'""",
        SETTLED_KEPT,
    )


def remember(db: Database, first_seq: int, signatures: Sequence[str], heard: int) -> None:
    """For new events, whose seqs are consecutive."""
    sql = "INSERT OR REPLACE INTO recent SELECT value, ? + rowid - 1, ? FROM carray(?)"
    db.run(sql, first_seq, heard, _keys(signatures))


def find(db: Database, signatures: Sequence[str]) -> dict[str, Held]:
    """The standing events of these signatures."""
    return {held.signature: held for held, _ in find_heard(db, signatures)}


def find_heard(db: Database, signatures: Sequence[str]) -> list[tuple[Held, int]]:
    """The same, each with the sockets that delivered it, as bits."""
    if not signatures:
        return []
    rows = db.rows(
        f"""SELECT {HELD_COLUMNS}, heard
            FROM carray(?) AS asked CROSS JOIN recent ON key = asked.value
                CROSS JOIN events USING (seq)""",
        _keys(signatures),
    )
    asked = set(signatures)
    return [(Held._make(row[:-1]), row[-1]) for row in rows if row[1] in asked]


def at(db: Database, slot: int, signature: str) -> Held | None:
    """The standing event of a signature in a slot, however old."""
    row = db.row(
        f"SELECT {HELD_COLUMNS} FROM events WHERE slot = ? AND signature = ? AND reorg_id = 0",
        slot,
        signature,
    )
    return None if row is None else Held._make(row)


def by_seq(db: Database, seq: int) -> Held | None:
    row = db.row(f"SELECT {HELD_COLUMNS} FROM events WHERE seq = ? AND reorg_id = 0", seq)
    return None if row is None else Held._make(row)


def forget(db: Database, where: str, *values: int) -> None:
    """Drop the events that a condition selects."""
    db.run(
        f"""DELETE FROM recent
            WHERE (key, seq) IN (SELECT key_of(signature), seq FROM events WHERE {where})""",
        *values,
    )


def _keys(signatures: Sequence[str]) -> object:
    """What `key_of` gives for each, without a call from SQLite into Python for every row."""
    return apsw.carray(array("q", map(hash, signatures)))
