"""What the journal still owes. All work is derived from these queries, so a crash loses none.

`now_ms` leaves out what failed lately and is not yet due again; FOREVER leaves out nothing.
"""

from collections.abc import Collection
from itertools import groupby
from operator import attrgetter
from typing import Literal

import msgspec

from reeflog.base.packing import unpack
from reeflog.journal import addresses
from reeflog.journal.database import Database
from reeflog.journal.events import mentions
from reeflog.journal.proof.coverage import Span
from reeflog.journal.reader import PAGE_ROWS_MAX, TABLES, Channel, past
from reeflog.messages.hydrate import Enrichment, EventAccounts, Wanted
from reeflog.messages.seal import Claim
from reeflog.messages.wallets import Watchlist

FOREVER = 2**63 - 1

Content = Literal["payloads", "envelopes", "owners", "account_data"]

_CLAIM = "seq, signature, slot, err, seal IN ('finalized', 'error')"
# An arrival that is far ahead was stamped by a clock that has since been set back.
_ENVELOPE_DUE = """account_state = 'owed' AND retry_at <= ? AND payload_state != 'owed'
    AND first_seen - ? NOT BETWEEN 1 AND 10000"""
_OF_WALLETS = """addresses CROSS JOIN mentions USING (address) CROSS JOIN events USING (seq, slot)
    WHERE wallet = 1 AND slot >= ?"""


def payloads(db: Database, now_ms: int, limit: int) -> list[Wanted]:
    """Events that hold a plain consumer, oldest first."""
    return _wanted(
        db,
        """events INDEXED BY events_payload_owed
           WHERE payload_state = 'owed' AND retry_at <= ? ORDER BY seq LIMIT ?""",
        now_ms,
        limit,
    )


def envelopes(
    db: Database,
    now_ms: int,
    limit: int,
    seen_by_ms: int = FOREVER,
    after_seq: int = 0,
    through_seq: int = FOREVER,
) -> list[Wanted]:
    """Events that lack only their envelope."""
    return _wanted(
        db,
        f"""events INDEXED BY events_envelope_owed
            WHERE seq > ? AND seq <= ? AND {_ENVELOPE_DUE} ORDER BY seq LIMIT ?""",
        after_seq,
        through_seq,
        now_ms,
        seen_by_ms,
        limit,
    )


def envelopes_ahead(
    db: Database, channel: Channel, after: int, now_ms: int, limit: int, seen_by_ms: int
) -> list[Wanted]:
    """Those among the next page of a consumer, which pays for nothing behind its cursor."""
    _, key, _ = TABLES[channel]
    return _wanted(
        db,
        f"""(SELECT signature, slot, attempts, account_state, payload_state, retry_at, first_seen
             FROM events WHERE {past(channel)} ORDER BY {key} LIMIT {PAGE_ROWS_MAX})
            WHERE {_ENVELOPE_DUE} LIMIT ?""",
        after,
        now_ms,
        seen_by_ms,
        limit,
    )


def first_wallet_slot(db: Database, first_slot: int) -> int | None:
    """The lowest slot from this one on in which a wallet's event is owed its envelope."""
    sql = f"SELECT min(slot) FROM {_OF_WALLETS} AND account_state = 'owed'"
    slot: int | None = db.value(sql, first_slot)
    return slot


def of_wallets(
    db: Database, first_slot: int, now_ms: int, limit: int, seen_by_ms: int
) -> list[Wanted]:
    """Wallets' events that lack only their envelope, the newest first."""
    source = f"{_OF_WALLETS} AND {_ENVELOPE_DUE} GROUP BY seq ORDER BY seq DESC LIMIT ?"
    return _wanted(db, source, first_slot, now_ms, seen_by_ms, limit)


def waiting(db: Database, now_ms: int, limit: int, slots: Span) -> list[Wanted]:
    return _wanted(
        db,
        """waiting WHERE slot BETWEEN ? AND ? AND rival IS NULL AND retry_at <= ?
           ORDER BY slot LIMIT ?""",
        *slots,
        now_ms,
        limit,
    )


def enrichments(
    db: Database, what: Enrichment, limit: int, but: Collection[int] = ()
) -> list[EventAccounts]:
    rows = db.rows(
        f"""SELECT seq, envelope FROM envelopes INDEXED BY envelopes_{what}_owed
            WHERE {what} IS NULL AND seq NOT IN (SELECT value FROM json_each(?))
            ORDER BY seq LIMIT ?""",
        str(list(but)),
        limit,
    )
    return [
        EventAccounts(seq, _decode_names(unpack(envelope)).addresses()) for seq, envelope in rows
    ]


def count(db: Database, debt: Content, through_seq: int) -> int:
    owed: int = db.value(f"SELECT count(*) FROM {_owing(debt)} AND seq <= ?", through_seq)
    return owed + (db.value("SELECT waiting FROM sizes") if debt == "payloads" else 0)


def count_below(db: Database, debt: Content | Literal["seals"], slot: int) -> int:
    its_slot = "SELECT slot FROM events WHERE seq = owing.seq"
    owed: int = db.value(f"SELECT count(*) FROM {_owing(debt)} AND ({its_slot}) <= ?", slot)
    return owed


def first_owed(db: Database, debt: Content = "payloads") -> list[tuple[int, str]]:
    """The seq of the event that holds the consumers which want this, if any does, and why."""
    return db.rows(f"SELECT seq, reason FROM {_owing(debt)} ORDER BY seq LIMIT 1")


