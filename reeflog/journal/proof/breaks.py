"""Breaks in the balance chain, from when one is suspected until it is explained.

A transaction that is found mends the chain, and its break is deleted. Any other ends in a state.
"""

import json
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import blocks, coverage, histories
from reeflog.journal.proof.coverage import Span
from reeflog.messages.balances import AcceptBreaks, Holding, Narrowed, ReadBreaks

SLOTS_READ_MAX = 1000  # Unless `reconcile` allows more. On mainnet that is about 5 GB of blocks.
JUDGED_PER_STEP = 20

State = Literal[
    "suspected",  # Something in its slots has yet to be proven, or settled.
    "unknown",  # An event in them has no envelope, or they were not all watched. No break, then.
    "listing",  # It is too long to read, so the account's own listing is to be asked.
    "reading_some",  # The blocks that this listing points to are owed.
    "reading",  # All of its blocks are owed.
    "too_long",
    "unexplained",  # Every block was read, and tokens do not move by themselves.
    "no_transaction",  # Every block was read, so the lamports moved without one.
    "accepted",
]
OPEN: tuple[State, ...] = ("listing", "reading_some", "reading", "too_long", "unexplained")
WAITING: tuple[State, ...] = ("suspected", "reading_some", "reading")
_COLUMNS = "address, account, mint, first_slot, last_slot, expected, found, state"
_KEY = "(address, account, mint, first_slot, last_slot) = (?, ?, ?, ?, ?)"


class Break(NamedTuple):
    holding: Holding
    span: Span
    expected: int  # What the earlier event left.
    found: int  # What the later one began with.
    state: State = "suspected"


def of_holding(db: Database, holding: Holding) -> list[Break]:
    return _select(db, "(address, account, mint) = (?, ?, ?) ORDER BY 4, 5", *holding)


def oldest(db: Database, states: Collection[State], limit: int) -> list[Break]:
    """Of watched addresses: for each of these states, those that were judged the longest ago."""
    where = "state = ? AND address IN (SELECT address FROM addresses) ORDER BY judged_at LIMIT ?"
    return [each for state in states for each in _select(db, where, state, limit)]


def count_open(db: Database) -> int:
    return int(
        db.value(
            """SELECT count(*) FROM breaks WHERE state IN (SELECT value FROM json_each(?))
                   AND address IN (SELECT address FROM addresses)""",
            json.dumps(OPEN),
        )
    )


def are_waiting(db: Database) -> bool:
    return bool(oldest(db, WAITING, 1))


def watched_from(db: Database, holding: Holding) -> int | None:
    """The slot from which every transaction of a holding is to be kept. None if unwatched."""
    row = db.row(
        """SELECT iif(?2 = address, origin_slot, coalesce(wallet_slot, origin_slot)), since_slot
           FROM addresses WHERE address = ?1 AND address NOT IN programs AND (?2 = address
               OR wallet AND (mints IS NULL OR ?3 IN (SELECT value FROM json_each(mints))))""",
        *holding,
    )
    if row is None or row[0] is None:
        return None
    return int(max(min(slot for slot in row if slot is not None), coverage.first_kept_slot(db)))


def is_settled(db: Database, holding: Holding, span: Span) -> bool:
    """Whether nothing more is expected in these slots."""
    subjects = {holding.address, holding.account, coverage.accounts_of(holding.address)}
    owed = [part for subject in subjects for part in histories.owed_by(db, subject)]
    return (
        span.last <= db.fact("complete_through_slot")
        and coverage.subtract(span, owed) == [span]
        and coverage.is_proven(db, span)
        and not db.value(
            """SELECT EXISTS (SELECT 1 FROM waiting WHERE slot BETWEEN ?1 AND ?2)
                   OR EXISTS (SELECT 1 FROM suspects WHERE last_slot >= ?1 AND first_slot <= ?2)
                   OR EXISTS (SELECT 1 FROM events INDEXED BY events_unsettled
                       WHERE position IS NULL AND (seal = 'finalized' OR seal = 'error')
                           AND slot BETWEEN ?1 AND ?2)""",
            *span,
        )
    )


def lacks_envelope(db: Database, address: str, span: Span) -> bool:
    """Whether an event of the address in these slots may have changed a balance unseen."""
    return db.is_true(
        """SELECT 1 FROM mentions CROSS JOIN events USING (seq)
           WHERE address = ? AND mentions.slot BETWEEN ? AND ? AND reorg_id = 0
               AND (account_state != 'held' OR position = 0
                   OR seq IN (SELECT seq FROM unfollowed))
           LIMIT 1""",
        address,
        *span,
    )


def newest_signature(db: Database, found: Break) -> str | None:
    """Of the holding's transactions in the last slot of a break."""
    signature: str | None = db.value(
        """SELECT signature FROM holdings CROSS JOIN balances ON holding = id
               CROSS JOIN events USING (seq, position)
           WHERE (address, account, mint, balances.slot) = (?, ?, ?, ?)
           ORDER BY position DESC LIMIT 1""",
        *found.holding,
        found.span.last,
    )
    return signature


