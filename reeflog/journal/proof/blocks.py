"""Setting scanned blocks beside the journal, once they link to its chain.

What agrees is sealed, what only the blocks have is appended, and what only the journal has becomes
a suspect.
"""

import json
from collections.abc import Iterable

from reeflog.journal import addresses
from reeflog.journal.addresses import STREAMED_AFTER_SLOTS
from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.events import appending, mentions, payloads, recent
from reeflog.journal.events.recent import Held
from reeflog.journal.proof import checkpoints, coverage, gaps, suspects, waiting
from reeflog.journal.proof.coverage import ALL, Span, subtract
from reeflog.messages.blocks import Link, Scanned
from reeflog.messages.ingest import TxRecord

LINKS_KEPT = 256
REPEAT_SLOTS_MAX = 300  # A transaction expires with its blockhash, after 150 blocks.

_REPEAT = '"AlreadyProcessed"'


def ask_again(db: Database, span: Span) -> None:
    """Have these slots read from their blocks, under either audit. Their proof stands meanwhile."""
    _owe_again(db, subtract(span, owed_again(db, span)))


def is_owed_again(db: Database, span: Span) -> bool:
    return bool(owed_again(db, span))


def owed_again(db: Database, within: Span) -> list[Span]:
    """Without the slots that were pruned since."""
    return db.rows_as(
        Span,
        """SELECT max(first_slot, ?1), min(last_slot, ?2) FROM rereads
           WHERE last_slot >= ?1 AND first_slot <= ?2 AND ?1 <= ?2 ORDER BY first_slot""",
        max(within.first, coverage.first_kept_slot(db)),
        within.last,
    )


def unproven(db: Database, within: Span) -> list[Span]:
    """The slots that the block audit has yet to prove, if it is the one in force."""
    floor = coverage.floor(db, ALL) if db.audit() == "blocks" else None
    if floor is None:
        return []
    return coverage.owed(db, ALL, Span(max(within.first, floor), within.last))


def is_promised(db: Database, named: Iterable[str], slot: int) -> bool:
    """Whether one of these addresses is watched from this slot or an earlier one."""
    floors = (coverage.floor(db, address) for address in named)
    return any(floor is not None and floor <= slot for floor in floors)


def is_linked(db: Database, scanned: Scanned) -> bool:
    """It shares a block with the journal's chain, and contradicts none."""
    known = _known(db, scanned)
    return bool(known) and known.issubset(scanned.chain)


def is_outdated(db: Database, scanned: Scanned) -> bool:
    """Blocks were undone, or an address that it concerns was added, since it was read."""
    undone = scanned.voids != db.counter("proofs_voided")
    return undone or scanned.version < coverage.version_needed(db, scanned.last_slot)


def apply(change: Change, scanned: Scanned) -> None:
    db = change.db
    if is_outdated(db, scanned) or not _joins_the_chain(change, scanned):
        return
    for link in (scanned.chain[0], scanned.chain[-1]):
        db.run(
            "REPLACE INTO links VALUES (NULL, ?, ?, ?)", link.slot, link.blockhash, scanned.voids
        )
    db.run("DELETE FROM links WHERE id <= (SELECT max(id) FROM links) - ?", LINKS_KEPT)
    span = Span(max(scanned.first_slot, coverage.first_kept_slot(db)), scanned.last_slot)
    watched = addresses.among(db, {each for record in scanned.records for each in record.addresses})
    records = [
        record
        for record in scanned.records
        if record.slot >= span.first and not watched.isdisjoint(record.addresses)
    ]
    disputed = _take_in(change, span, records) | _doubt_the_absent(change, span, scanned)
    for part in subtract(span, [Span(slot, slot) for slot in disputed]):
        _pay_again(db, part)
        for owed in unproven(db, part):
            coverage.prove_all(db, owed, scanned.version)
    change.tally["slots_scanned"] += span.slots
    change.tally["listed"] += len(records)


def _known(db: Database, scanned: Scanned) -> set[Link]:
    rows = db.rows(
        """SELECT slot, blockhash FROM checkpoints WHERE slot BETWEEN ?1 AND ?2 UNION
           SELECT slot, blockhash FROM links WHERE slot BETWEEN ?1 AND ?2 AND voids = ?3""",
        scanned.chain[0].slot,
        scanned.chain[-1].slot,
        scanned.voids,
    )
    return {Link(*row) for row in rows}


def _joins_the_chain(change: Change, scanned: Scanned) -> bool:
    """A scan that was tied has been read twice, so it outweighs a block that the journal knows."""
    db = change.db
    if not scanned.is_tied:
        return is_linked(db, scanned)
    wrong = [(link.slot, link.blockhash) for link in _known(db, scanned) - set(scanned.chain)]
    db.executemany("DELETE FROM checkpoints WHERE slot = ? AND blockhash = ?", wrong)
    # A checkpoint may rest on one wrong reply. A block that a scan has counted does not.
    broken = [link.slot for link in _known(db, scanned) - set(scanned.chain)]
    broken += [slot for slot, _ in wrong if coverage.proven(db, ALL, Span(slot, slot))]
    if not broken:
        return True
    first = min(broken)
    if first < scanned.first_slot:  # The blocks below were of a fork, for an unknown way down.
        first = db.value("SELECT max(slot) + 1 FROM checkpoints WHERE slot < ?", first) or 0
    change.announce("chain.diverged", from_slot=first, checkpoints=len(wrong))
    checkpoints.void_from(change, first)
    return False


