"""Whether a journal of ten million events is as quick as one of a million."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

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
from reeflog.journal import signatures, status
from reeflog.journal.change import Change
from reeflog.journal.database import Database, open_to_read, open_to_write
from reeflog.journal.proof import coverage
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader, View
from reeflog.messages.signatures import IndexSignatures

FILLER_BYTES_MAX = 500  # For each event, with its indexes.
FILL = """
    WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers LIMIT ?1)
    INSERT INTO events (
        seq, position, signature, slot, listed_rank, addresses, first_seen, logs, logs_truncated,
        source, seal, payload_state, account_state
    )
    SELECT n, n, hex(randomblob(44)), ?2 + 1 + (n - 1) / ?3, (n - 1) % ?3, ?4, ?5, ?6, 0,
        'ws', 'finalized', 'held', 'owed'
    FROM numbers"""


def measure(run: Run) -> Iterator[Figure]:
    small, large = run.size((10**6, 10**7), (10**5, 10**6))
    if shutil.disk_usage(run.directory).free < 2 * large * FILLER_BYTES_MAX:
        raise Skipped(f"it needs {2 * large * FILLER_BYTES_MAX / 1e9:g} GB of free disk")
    events = Events(run, after_slot=FIRST_SLOT + large // SLOT_EVENTS)
    paths = [fill(run.directory / f"{count}.db", count) for count in (large, small)]

    def figure(name: str, unit: str, rounds: list[list[float]], target: Ratio) -> Figure:
        at_large, at_small = map(median, zip(*rounds, strict=True))
        beside = f"the same at {small:,}"
        return Figure(f"{name} at {large:,} events", at_large, unit, beside, at_small, [target])

    with ExitStack() as stack:
        inboxes = [stack.enter_context(journal_process(run, path)) for path in paths]
        loads = (events.batches(run.size(30_000, 5000)) for _ in range(7))
        rates = [[append_rate(mail, batches) for mail in inboxes] for batches in loads]
    yield figure("Append rate", "rows/s", rates, Ratio(at_least=1 / 1.25))
    for name, read in (("`status`", read_status), ("`tail` from a late cursor", read_last_page)):
        times = [[milliseconds(read, path) for path in paths] for _ in range(101)]
        yield figure(name, "ms", times, Ratio(at_most=1.25))


def fill(path: Path, count: int, is_indexed: bool = True) -> Path:
    """One statement makes settled events with random signatures and one line of log each."""
    make_journal(path)
    last_slot = FIRST_SLOT + count // SLOT_EVENTS
    with closing(open_to_write(str(path))) as db:
        db.pragma("journal_mode", "off")
        with db:
            logs = pack([f"Program {PROGRAM} success"])
            db.run(FILL, count, FIRST_SLOT, SLOT_EVENTS, f'["{PROGRAM}"]', now_ms(), logs)
            db.run("INSERT INTO census VALUES ('ws', 'finalized', 0, 'held', 'owed', ?)", count)
            db.add_to_counter("seq", count)
            db.add_to_counter("position", count)
            coverage.prove(db, PROGRAM, coverage.Span(db.fact("origin_slot"), last_slot))
            db.set_fact("finalized_slot", last_slot)
            db.set_fact("complete_through_slot", last_slot)
            if is_indexed:  # Or the journal process would be busy catching up.
                index(db, count)
        db.pragma("journal_mode", "wal")
    return path


def index(db: Database, events: int) -> None:
    signatures.extend(Change(db, now_ms(), {}), IndexSignatures(events))


# These leave out the interpreter's start, which takes so much longer that it would hide any growth.


def read_status(path: Path) -> None:
    with closing(open_to_read(str(path))) as db:
        report = status.report(db)
    assert report["events"] == report["max_seq"]


def read_last_page(path: Path) -> None:
    with Reader(str(path)) as reader:
        page = reader.read("events", reader.last("events") - PAGE_ROWS_MAX, PAGE_ROWS_MAX, View())
    assert len(page.rows) == PAGE_ROWS_MAX


def milliseconds(read: Callable[[Path], None], path: Path) -> float:
    started = time.perf_counter()
    read(path)
    return 1000 * (time.perf_counter() - started)
