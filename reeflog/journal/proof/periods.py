"""Whether the journal holds all of a period, as an export must say. Any doubt counts against it."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Literal

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.moments import Moment, Slot, Time
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.proof import coverage, histories, times, token_accounts
from reeflog.journal.proof.coverage import ALL, LAST_SLOT, Span, subtract

Reason = Literal["pruned", "history_owed", "before_origin", "unproven", "waiting"]

_EXPLAINED: dict[Reason, str] = {
    "pruned": "were pruned",
    "history_owed": "are history that is still being fetched; see `reeflog address list`",
    "before_origin": "are from before the origin; `reeflog backfill` fetches them",
    "unproven": "are not proven yet",
    "waiting": "have transactions that are yet to be fetched or settled",
}


class Shortfall(msgspec.Struct, frozen=True):
    first_slot: int
    last_slot: int | None  # None if it has no end.
    reason: Reason

    def __str__(self) -> str:
        if self.last_slot is None:
            return f"slots from {self.first_slot} on {_EXPLAINED[self.reason]}"
        return f"slots {self.first_slot}-{self.last_slot} {_EXPLAINED[self.reason]}"


def slots_of(db: Database, since: Moment | None, until: Moment | None) -> Span:
    """Slots that hold all of a period, and perhaps more. `until` is left out.

    Where the journal knows no time beyond an end, that end is slot 0 or LAST_SLOT.
    """
    with storage_errors(db.path), db:
        first, last = 0, LAST_SLOT
        match since:
            case Slot(slot):
                first = slot
            case Time(seconds):
                first = times.around(db, seconds).earlier + 1
        match until:
            case Slot(slot):
                last = slot - 1
            case Time(seconds):
                last = times.around(db, seconds).later - 1
    # An empty period would pass for a whole one in which nothing happened.
    match since, until:
        case (Slot(start), Slot(end)) | (Time(start), Time(end)):
            is_empty = end <= start
        case _:
            is_empty = first > last + 1
    if is_empty:
        raise Refused(f"the period from {since} until {until} is empty; its end is left out")
    return Span(first, last)


def shortfalls(db: Database, span: Span, address: str | None = None) -> list[Shortfall]:
    """The slots of a span whose events may not all be on the settled channel, in order.

    With no address it is about each address from that address's origin, and all history that was
    asked for. Slots before the journal's origin take the histories of those that it began with.
    """
    found: list[Shortfall] = []
    left = subtract(span, [])
    with storage_errors(db.path), db:
        for reason, spans in _doubts(db, span, address):
            sound = [part for each in left for part in subtract(each, spans)]
            found += (
                Shortfall(first, None if last == LAST_SLOT else last, reason)
                for each in left
                for first, last in subtract(each, sound)
            )
            left = sound
    return sorted(found, key=lambda each: each.first_slot)


def _doubts(db: Database, span: Span, address: str | None) -> Iterator[tuple[Reason, list[Span]]]:
    """A slot is reported under the first reason that holds for it."""
    origin = db.fact("origin_slot") if address is None else histories.end_of(db, address)
    yield "pruned", [Span(0, coverage.first_kept_slot(db) - 1)]
    if origin is None:
        yield "unproven", [span]
        return
    before = Span(span.first, min(span.last, origin - 1))
    watermark = db.fact("complete_through_slot")
    if address is None:
        yield "history_owed", histories.owed_by_any(db)
        yield "before_origin", _unproven_at_first(db, before, origin)
        lagging = "SELECT subject FROM audited WHERE proven_through < ?"
        subjects = [ALL] if db.audit() == "blocks" else db.column(lagging, watermark)
    else:
        subjects = subjects_of(db, address)
        owed = (part for each in subjects for part in histories.unpaid_in(db, each))
        yield "history_owed", [Span(first, min(last, origin - 1)) for first, last in owed]
        yield "before_origin", _unproven(db, subjects, before)
    voided = (
        part
        for each in subjects
        for part in coverage.owed(db, each, Span(coverage.floor(db, each) or 0, watermark))
    )
    suspects = map(Span._make, db.rows("SELECT DISTINCT first_slot, last_slot FROM suspects"))
    yield "unproven", [Span(watermark + 1, LAST_SLOT), *voided, *suspects]
    yield "waiting", _waiting(db, Span(span.first, min(span.last, watermark)), address)


def subjects_of(db: Database, address: str) -> list[str]:
    """All that must be proven for a watched address."""
    if not histories.is_wallet(db, address):
        return [address]
    return [address, coverage.accounts_of(address), *token_accounts.of(db, address)]


def _unproven(db: Database, subjects: Iterable[str], span: Span) -> list[Span]:
    proven = subtract(span, [])
    for subject in subjects:
        if not proven:
            break
        proven = [
            part for each in proven for part in subtract(each, coverage.owed(db, subject, each))
        ]
    return subtract(span, proven)


def _unproven_at_first(db: Database, span: Span, origin: int) -> list[Span]:
    if span.first > span.last:
        return []
    first_origin = db.value("SELECT min(origin_slot) FROM addresses")
    if first_origin is None:
        return [span]
    sql = "SELECT address FROM addresses WHERE origin_slot = ?"
    with closing(db.execute(sql, (max(first_origin, origin),))) as rows:
        return _unproven(db, (each for (key,) in rows for each in subjects_of(db, key)), span)


def _waiting(db: Database, span: Span, address: str | None) -> list[Span]:
    first, last = db.row(
        """SELECT min(slot), max(slot) FROM (
               SELECT slot, addresses FROM waiting WHERE slot BETWEEN ?1 AND ?2 UNION ALL
               SELECT slot, addresses FROM events INDEXED BY events_unsettled
                   WHERE position IS NULL AND (seal = 'finalized' OR seal = 'error')
                       AND slot BETWEEN ?1 AND ?2) AS open
           WHERE ?3 IS NULL OR EXISTS (
               SELECT 1 FROM json_each(open.addresses) WHERE value = ?3
                   OR value IN (SELECT account FROM token_accounts WHERE wallet = ?3))""",
        *span,
        address,
    )
    return [] if first is None else [Span(first, last)]