def first_suspect(db: Database) -> list[tuple[int, str]]:
    return db.rows("SELECT seq, detail FROM suspects ORDER BY seq LIMIT 1")


def owes_content(db: Database, seq: int) -> bool:
    return db.is_true("SELECT 1 FROM events WHERE seq = ? AND account_state = 'owed'", seq)


def unsealed(db: Database, after: tuple[int, int], through_seq: int, limit: int) -> list[Claim]:
    """Unsealed events in order of slot and seq, from just past such a pair."""
    return db.rows_as(
        _claim,
        f"""SELECT {_CLAIM} FROM events INDEXED BY events_unsealed
            WHERE (seal = 'confirmed' OR seal = 'missing') AND slot >= ?1
                AND (slot, seq) > (?1, ?2) AND seq <= ?3
            ORDER BY slot, seq LIMIT ?4""",
        *after,
        through_seq,
        limit,
    )


def newest_sealed(db: Database, first_slot: int, limit: int) -> list[Claim]:
    return db.rows_as(
        _claim,
        f"""SELECT {_CLAIM} FROM events WHERE slot >= ? AND seal IN ('finalized', 'error')
            ORDER BY slot DESC LIMIT ?""",
        first_slot,
        limit,
    )


def suspects(db: Database, now_ms: int, limit: int) -> list[Claim]:
    return db.rows_as(
        _claim,
        f"""SELECT {_CLAIM}, suspects.attempts FROM suspects CROSS JOIN events USING (seq)
            WHERE suspects.retry_at <= ? AND NOT denied ORDER BY suspects.seq LIMIT ?""",
        now_ms,
        limit,
    )


def denied(db: Database) -> dict[int, list[Claim]]:
    """Denied suspects by slot, once every new suspect of that slot has been looked up."""
    claims = db.rows_as(
        _claim,
        f"""WITH tried AS MATERIALIZED (
                SELECT slot AS its_slot FROM suspects CROSS JOIN events USING (seq)
                GROUP BY slot HAVING min(denied OR suspects.attempts) AND max(denied))
            SELECT {_CLAIM} FROM suspects CROSS JOIN events USING (seq)
            WHERE denied AND slot IN tried ORDER BY slot, seq""",
    )
    return {slot: list(of_slot) for slot, of_slot in groupby(claims, attrgetter("slot"))}


def addresses_for(db: Database, claim: Claim) -> Watchlist:
    """Those that the event was matched to, watched or not by now, and those that sockets follow."""
    matched = mentions.of_event(db, claim.seq)
    keys = {*addresses.streamed(db), *(each.key for each in matched if each.key)}
    wallets = addresses.wallets_among(db, keys) | {each.address for each in matched if each.via}
    return Watchlist(keys - wallets, wallets)


def unordered(db: Database) -> list[int]:
    return db.column("SELECT slot FROM unordered ORDER BY slot")


def relisting(db: Database, address: str, due_ms: int, ripe_ms: int) -> tuple[Span, str] | None:
    """A range owed its second listing, and the endpoint that gave the first.

    It starts at one listed before `due_ms` and takes in its neighbours listed before `ripe_ms`,
    since each walk pays for an anchor.
    """
    first = db.value(
        "SELECT min(first_slot) FROM relistings WHERE address = ? AND listed_at <= ?",
        address,
        due_ms,
    )
    rows = db.rows(
        """SELECT first_slot, last_slot, endpoint, listed_at FROM relistings
           WHERE address = ? AND first_slot >= ? ORDER BY first_slot LIMIT 1000""",
        address,
        first,
    )
    if not rows:
        return None
    _, last, lister, _ = rows[0]
    for next_first, next_last, endpoint, listed_at in rows[1:]:
        if next_first != last + 1 or endpoint != lister or listed_at > ripe_ms:
            break
        last = next_last
    return Span(first, last), lister


def _owing(debt: str) -> str:
    table, index, where = {
        "payloads": ("events", "payload_owed", "payload_state = 'owed'"),
        "envelopes": ("events", "envelope_owed", "account_state = 'owed'"),
        "seals": ("events", "unsealed", "(seal = 'confirmed' OR seal = 'missing')"),
    }.get(debt, ("envelopes", f"{debt}_owed", f"{debt} IS NULL"))
    return f"{table} AS owing INDEXED BY {table}_{index} WHERE {where}"


def _wanted(db: Database, source: str, *values: int) -> list[Wanted]:
    return db.rows_as(Wanted, f"SELECT signature, slot, attempts FROM {source}", *values)


def _claim(
    seq: int, signature: str, slot: int, err: str | None, sealed: int, attempts: int = 0
) -> Claim:
    return Claim(seq, signature, slot, err, bool(sealed), attempts)


class _Account(msgspec.Struct):
    address: str | None


class _Names(msgspec.Struct):
    accounts: list[_Account] | None
    lamport_changes: list[_Account] | None
    token_changes: list[_Account] | None

    def addresses(self) -> tuple[str, ...]:
        named = self.accounts or [*(self.lamport_changes or ()), *(self.token_changes or ())]
        return tuple(dict.fromkeys(each.address for each in named if each.address))


_decode_names = msgspec.json.Decoder(_Names).decode
