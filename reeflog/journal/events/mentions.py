"""Which addresses an event names, and through what. `events.addresses` is the copy that rows show.

Sockets and listings speak of keys, which may be a wallet's token accounts. Rows name the wallet.
"""

import json
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from reeflog.journal.database import Database
from reeflog.journal.events.recent import Held
from reeflog.messages.ingest import TxRecord

BY_KEY = ""
BY_OWNER = "owner"


class Mention(NamedTuple):
    address: str
    via: str  # BY_KEY, BY_OWNER, or a token account of the address.

    @property
    def key(self) -> str | None:
        """The key under which the address index lists the event, if that is known."""
        return None if self.via == BY_OWNER else self.via or self.address


Mentions = tuple[Mention, ...]


def of_key(db: Database, key: str) -> Mentions:
    """Whom a transaction names by having this key."""
    wallets = db.column("SELECT wallet FROM token_accounts WHERE account = ?", key)
    itself = [Mention(key, BY_KEY)] if not wallets or db.watches(key) else []
    return (*itself, *(Mention(wallet, key) for wallet in wallets))


def of_records(db: Database, records: Sequence[TxRecord]) -> list[Mentions]:
    matches = [(record.addresses, record.owners) for record in records]
    named = {match: _of_match(db, *match) for match in set(matches)}
    return [named[match] for match in matches]


def of_event(db: Database, seq: int) -> Mentions:
    rows = db.rows(
        """SELECT address, via FROM events CROSS JOIN json_each(addresses) CROSS JOIN mentions
           WHERE events.seq = ?
               AND (address, mentions.slot, mentions.seq) = (value, events.slot, events.seq)""",
        seq,
    )
    return tuple(map(Mention._make, rows))


@lru_cache(maxsize=4096)
def names(mentions: Mentions, stored: str = "[]") -> str:
    """The value of `events.addresses`."""
    addresses = {*json.loads(stored), *(each.address for each in mentions)}
    return json.dumps(sorted(addresses), separators=(",", ":"))


def insert(db: Database, first_seq: int, named: Sequence[Mentions]) -> None:
    """For new events. Neighbours mostly name the same addresses, and share a statement."""
    rows: list[tuple[str, str, int, int]] = []
    for same, run in groupby(named):
        end = first_seq + len(list(run))
        rows += ((address, via, first_seq, end) for address, via in same)
        first_seq = end
    db.executemany(
        "INSERT INTO mentions SELECT ?, slot, seq, ? FROM events WHERE seq >= ? AND seq < ?", rows
    )


def add(db: Database, held: Held, more: Mentions) -> Held:
    add_to_all(db, [held], more)
    return held._replace(addresses=names(more, held.addresses))


def add_to_all(db: Database, events: Sequence[Held], more: Mentions) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO mentions VALUES (?, ?, ?, ?)",
        [(address, held.slot, held.seq, via) for held in events for address, via in more],
    )
    for held in events:
        if (addresses := names(more, held.addresses)) != held.addresses:
            db.run("UPDATE events SET addresses = ? WHERE seq = ?", addresses, held.seq)


def replace(db: Database, held: Held, addresses: Collection[str], owners: Collection[str]) -> None:
    """Make an event name exactly what its finalized transaction was matched to."""
    _delete(db, "seq = ?", held.seq)
    add(db, held._replace(addresses="[]"), _of_match(db, addresses, owners))


def prune(db: Database, through_seq: int) -> None:
    _delete(db, "seq <= ?", through_seq)


def _of_match(db: Database, addresses: Collection[str], owners: Collection[str]) -> Mentions:
    by_key = {each for key in addresses if key not in owners for each in of_key(db, key)}
    return (*by_key, *(Mention(wallet, BY_OWNER) for wallet in owners))


def _delete(db: Database, where: str, seq: int) -> None:
    db.executemany(
        "DELETE FROM mentions WHERE address = ? AND slot = ? AND seq = ?",
        db.rows(f"SELECT value, slot, seq FROM events, json_each(addresses) WHERE {where}", seq),
    )
