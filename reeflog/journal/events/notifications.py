"""Writing down what a socket said. This is the hot path: new events go in as one batch."""

from reeflog.journal.change import Change
from reeflog.journal.events import appending, payloads, recent
from reeflog.journal.proof import coverage, suspects, waiting
from reeflog.journal.proof.coverage import Span
from reeflog.messages.findings import Copy, Heard


def apply(change: Change, heard: Heard) -> None:
    db = change.db
    listener = change.listeners.get(heard.stream)
    bit = listener.bit if listener else 0
    seen = set(recent.find(db, [copy.signature for copy in heard.copies]))
    finalized = db.fact("finalized_slot")
    # An ingestor may still hold batches from before an address, or the whole file, was replaced.
    watched = set() if finalized is None else set(db.watched())
    passed = max(finalized or 0, db.fact("complete_through_slot") or 0)
    fresh, overdue, repeats = [], [], []
    for copy in heard.copies:
        if watched.isdisjoint(copy.addresses):
            continue
        if copy.signature in seen:
            repeats.append(copy)
        else:
            seen.add(copy.signature)
            if copy.slot > passed:
                fresh.append(copy)
            elif _is_news(change, copy):
                fresh.append(copy)
                overdue.append(copy)
            else:
                repeats.append(copy)

    if fresh:
        appending.append(change, [appending.NewEvent(copy, heard.source) for copy in fresh], bit)
    for copy in overdue:
        _doubt_if_unlisted(change, copy)
    _learn_from_repeats(change, repeats, bit)
    change.tally[f"{heard.source}_new"] += len(fresh)
    change.tally["ws_dupes"] += len(repeats)


def _is_news(change: Change, copy: Copy) -> bool:
    """Judge a notification about a slot that the audit may already have passed."""
    db = change.db
    if copy.slot < coverage.first_kept_slot(db):
        return False
    if db.value("SELECT 1 FROM events WHERE slot = ? AND signature = ?", copy.slot, copy.signature):
        return False
    listed = waiting.find(db, copy.slot, copy.signature)
    if listed and copy.matches(listed.slot, listed.err) and (copy.logs or copy.whole):
        waiting.admit(change, listed, copy)
    return listed is None


def _doubt_if_unlisted(change: Change, copy: Copy) -> None:
    db = change.db
    slot = Span(copy.slot, copy.slot)
    for address in copy.addresses:
        if coverage.proven(db, address, slot) and (
            held := recent.at(db, copy.slot, copy.signature)
        ):
            lister = coverage.first_lister(db, address, copy.slot)
            suspects.left_out(change, held.seq, address, slot, lister)


def _learn_from_repeats(change: Change, repeats: list[Copy], bit: int) -> None:
    """A second copy can name another watched address, or bring what the first one lacked."""
    db = change.db
    known = recent.find(db, [copy.signature for copy in repeats])
    db.executemany(
        "UPDATE recent SET heard = heard | ? WHERE key = key_of(?) AND seq = ?",
        [(bit, held.signature, held.seq) for held in known.values()],
    )
    for copy in repeats:
        held = known.get(copy.signature)
        if held is None or not copy.matches(held.slot, held.err):
            continue
        addresses = appending.with_addresses(held.addresses, copy.addresses)
        if addresses != held.addresses and not held.sealed:
            db.run("UPDATE events SET addresses = ? WHERE seq = ?", addresses, held.seq)
            known[copy.signature] = held._replace(addresses=addresses)
        if copy.whole:
            payloads.attach(change, held.seq, copy)
