"""Appending to the log: the one place where seq is assigned."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import msgspec

from reeflog.journal.change import Change
from reeflog.journal.events import mentions, recent
from reeflog.journal.proof import token_accounts
from reeflog.messages.ingest import TxRecord


class NewEvent(msgspec.Struct, gc=False):
    record: TxRecord
    source: str
    seal: str = "confirmed"
    listed_rank: int | None = None
    replaces: int | None = None


def final_seal(err: str | None) -> str:
    return "finalized" if err is None else "error"


def account_state(record: TxRecord) -> str:
    """The state of the envelope, given a whole record."""
    return "no_metadata" if record.envelope is None else "held"


def append(change: Change, events: Sequence[NewEvent], heard: int = 0) -> int:
    """Append events that the caller knows to be new, and return the seq of the first."""
    db = change.db
    first = db.add_to_counter("seq", len(events)) - len(events) + 1
    named = mentions.of_records(db, [event.record for event in events])
    for place, event in enumerate(events):
        if event.replaces and not event.record.whole:  # One signature signs one message.
            named[place] = mentions.of_event(db, event.replaces)
    rows, states = [], []
    for seq, event, names in zip(count(first), events, map(mentions.names, named)):
        record = event.record
        payload = "held" if record.logs or record.whole else "owed"
        account = account_state(record) if record.whole else "owed"
        states.append((event.source, event.seal, record.err is not None, payload, account))
        rows.append(
            (
                seq,
                record.signature,
                record.slot,
                record.err,
                event.source,
                names,
                change.now_ms,
                event.seal,
                event.replaces,
                record.tx_index,
                event.listed_rank,
                payload,
                account,
                record.logs_truncated,
                record.logs,
                record.block_time,
            )
        )
    db.executemany(
        """INSERT INTO events (
               seq, signature, slot, err, source, addresses, first_seen, seal, replaces, tx_index,
               listed_rank, payload_state, account_state, logs_truncated, logs, block_time
           ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        rows,
    )
    mentions.insert(db, first, named)
    if envelopes := [
        (seq, new.record.envelope) for seq, new in enumerate(events, first) if new.record.envelope
    ]:
        db.executemany("INSERT INTO envelopes (seq, envelope) VALUES (?, ?)", envelopes)
        token_accounts.read_envelopes(change, [envelope for _, envelope in envelopes])
    recent.remember(db, first, [event.record.signature for event in events], heard)
    db.executemany(
        """INSERT INTO census VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET events = events + excluded.events""",
        [(*state, number) for state, number in Counter(states).items()],
    )
    change.tally["appended"] += len(events)
    return first
