"""Setting a listing of the finalized index beside the journal.

What agrees is sealed, what only the listing has waits for its payload, and what only the journal
has becomes a suspect.
"""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.events import appending, mentions, recent
from reeflog.journal.events.mentions import Mention
from reeflog.journal.events.recent import Held
from reeflog.journal.proof import coverage, gaps, histories, suspects, waiting
from reeflog.journal.proof.coverage import Span
from reeflog.messages.audit import Entry, Listed, ListingChunk
from reeflog.messages.ingest import same_err


def apply(change: Change, listed: Listed) -> None:
    db = change.db
    floor = coverage.floor(db, listed.address)
    span = Span(max(listed.first_slot, coverage.first_kept_slot(db)), listed.last_slot)
    if floor is None or span.first > span.last:
        return
    entries = [entry for entry in listed.entries if entry.slot >= span.first]
    named = mentions.of_key(db, listed.address)
    disputed = {slot for each in named for slot in _disputed_slots(db, each, span, entries)}
    news = [entry for entry in entries if entry.slot in disputed]
    unlisted = {key: held for each in named for key, held in _held(db, each, disputed).items()}

    agreed, missing = [], []
    for rank, entry in ranked(news):
        key = (entry.slot, entry.signature)
        held = unlisted.pop(key, None) or recent.at(db, *key)
        if held and same_err(held.err, entry.err):
            agreed.append((held, entry, rank))
        else:
            missing.append((entry, rank))

    found = recent.find_heard(db, [entry.signature for entry in news])
    _count_socket_misses(change, listed.address, span, news, found)
    _seal(change, listed.address, agreed)
    _await(change, listed, span, missing)
    for held in unlisted.values():
        suspects.left_out(change, held.seq, listed.address, span, listed.endpoint)
    _try_unlisted_waiters(change, listed, span)
    _prove(change, listed, Span(max(span.first, floor), listed.proves_through))
    histories.record(change, listed.address, Span(span.first, listed.proves_through))
    change.tally["listed"] += len(entries)


def seal_ahead(change: Change, chunk: ListingChunk) -> None:
    """Do the costly part of `apply` early. What does not agree is left for the whole listing."""
    if coverage.floor(change.db, chunk.address) is None:
        return
    found = recent.find_heard(change.db, [entry.signature for _, entry in chunk.ranked])
    events = {held.signature: held for held, _ in found}
    agreed = [
        (held, entry, rank)
        for rank, entry in chunk.ranked
        if (held := events.get(entry.signature))
        and held.slot == entry.slot
        and same_err(held.err, entry.err)
    ]
    span = Span(chunk.ranked[0][1].slot, chunk.ranked[-1][1].slot)
    _count_socket_misses(change, chunk.address, span, [entry for _, entry, _ in agreed], found)
    _seal(change, chunk.address, agreed)


def _disputed_slots(db: Database, named: Mention, span: Span, entries: list[Entry]) -> set[int]:
    """All but those whose events are already sealed exactly as listed."""
    stored = db.rows(
        """SELECT slot, signature, err, tx_index, listed_rank, seal IN ('finalized', 'error')
           FROM mentions CROSS JOIN events USING (seq, slot)
           WHERE address = ? AND via = ? AND slot BETWEEN ? AND ? AND reorg_id = 0""",
        *named,
        *span,
    )
    listed = {(e.slot, e.signature, e.err, e.tx_index, rank, 1) for rank, e in ranked(entries)}
    return {slot for slot, *_ in listed.symmetric_difference(stored)}


def _held(db: Database, named: Mention, slots: set[int]) -> dict[tuple[int, str], Held]:
    rows = db.rows(
        f"""SELECT {recent.HELD_COLUMNS} FROM mentions CROSS JOIN events USING (seq, slot)
            WHERE address = ? AND via = ? AND slot IN (SELECT value FROM json_each(?))
                AND reorg_id = 0""",
        *named,
        json.dumps(list(slots)),
    )
    return {(held.slot, held.signature): held for held in map(Held._make, rows)}


def ranked(entries: list[Entry]) -> Iterator[tuple[int, Entry]]:
    for _, of_slot in groupby(entries, attrgetter("slot")):
        yield from enumerate(of_slot)


