"""Whether a journal of ten million events is as quick as one of a million."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from typing import NamedTuple

import based58

from bench.journals import (
    FIRST_SLOT,
    SLOT_EVENTS,
    Events,
    append_rate,
    journal_process,
    make_journal,
    now_ms,
)
from bench.measure import PROGRAM, Figure, Ratio, Run, Skipped
from reeflog.base.packing import pack
from reeflog.delivery import lookups
from reeflog.journal import signatures, status
from reeflog.journal.change import Change
from reeflog.journal.database import open_to_read, open_to_write
from reeflog.journal.proof import coverage
from reeflog.journal.reader import PAGE_ROWS_MAX, Channel, Reader, View
from reeflog.messages.signatures import IndexSignatures

LOOKS = 101
HISTORY_ROWS = 100
UNINDEXED = signatures.EVENTS_PER_STEP // 2  # As on average, while the daemon runs.
FILLER_BYTES_MAX = 600  # For each event, with its indexes.
FILL = """
    WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers LIMIT ?1)
    INSERT INTO events (
        seq, position, signature, slot, listed_rank, addresses, first_seen, logs, logs_truncated,
        source, seal, payload_state, account_state
    )
    SELECT n, n, hex(randomblob(44)), ?2 + 1 + (n - 1) / ?3, (n - 1) % ?3, ?4, ?5, ?6, 0,
        'ws', 'finalized', 'held', 'owed'
    FROM numbers"""


class Filled(NamedTuple):
    path: Path
    sought: Iterator[tuple[str, int]]  # The signatures and seqs of events from all over it.


def measure(run: Run) -> Iterator[Figure]:
    small, large = run.size((10**6, 10**7), (20_000, 200_000))
    if shutil.disk_usage(run.directory).free < (needed := 1.5 * large * FILLER_BYTES_MAX):
        raise Skipped(f"it needs {needed / 1e9:g} GB of free disk")
    events = Events(run, after_slot=FIRST_SLOT + large // SLOT_EVENTS)
    journals = [fill(run.directory / f"{count}.db", count) for count in (large, small)]

    def figure(name: str, unit: str, rounds: list[list[float]], target: Ratio) -> Figure:
        at_large, at_small = map(median, zip(*rounds, strict=True))
        beside = f"the same at {small:,}"
        return Figure(f"{name} at {large:,} events", at_large, unit, beside, at_small, [target])

    def timed(name: str, read: Callable[[Filled], None], at_most: float) -> Figure:
        times = [[milliseconds(read, journal) for journal in journals] for _ in range(LOOKS)]
        return figure(name, "ms", times, Ratio(at_most=at_most))

    yield timed("`show`", show, 2)
    yield timed(f"A page of {HISTORY_ROWS} of `history`", read_history, 2)
    with ExitStack() as stack:
        inboxes = [stack.enter_context(journal_process(run, path)) for path, _ in journals]
        loads = (events.batches(run.size(30_000, 5000)) for _ in range(7))
        rates = [[append_rate(mail, batches) for mail in inboxes] for batches in loads]
    yield figure("Append rate", "rows/s", rates, Ratio(at_least=1 / 1.25))
    yield timed("`status`", read_status, 1.25)
    yield timed("`tail` from a late cursor", partial(read_last_page, "events"), 1.25)
    yield timed("`tail --settled` from a late cursor", partial(read_last_page, "settled"), 1.25)


def fill(path: Path, count: int) -> Filled:
    """One statement makes settled events with random signatures and one line of log each."""
    make_journal(path)
    last_slot, luck = FIRST_SLOT + count // SLOT_EVENTS, Random(count)
    seqs = luck.sample(range(1, count - HISTORY_ROWS), 2 * LOOKS)
    sought = [(based58.b58encode(luck.randbytes(64)).decode(), seq) for seq in seqs]
    with closing(open_to_write(str(path))) as db:
        db.pragma("journal_mode", "off")
        with db:
            logs = pack([f"Program {PROGRAM} success"])
            db.run(FILL, count, FIRST_SLOT, SLOT_EVENTS, f'["{PROGRAM}"]', now_ms(), logs)
            db.executemany("UPDATE events SET signature = ? WHERE seq = ?", sought)
            db.run("INSERT INTO mentions SELECT ?, slot, seq, '' FROM events NOT INDEXED", PROGRAM)
            db.run("INSERT INTO census VALUES ('ws', 'finalized', 0, 'held', 'owed', ?)", count)
            db.add_to_counter("seq", count)
            db.add_to_counter("position", count)
            coverage.prove(db, PROGRAM, coverage.Span(db.fact("origin_slot"), last_slot))
            db.set_fact("finalized_slot", last_slot)
            db.set_fact("complete_through_slot", last_slot)
            signatures.extend(Change(db, now_ms(), {}), IndexSignatures(count - UNINDEXED))
        db.pragma("journal_mode", "wal")
    return Filled(path, iter(sought))


# These leave out the interpreter's start, which takes so much longer that it would hide any growth.


def show(journal: Filled) -> None:
    signature, seq = next(journal.sought)
    with Reader(str(journal.path)) as reader:
        shown = lookups.show(reader, signature)
    assert shown.event and shown.event["seq"] == seq


def read_history(journal: Filled) -> None:
    _, seq = next(journal.sought)
    with Reader(str(journal.path)) as reader:
        wanted = lookups.history_range(reader.db, PROGRAM)
        page = lookups.history(reader, wanted, View(), after=seq, limit=HISTORY_ROWS)
    assert page.position == seq + HISTORY_ROWS


def read_status(journal: Filled) -> None:
    with closing(open_to_read(str(journal.path))) as db:
        report = status.report(db)
    assert report["events"] == report["max_seq"]


def read_last_page(channel: Channel, journal: Filled) -> None:
    with Reader(str(journal.path)) as reader:
        page = reader.read(channel, reader.last(channel) - PAGE_ROWS_MAX, PAGE_ROWS_MAX, View())
    assert len(page.rows) == PAGE_ROWS_MAX


def milliseconds(read: Callable[[Filled], None], journal: Filled) -> float:
    started = time.perf_counter()
    read(journal)
    return 1000 * (time.perf_counter() - started)
