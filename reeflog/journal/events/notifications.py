"""Writing down what a socket said. This is the hot path: new events go in as one batch."""

from reeflog.journal import addresses
from reeflog.journal.change import Change
from reeflog.journal.events import appending, mentions, payloads, recent
from reeflog.journal.proof import coverage, suspects, waiting
from reeflog.journal.proof.coverage import Span
from reeflog.messages.ingest import Notified, TxRecord


def apply(change: Change, notified: Notified) -> None:
    db = change.db
    listener = change.listeners.get(notified.stream)
    bit = listener.bit if listener else 0
    seen = set(recent.find(db, [record.signature for record in notified.records]))
    finalized = db.fact("finalized_slot")
    # An ingestor may still hold batches from before an address, or the whole file, was replaced.
    named = {address for record in notified.records for address in record.addresses}
    watched = set() if finalized is None else addresses.among(db, named)
    passed = max(finalized or 0, db.fact("complete_through_slot") or 0)
    fresh, overdue, repeats = [], [], []
    for record in notified.records:
        if watched.isdisjoint(record.addresses):
            continue
        if record.signature in seen:
            repeats.append(record)
        else:
            seen.add(record.signature)
            if record.slot > passed:
                fresh.append(record)
            elif _is_news(change, record):
                fresh.append(record)
                overdue.append(record)
            else:
                repeats.append(record)

    if fresh:
        appending.append(
            change, [appending.NewEvent(record, notified.source) for record in fresh], bit
        )
    for record in overdue:
        _doubt_if_unlisted(change, record)
    _learn_from_repeats(change, repeats, bit)
    change.tally[f"{notified.source}_new"] += len(fresh)
    change.tally["ws_dupes"] += len(repeats)


def _is_news(change: Change, record: TxRecord) -> bool:
    """Judge a notification about a slot that the audit may already have passed."""
    db = change.db
    if record.slot < coverage.first_kept_slot(db):
        return False
    if db.value(
        "SELECT 1 FROM events WHERE slot = ? AND signature = ?", record.slot, record.signature
    ):
        return False
    listed = waiting.find(db, record.slot, record.signature)
    if listed and record.matches(listed.slot, listed.err) and (record.logs or record.whole):
        waiting.admit(change, listed, record)
    return listed is None


def _doubt_if_unlisted(change: Change, record: TxRecord) -> None:
    db = change.db
    slot = Span(record.slot, record.slot)
    for address in record.addresses:
        if (
            address not in record.owners
            and coverage.proven(db, address, slot)
            and (held := recent.at(db, record.slot, record.signature))
        ):
            lister = coverage.first_lister(db, address, record.slot)
            suspects.left_out(change, held.seq, address, slot, lister)


def _learn_from_repeats(change: Change, repeats: list[TxRecord], bit: int) -> None:
    """A second record can name another watched address, or bring what the first one lacked."""
    db = change.db
    known = recent.find(db, [record.signature for record in repeats])
    db.executemany(
        "UPDATE recent SET heard = heard | ? WHERE key = key_of(?) AND seq = ?",
        [(bit, held.signature, held.seq) for held in known.values()],
    )
    for record, mentioned in zip(repeats, mentions.of_records(db, repeats), strict=True):
        held = known.get(record.signature)
        if held is None or not record.matches(held.slot, held.err):
            continue
        if not held.sealed:
            known[record.signature] = mentions.add(db, held, mentioned)
        if record.whole:
            payloads.attach(change, held.seq, record)