def is_kept(db: Database, address: str, slot: int, signature: str) -> bool:
    return db.is_true(
        """SELECT 1 FROM events CROSS JOIN mentions USING (slot, seq)
           WHERE (address, slot, signature, reorg_id) = (?, ?, ?, 0)""",
        address,
        slot,
        signature,
    )


def replace(change: Change, holding: Holding, slot: int, found: list[Break]) -> None:
    """Replace the breaks that reach into a slot. One that was already stored keeps its state."""
    db = change.db
    where = "(address, account, mint) = (?, ?, ?) AND ? BETWEEN first_slot AND last_slot"
    known = {each[:-1]: each for each in _select(db, where, *holding, slot)}
    news = [each for each in found if known.pop(each[:-1], None) is None]
    for each in known.values():
        db.run(f"DELETE FROM breaks WHERE {_KEY}", *holding, *each.span)
        if each.state in OPEN and not news:
            _announce(change, "balance.mended", each)
    db.executemany(
        f"INSERT INTO breaks ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [(*holding, *each.span, str(each.expected), str(each.found), each.state) for each in news],
    )


def reconsider(db: Database, addresses: list[str], slot: int) -> None:
    """An event in this slot may be the one that was not known."""
    db.run(
        """UPDATE breaks SET state = 'suspected'
           WHERE address IN (SELECT value FROM json_each(?)) AND +state = 'unknown'
               AND ? BETWEEN first_slot AND last_slot""",
        json.dumps(addresses),
        slot,
    )


def judge(change: Change) -> None:
    """Call only when every settled event has been followed."""
    for each in oldest(change.db, WAITING, JUDGED_PER_STEP):
        _move(change, each, next_state(change.db, each))


def narrowed(change: Change, found: Narrowed) -> None:
    key = (*found.holding, found.first_slot, found.last_slot)
    for each in _select(change.db, f"{_KEY} AND state = 'listing'", *key):
        slots = sorted(set(found.slots))[:SLOTS_READ_MAX]
        for slot in slots:
            blocks.ask_again(change.db, Span(slot, slot))
        _move(change, each, "reading_some" if slots else "too_long")


def read(change: Change, order: ReadBreaks) -> None:
    first_kept = coverage.first_kept_slot(change.db)
    for each in _unexplained(change.db, order.holding):
        if each.span.slots <= order.slots_max and each.span.first >= first_kept:
            _move(change, each, "reading")


def accept(change: Change, order: AcceptBreaks) -> None:
    for each in _unexplained(change.db, order.holding):
        _move(change, each, "accepted")


def prune(db: Database) -> None:
    """An open break outlives its events, so that it never ends unnoticed."""
    db.run(
        """DELETE FROM breaks WHERE first_slot < ?
               AND state IN ('suspected', 'unknown', 'no_transaction', 'accepted')""",
        coverage.first_kept_slot(db),
    )


def next_state(db: Database, found: Break) -> State:
    first = watched_from(db, found.holding)
    is_left_out = histories.leaves_out(db, found.holding.address, found.span)
    if first is None or found.span.first < first or is_left_out:
        return "unknown" if found.state == "suspected" else "too_long"
    if not is_settled(db, found.holding, found.span):
        return found.state
    if found.state != "suspected" and blocks.is_owed_again(db, found.span):
        return found.state
    if lacks_envelope(db, found.holding.address, found.span):
        return "unknown"
    if found.state == "reading_some":
        return "too_long"
    if found.state == "suspected" and found.span.slots <= SLOTS_READ_MAX:
        return "reading"
    if found.state == "suspected" and not _was_read_by_audit(db, found):
        return "listing"
    return "unexplained" if found.holding.mint else "no_transaction"


def _unexplained(db: Database, holding: Holding) -> list[Break]:
    return [each for each in of_holding(db, holding) if each.state in (*OPEN, "suspected")]


def _was_read_by_audit(db: Database, found: Break) -> bool:
    """An address's history comes from listings, under either audit."""
    return db.is_true(
        """SELECT ? >= max(blocks_from, coalesce(wallet_slot, origin_slot))
           FROM balance_progress, addresses WHERE address = ?""",
        found.span.first,
        found.holding.address,
    )


def _move(change: Change, found: Break, state: State) -> None:
    sql = f"UPDATE breaks SET state = ?, judged_at = ? WHERE {_KEY}"
    change.db.run(sql, state, change.now_ms, *found.holding, *found.span)
    if state == found.state or state == "unknown":
        return
    if state == "reading":
        blocks.ask_again(change.db, found.span)
    if state not in OPEN:
        _announce(change, "balance.explained", found, by=state)
    elif found.state == "suspected":
        change.tally["balance_breaks"] += 1
        _announce(change, "balance.broken", found, difference=found.found - found.expected)


def _announce(change: Change, name: str, found: Break, **fields: object) -> None:
    address, account, mint = found.holding
    change.announce(
        name, address=address, account=account, mint=mint or None, slots=str(found.span), **fields
    )


def _select(db: Database, where: str, *values: Any) -> list[Break]:
    rows = db.rows(f"SELECT {_COLUMNS} FROM breaks WHERE {where}", *values)
    return [
        Break(Holding(*row[:3]), Span(*row[3:5]), int(row[5]), int(row[6]), row[7]) for row in rows
    ]
