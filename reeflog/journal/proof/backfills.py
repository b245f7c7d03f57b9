"""Asking for histories, by slot or by date, and seeing each through to its end."""

import json
from itertools import takewhile
from typing import NamedTuple

import msgspec

from reeflog.base.moments import Time
from reeflog.journal import addresses
from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import coverage, histories, periods, times, token_accounts
from reeflog.journal.proof.coverage import LAST_SLOT, Span, slots_in
from reeflog.messages.commands import Watch
from reeflog.messages.history import AskHistory, AskHistorySince, Dated, PutOff, ReviewHistory
from reeflog.messages.hydrate import Wanted

ADDRESSES_PER_STEP = 500
EVENTS_PER_STEP = 200
WAITING_SEARCHED_MAX = 2000
LOOK_AGAIN_MS = 1000
TRY_AGAIN_MS = 60_000

_OWN = """mentions CROSS JOIN events USING (seq, slot)
    WHERE address = ?1 AND via = '' AND slot > ?2 AND seal IN ('finalized', 'error')"""


class History(msgspec.Struct):
    since_slot: int | None  # Pruning raises it. None until its date has been found.
    complete: bool
    slots_owed: int | None  # Of its own and each token account's. None before the first start.
    reason: str | None = None  # Why it is not being fetched.


class Left(NamedTuple):
    """What a backfill still owes."""

    histories: int
    slots: int  # Of each history, added up.
    payloads: int
    stuck: int  # The histories that no endpoint can give.
    lack: str | None

    @property
    def is_nothing(self) -> bool:
        return not (self.histories or self.payloads)

    @property
    def is_stuck(self) -> bool:
        return self.histories == self.stuck and not self.payloads


def ask(change: Change, order: AskHistory) -> None:
    db = change.db
    asked = Span(order.first_slot, LAST_SLOT if order.last_slot is None else order.last_slot)
    watched = dict(
        db.rows(
            """SELECT address, since_slot FROM addresses
               WHERE address IN (SELECT value FROM json_each(?))""",
            json.dumps(order.addresses),
        )
    )
    addresses.watch(change, Watch(list(watched), since_slot=asked.first))
    for address, since in watched.items():
        if (end := histories.end_of(db, address)) is None:
            continue
        if histories.is_wallet(db, address):
            histories.ask(db, address, asked.first, end - 1)
        else:
            further_back = Span(asked.first, min(end, end if since is None else since) - 1)
            histories.narrow(db, address, further_back, asked)
        histories.hurry(db, periods.subjects_of(db, address))
    times.want_edge(db, asked.first)


def ask_since(change: Change, order: AskHistorySince) -> None:
    change.db.run(
        """UPDATE addresses SET since_time = min(coalesce(since_time, ?1), ?1)
           WHERE address IN (SELECT value FROM json_each(?2))""",
        order.time,
        json.dumps(order.addresses),
    )


def next_date(db: Database, after: int) -> int | None:
    """The earliest time after this one whose slot some history waits for."""
    time: int | None = db.value("SELECT min(since_time) FROM addresses WHERE since_time > ?", after)
    return time


def waiting_for(db: Database, found: Dated) -> list[str]:
    """The next few addresses that have yet to gain from what was found."""
    return db.column(
        """SELECT address FROM addresses WHERE since_time = ?1
           AND (?2 IS NULL OR since_slot IS NULL OR since_slot > ?3) LIMIT ?4""",
        found.time,
        found.lack,
        found.first_slot,
        ADDRESSES_PER_STEP,
    )


def dated(change: Change, found: Dated) -> None:
    """If the date is lost, what there is gets fetched, and the rest stays owed."""
    db = change.db
    times.note_edge(db, found.earlier)
    times.note_edge(db, found.later)
    if waiting := waiting_for(db, found):
        ask(change, AskHistory(waiting, found.first_slot))
    if found.lack:
        db.run("INSERT OR REPLACE INTO lost_dates VALUES (?, ?)", found.time, found.lack)
        return
    db.run("DELETE FROM lost_dates WHERE since_time = ?", found.time)
    db.executemany("UPDATE addresses SET since_time = NULL WHERE address = ?", zip(waiting))


def put_off(change: Change, order: PutOff) -> None:
    db = change.db
    known = db.value("SELECT lack FROM histories WHERE subject = ?", order.subject)
    db.run(
        "UPDATE histories SET lack = ?, retry_at = ? WHERE subject = ?",
        order.lack,
        change.now_ms + (TRY_AGAIN_MS if order.lack else LOOK_AGAIN_MS),
        order.subject,
    )
    if order.lack and not known:
        change.announce("history.unreachable", address=order.subject, detail=order.lack)


def unread(db: Database, wallet: str, now_ms: int, limit: int) -> list[Wanted]:
    """A wallet's own transactions that the journal held already, but without their envelopes."""
    return db.rows_as(
        Wanted,
        f"""SELECT signature, slot, attempts FROM (
                SELECT * FROM {_OWN} ORDER BY slot LIMIT {EVENTS_PER_STEP})
            WHERE account_state = 'owed' AND retry_at <= ?3 LIMIT ?4""",
        wallet,
        _read_slot(db, wallet),
        now_ms,
        limit,
    )


