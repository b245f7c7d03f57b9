"""The balance chain: what each settled event states of the watched balances.

Events may come in any order, and be taken back. So each change to a slot compares that slot with
its two neighbours afresh, and `breaks` then judges what does not fit.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise
from operator import itemgetter

from reeflog.base.packing import unpack
from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import breaks, coverage
from reeflog.journal.proof.breaks import Break
from reeflog.journal.reader import past
from reeflog.messages.balances import FollowBalances, Holding, NoteBalance
from reeflog.solana.envelope import Envelope, decode_envelope
from reeflog.solana.transfers import Watched, balances
from reeflog.solana.transfers.chain import Ends, Link, Statement, ends_of, follows, statement_of
from reeflog.solana.transfers.holdings import NATIVE_MINTS, SOL_DECIMALS

ENVELOPES_PER_STEP = 20  # New events wait behind a commit, so it is kept to a few milliseconds.
EVENTS_PER_STEP = 2000

_Touched = set[tuple[int, int]]  # Holdings and slots.


def is_behind(db: Database, through_position: int = coverage.LAST_SLOT) -> bool:
    unread = past("settled", "(SELECT position FROM balance_progress)")
    return db.is_true(
        f"""SELECT EXISTS (SELECT 1 FROM envelopes) AND (
                EXISTS (SELECT 1 FROM unfollowed WHERE NOT is_mute)
                OR EXISTS (SELECT 1 FROM events WHERE {unread} AND position <= ?))""",
        through_position,
    )


def follow(change: Change, _: FollowBalances) -> None:
    db = change.db
    touched = _forget_undone_readings(db)
    for seq in _changed(db) or _newly_settled(db):
        touched |= _follow_event(db, seq)
    _compare_all(change, touched)
    if not is_behind(db):
        breaks.judge(change)


def note(change: Change, reading: NoteBalance) -> None:
    db, slot = change.db, reading.slot + 1
    _compare_all(change, _forget_undone_readings(db))
    holding = _holding_id(db, reading.holding, None)
    db.run(
        "INSERT OR REPLACE INTO balances VALUES (?1, ?2, 0, ?3, ?4, ?4)",
        holding,
        slot,
        db.counter("seq"),
        reading.amount,
    )
    _compare(change, holding, slot)


def prune(db: Database, through_seq: int) -> None:
    gone = db.column("DELETE FROM balances WHERE seq <= ? RETURNING holding", through_seq)
    db.executemany(
        """DELETE FROM holdings
           WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM balances WHERE holding = ?1)""",
        [(holding,) for holding in set(gone)],
    )
    db.run("DELETE FROM unfollowed WHERE seq <= ?", through_seq)
    breaks.prune(db)


def holdings_of(db: Database, address: str) -> list[Holding]:
    """Those that are watched, SOL first. That one is there even if no event has stated it."""
    sql = "SELECT account, mint FROM holdings WHERE address = ? AND mint != '' ORDER BY 2, 1"
    tokens = (Holding(address, *key) for key in db.rows(sql, address))
    watched = (each for each in tokens if breaks.watched_from(db, each) is not None)
    return [Holding(address, address, ""), *watched]


def decimals_of(db: Database, holding: Holding) -> int | None:
    sql = "SELECT decimals FROM holdings WHERE (address, account, mint) = (?, ?, ?)"
    decimals: int | None = db.value(sql, *holding) if holding.mint else SOL_DECIMALS
    return decimals


def statement(db: Database, holding: Holding, span: coverage.Span) -> Statement | None:
    """As at the end of these slots. None if they state nothing of it."""
    return statement_of(_slots(db, holding, span, with_next_reading=True))


def _slots(
    db: Database, holding: Holding, span: coverage.Span, with_next_reading: bool = False
) -> Iterator[tuple[int, list[Link]]]:
    rows = db.execute(
        """SELECT slot, before, after FROM holdings CROSS JOIN balances ON holding = id
           WHERE (address, account, mint) = (?1, ?2, ?3) AND slot BETWEEN ?4 AND ?5 + ?6
               AND (slot <= ?5 OR position = 0)
           ORDER BY slot, position""",
        (*holding, *span, with_next_reading),
    )
    for slot, group in groupby(rows, itemgetter(0)):
        yield slot, [_link(before, after) for _, before, after in group]


def _changed(db: Database) -> list[int]:
    return db.column(
        """DELETE FROM unfollowed
           WHERE seq IN (SELECT seq FROM unfollowed WHERE NOT is_mute LIMIT ?) RETURNING seq""",
        ENVELOPES_PER_STEP,
    )


def _newly_settled(db: Database) -> list[int]:
    """Those that are worth decoding. An envelope that comes later is noted by a trigger."""
    last = db.value("SELECT position FROM balance_progress")
    rows = db.rows(
        f"""SELECT position, seq, iif(account_state = 'held', addresses, NULL) FROM events
            WHERE {past("settled")} ORDER BY position LIMIT ?""",
        last,
        EVENTS_PER_STEP,
    )
    has_balances = lru_cache(lambda addresses: bool(addresses and _followed(db, addresses)))
    seqs: list[int] = []
    for position, seq, addresses in rows:
        if len(seqs) == ENVELOPES_PER_STEP:
            break
        last = position
        if has_balances(addresses):
            seqs.append(seq)
    db.run("UPDATE balance_progress SET position = ?", last)
    return seqs


def _followed(db: Database, addresses: str) -> list[Watched]:
    rows = db.rows(
        """SELECT address, wallet FROM json_each(?) CROSS JOIN addresses ON address = value
           WHERE address NOT IN programs""",
        addresses,
    )
    return [Watched(address, wallet=bool(wallet)) for address, wallet in rows]


def _follow_event(db: Database, seq: int) -> _Touched:
    sql = "DELETE FROM balances WHERE seq = ? AND position > 0 RETURNING holding, slot"
    touched = set(db.rows(sql, seq))
    slot, position, addresses, packed = db.row(
        """SELECT slot, position, addresses, iif(reorg_id, NULL, envelope)
           FROM events LEFT JOIN envelopes USING (seq) WHERE seq = ?""",
        seq,
    )
    breaks.reconsider(db, json.loads(addresses), slot)
    if not (packed and (watched := _followed(db, addresses))):
        return touched
    envelope = decode_envelope(unpack(packed))
    stated = _stated(envelope, _without_programs(db, envelope, watched))
    if stated is None:
        db.run("INSERT OR REPLACE INTO unfollowed VALUES (?, 1)", seq)
    for key, (decimals, link) in (stated or {}).items():
        holding = _holding_id(db, key, decimals)
        amounts = (None if amount is None else str(amount) for amount in link)
        sql = "INSERT INTO balances VALUES (?, ?, ?, ?, ?, ?)"
        db.run(sql, holding, slot, position, seq, *amounts)
        touched.add((holding, slot))
    return touched


def _without_programs(db: Database, envelope: Envelope, watched: list[Watched]) -> list[Watched]:
    # Anyone can name a wallet as a program, but that transaction fails.
    ran = {each.program_id for each in envelope.instructions if envelope.err is None}
    programs = [(each.address,) for each in watched if each.address in ran]
    db.executemany("INSERT INTO programs VALUES (?)", programs)
    return [each for each in watched if each.address not in ran]


def _stated(
    envelope: Envelope, watched: list[Watched]
) -> dict[Holding, tuple[int | None, Link]] | None:
    """Wrapped SOL counts as SOL too, since only some transactions say how much is wrapped."""
    if (found := balances(envelope, watched)) is None:
        return None
    stated = {
        Holding(each.address, each.account, each.mint or ""): (
            each.decimals,
            Link(each.before, each.after),
        )
        for each in found
    }
    for key, (_, wrapped) in stated.items():
        if key.mint in NATIVE_MINTS and (sol := key._replace(mint="")) in stated:
            decimals, rest = stated[sol]
            stated[sol] = decimals, Link(*map(_sum, rest, wrapped))
    return stated


def _holding_id(db: Database, key: Holding, decimals: int | None) -> int:
    holding: int = db.value(
        """INSERT INTO holdings VALUES (NULL, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET decimals = coalesce(excluded.decimals, decimals)
           RETURNING id""",
        *key,
        decimals,
    )
    return holding


def _forget_undone_readings(db: Database) -> _Touched:
    """After a rollback, a node's reading may be of blocks that are no more."""
    sql = "UPDATE balance_progress SET proofs_voided = ?1 WHERE proofs_voided != ?1"
    if not db.run(sql, db.counter("proofs_voided")):
        return set()
    return set(db.rows("DELETE FROM balances WHERE position = 0 RETURNING holding, slot"))


def _compare_all(change: Change, touched: _Touched) -> None:
    for holding, slot in sorted(touched):
        _compare(change, holding, slot)


def _compare(change: Change, holding: int, slot: int) -> None:
    """Work out the breaks that reach into one slot."""
    db = change.db
    *names, first, last = db.row(
        """SELECT address, account, mint,
               (SELECT max(slot) FROM balances WHERE holding = ?1 AND slot < ?2),
               (SELECT min(slot) FROM balances WHERE holding = ?1 AND slot > ?2)
           FROM holdings WHERE id = ?1""",
        holding,
        slot,
    )
    key = Holding(*names)
    near = coverage.Span(slot if first is None else first, slot if last is None else last)
    ends: dict[int, Ends] = {at: ends_of(links) for at, links in _slots(db, key, near)}
    found = [
        Break(key, coverage.Span(low, high), earlier.closing[0], later.opening[0])
        for (low, earlier), (high, later) in pairwise(ends.items())
        if not follows(earlier, later)
    ]
    if (own := ends.get(slot)) and own.is_broken:
        found.append(Break(key, coverage.Span(slot, slot), own.closing[-1], own.opening[-1]))
    breaks.replace(change, key, slot, found)


def _link(before: str | None, after: str | None) -> Link:
    return Link(None if before is None else int(before), None if after is None else int(after))


def _sum(one: int | None, other: int | None) -> int | None:
    return None if one is None or other is None else one + other