def _take_in(change: Change, span: Span, records: list[TxRecord]) -> set[int]:
    """Returns the slots that must be read again, once a rival has been judged."""
    db = change.db
    standing = recent.find(db, [record.signature for record in records])
    there = {(held.slot, held.signature): held for held in _held(db, span)}
    fresh: dict[str, TxRecord] = {}
    agreed, disputed = [], set()
    for record in records:
        held = there.get((record.slot, record.signature)) or standing.get(record.signature)
        if held and record.matches(held.slot, held.err):
            agreed.append((held, record))
        elif held is None and _awaits_its_first(db, span, record):
            disputed.add(record.slot)
        elif held is None or (held.sealed and held.err and record.slot < held.slot):
            fresh.setdefault(record.signature, record)
        # The chain may record a signature again in a later block, as failed. The first one ran.
        elif not (held.sealed and record.err and record.slot > held.slot):
            suspects.doubt(db, held.seq)
            disputed.add(record.slot)
    _seal(change, agreed)
    _append(change, span, list(fresh.values()))
    return disputed


def _awaits_its_first(db: Database, span: Span, record: TxRecord) -> bool:
    """The live edge goes first, so the block in which a repeated signature ran may be unread."""
    below = Span(record.slot - REPEAT_SLOTS_MAX, span.first - 1)
    return record.err == _REPEAT and bool(unproven(db, below))


def _seal(change: Change, agreed: list[tuple[Held, TxRecord]]) -> None:
    db = change.db
    db.executemany(
        """UPDATE events SET seal = ?, tx_index = ?, block_time = coalesce(?, block_time)
           WHERE seq = ? AND position IS NULL""",
        [(appending.final_seal(h.err), r.tx_index, r.block_time, h.seq) for h, r in agreed],
    )
    named = mentions.of_records(db, [record for _, record in agreed])
    for (held, record), true in zip(agreed, named, strict=True):
        extra = set(json.loads(held.addresses)).difference(record.addresses)
        if extra and not held.sealed and addresses.among(db, extra):  # A stream matched it wrongly.
            mentions.replace(db, held, record.addresses, record.owners)
        else:
            mentions.add(db, held, true)
        payloads.attach(change, held.seq, record)
        change.tally["seal_promoted"] += not held.sealed


def _append(change: Change, span: Span, records: list[TxRecord]) -> None:
    if not records:
        return
    db = change.db
    streamed = set(addresses.streamed(db)) if change.listeners else set()
    outages = gaps.outages(db, span)

    def source(record: TxRecord) -> str:
        """`repair` if a stream that was up should have delivered it."""
        origins = (coverage.floor(db, each) or 0 for each in streamed & set(record.addresses))
        was_followed = any(record.slot >= each + STREAMED_AFTER_SLOTS for each in origins)
        was_up = not any(first <= record.slot <= last for first, last in outages)
        return "repair" if was_followed and was_up else "backfill"

    events = [appending.NewEvent(r, source(r), appending.final_seal(r.err)) for r in records]
    db.executemany(
        "DELETE FROM waiting WHERE slot = ? AND signature = ?",
        [(record.slot, record.signature) for record in records],
    )
    appending.append(change, events)
    change.tally.update(f"{event.source}_new" for event in events)
    change.tally["found_missing"] += len(events)
    if holes := [event.record.slot for event in events if event.source == "repair"]:
        gaps.note_hole(change, span, holes[0])


def _doubt_the_absent(change: Change, span: Span, scanned: Scanned) -> set[int]:
    """Make a suspect of each event that its block lacks.

    Returns the slots in which that has happened before, and the event was found to stand.
    """
    db = change.db
    present = {(record.slot, record.signature) for record in scanned.records}
    for key in db.rows("SELECT slot, signature FROM waiting WHERE slot BETWEEN ? AND ?", *span):
        if key not in present and (listed := waiting.find(db, *key)):
            waiting.admit(change, listed)  # What a listing found is tried like any other event.
    disputed = set()
    for held in _held(db, span):
        if (held.slot, held.signature) in present:
            continue
        slot = Span(held.slot, held.slot)
        suspects.doubt(db, held.seq)
        if unproven(db, slot) and is_promised(db, json.loads(held.addresses), held.slot):
            if not coverage.discredited(db, ALL, slot):
                # Should the event stand, it is the block that is wrong.
                suspects.left_out(change, held.seq, ALL, slot, scanned.endpoint)
            elif _a_scan_would_match(db, held):
                disputed.add(held.slot)
    return disputed


def _a_scan_would_match(db: Database, held: Held) -> bool:
    """The index audit also takes a transaction that only names a wallet's former token account."""
    vias = {each.via for each in mentions.of_event(db, held.seq)}
    return not vias.isdisjoint((mentions.BY_KEY, mentions.BY_OWNER))


def _held(db: Database, span: Span) -> list[Held]:
    return db.rows_as(
        Held,
        f"""SELECT {recent.HELD_COLUMNS} FROM events INDEXED BY events_by_slot
            WHERE slot BETWEEN ? AND ? AND reorg_id = 0""",
        *span,
    )


def _pay_again(db: Database, span: Span) -> None:
    rows = db.rows(
        "DELETE FROM rereads WHERE last_slot >= ? AND first_slot <= ? RETURNING *", *span
    )
    _owe_again(db, [part for row in rows for part in subtract(Span(*row), [span])])


def _owe_again(db: Database, spans: list[Span]) -> None:
    db.executemany("INSERT INTO rereads VALUES (?, ?)", spans)