def review(change: Change, order: ReviewHistory) -> None:
    """An account that a wallet has closed shows only in the wallet's own transactions since."""
    db, subject = change.db, order.subject
    if histories.is_wallet(db, subject) and not histories.owed_by(db, subject):
        read_slot = _read_slot(db, subject)
        if _has_waiting(db, subject) or (through := _read_on(change, subject)) == read_slot:
            put_off(change, PutOff(subject, None))
        else:
            db.run("UPDATE histories SET read_slot = ? WHERE subject = ?", through, subject)
    histories.note_progress(db, subject)


def history_of(db: Database, address: str) -> History | None:
    """None if no history was asked for."""
    since, since_time, lost = db.row(
        """SELECT since_slot, since_time, lack FROM addresses
           LEFT JOIN lost_dates USING (since_time) WHERE address = ?""",
        address,
    )
    if since is None and since_time is None:
        return None
    subjects = periods.subjects_of(db, address)
    slots = None
    if since is not None:
        since = max(since, coverage.first_kept_slot(db))
        if histories.end_of(db, address) is not None:
            slots = sum(span.slots for each in subjects for span in histories.owed_by(db, each))
    if since_time is not None:
        reason = lost or f"the daemon has yet to find the slot of {Time(since_time)}"
        return History(since, False, slots, reason)
    is_paid = slots == 0 and not any(histories.unpaid_in(db, each) for each in subjects)
    lacks = (_lack(db, each) for each in subjects)
    return History(since, is_paid, slots, next(filter(None, lacks), None))


def span_of(db: Database, address: str | None, first_slot: int, last_slot: int | None) -> Span:
    """The slots that a backfill of one address, or of all, has work in."""
    top = db.value(
        """SELECT max(min(coalesce(wallet_slot, origin_slot) - 1, iif(wallet, ?2, ?3)))
           FROM addresses WHERE address BETWEEN coalesce(?1, '') AND coalesce(?1, '~')""",
        address,
        LAST_SLOT,
        LAST_SLOT if last_slot is None else last_slot,
    )
    return Span(first_slot, top)


def left(db: Database, span: Span, address: str | None) -> Left:
    unpaid = "SELECT subject FROM histories INDEXED BY histories_owed WHERE is_paid = 0"
    count = slots = stuck = 0
    reason = None
    with db:
        for subject in periods.subjects_of(db, address) if address else db.column(unpaid):
            if slots_in(span, histories.unpaid_in(db, subject)):
                lack = _lack(db, subject)
                count, stuck, reason = count + 1, stuck + bool(lack), reason or lack
                if subject == coverage.wallet_of(subject):  # A look-up lists nothing.
                    slots += slots_in(span, histories.owed_by(db, subject))
        payloads = db.value("SELECT count(*) FROM waiting WHERE slot BETWEEN ? AND ?", *span)
    return Left(count, slots, payloads, stuck, reason)


def _lack(db: Database, subject: str) -> str | None:
    wallet = coverage.wallet_of(subject)
    is_look_up = wallet != subject and histories.is_unpaid(db, subject)
    if is_look_up and token_accounts.has_unwatched(db, wallet):
        return "the index audit has no room for its token accounts; start with --audit blocks"
    return histories.lack(db, subject)


def _read_slot(db: Database, wallet: str) -> int:
    sql = "SELECT coalesce(read_slot, first_slot - 1) FROM histories WHERE subject = ?"
    slot: int | None = db.value(sql, wallet)
    return LAST_SLOT if slot is None else slot


def _has_waiting(db: Database, wallet: str) -> bool:
    """True as well while there are too many to search."""
    searched, own = db.row(
        """SELECT count(*), max(instr(addresses, json_quote(?))) FROM (
               SELECT addresses FROM waiting WHERE slot BETWEEN ? AND ? LIMIT ?)""",
        wallet,
        *(histories.asked(db, wallet) or (0, -1)),
        WAITING_SEARCHED_MAX,
    )
    return bool(own or searched == WAITING_SEARCHED_MAX)


def _read_on(change: Change, wallet: str) -> int:
    """Read a few more slots' envelopes. Returns the last slot read, or LAST_SLOT at the end."""
    db, after = change.db, _read_slot(change.db, wallet)
    sql = f"SELECT slot FROM {_OWN} ORDER BY slot LIMIT 1 OFFSET {EVENTS_PER_STEP}"
    through: int = db.value(sql, wallet, after) or LAST_SLOT
    rows = db.rows(
        f"""SELECT slot, account_state, (SELECT envelope FROM envelopes WHERE seq = events.seq)
            FROM {_OWN} AND slot <= ?3 ORDER BY slot""",
        wallet,
        after,
        through,
    )
    read = list(takewhile(lambda row: row[1] != "owed", rows))
    token_accounts.recall(change, wallet, [envelope for _, _, envelope in read if envelope])
    return through if len(read) == len(rows) else int(rows[len(read)][0]) - 1