def _seal(change: Change, address: str, agreed: list[tuple[Held, Entry, int]]) -> None:
    change.db.executemany(
        """UPDATE events SET seal = ?, tx_index = ?, listed_rank = ?,
               block_time = coalesce(?, block_time)
           WHERE seq = ? AND position IS NULL""",
        [
            (appending.final_seal(held.err), entry.tx_index, rank, entry.block_time, held.seq)
            for held, entry, rank in agreed
        ],
    )
    named = mentions.of_key(change.db, address)
    mentions.add_to_all(change.db, [held for held, _, _ in agreed], named)
    change.tally["seal_promoted"] += sum(not held.sealed for held, _, _ in agreed)


def _await(change: Change, listed: Listed, span: Span, missing: list[tuple[Entry, int]]) -> None:
    if not missing:
        return
    db = change.db
    outages = [] if listed.at_once else gaps.outages(db, span)
    outages += _unstreamed(db, listed.address)
    proven = coverage.proven(db, listed.address, span)
    holes, overlooked = [], []
    for entry, rank in missing:
        source = "backfill" if _within(entry.slot, outages) else "repair"
        is_news = waiting.add(change, entry, rank, listed.address, source)
        if listed.at_once and (record := waiting.find(db, entry.slot, entry.signature)):
            waiting.admit(change, record)
        elif waiting.is_contested(db, entry.slot, entry.signature):
            continue  # The socket did deliver it, in another form.
        if is_news and source == "repair":
            holes.append(entry.slot)
        if is_news and _within(entry.slot, proven):
            overlooked.append(entry.slot)
    change.tally["found_missing"] += len(missing)
    if holes:
        gaps.note_hole(change, span, holes[0])
    if overlooked:
        change.announce(
            "endpoint.unsound",
            endpoint=coverage.first_lister(db, listed.address, overlooked[0]),
            slots=str(Span(overlooked[0], overlooked[-1])),
            left_out=len(overlooked),
            found_by=listed.endpoint,
        )


def _try_unlisted_waiters(change: Change, listed: Listed, span: Span) -> None:
    """A signature that cannot be fetched and is no longer listed would otherwise wait for ever."""
    db = change.db
    unfetched = db.rows(
        """SELECT slot, signature FROM waiting
           WHERE slot BETWEEN ? AND ? AND attempts > 0
               AND ? IN (SELECT value FROM json_each(addresses))""",
        *span,
        listed.address,
    )
    for key in sorted(set(unfetched) - {(e.slot, e.signature) for e in listed.entries}):
        if (record := waiting.find(db, *key)) and (seq := waiting.admit(change, record)):
            suspects.left_out(change, seq, listed.address, span, listed.endpoint)


def _count_socket_misses(
    change: Change, address: str, span: Span, entries: list[Entry], found: list[tuple[Held, int]]
) -> None:
    heard = {held.signature: bits for held, bits in found}
    missed = [
        (name, entry)
        for name, (bit, since_slot) in change.listeners.items()
        for entry in entries
        if not heard.get(entry.signature, 0) & bit and entry.slot > since_slot
    ]
    if not missed:
        return
    db = change.db
    excused = coverage.proven(db, address, span) + _unstreamed(db, address)
    counted = set(  # By the listing of another address.
        db.column(
            """SELECT signature FROM waiting WHERE slot BETWEEN ?1 AND ?2 UNION ALL
               SELECT signature FROM events
                   WHERE slot BETWEEN ?1 AND ?2 AND listed_rank IS NOT NULL""",
            *span,
        )
    )
    change.tally.update(
        f"missed.{name}"
        for name, entry in missed
        if not _within(entry.slot, excused) and entry.signature not in counted
    )


def _prove(change: Change, listed: Listed, span: Span) -> None:
    if span.first > span.last:
        return
    db = change.db
    first_time = coverage.owed(db, listed.address, span)
    if listed.again:
        second = Span(span.first, min(span.last, listed.again_through))
        coverage.cut(db, "relistings", listed.address, second)
        coverage.cut(db, "unsound", listed.address, second)
    db.executemany(
        "INSERT INTO relistings VALUES (?, ?, ?, ?, ?)",
        [(listed.address, *part, listed.endpoint, change.now_ms) for part in first_time],
    )
    coverage.prove(db, listed.address, span)


def _unstreamed(db: Database, address: str) -> list[Span]:
    """Its history, and the slots that passed before a socket could follow a new address."""
    streamed_slot = db.value("SELECT streamed_slot FROM audited WHERE subject = ?", address)
    just_added = [Span(coverage.floor(db, address) or 0, (streamed_slot or 0) - 1)]
    return just_added + ([history] if (history := histories.asked(db, address)) else [])


def _within(slot: int, spans: list[Span]) -> bool:
    return any(first <= slot <= last for first, last in spans)
