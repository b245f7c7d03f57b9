"""Appends through ZeroMQ and the journal process, beside inserts straight into SQLite."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.journals import Batch, Events, append_rate, journal_process, make_journal, now_ms
from bench.measure import PROGRAM, Figure, Ratio, Run
from reeflog.journal.database import open_to_write

INSERT = """
    INSERT INTO events (
        signature, slot, err, logs_truncated, logs, addresses, first_seen,
        source, seal, payload_state, account_state
    ) VALUES (?, ?, ?, ?, ?, ?, ?, 'ws', 'confirmed', 'held', 'owed')"""


def measure(run: Run) -> Iterator[Figure]:
    batches = Events(run).batches(run.size(200_000, 20_000))
    rounds = [
        (
            journal_rate(run, f"ours-{n}.db", batches),
            insert_rate(run.directory / f"{n}.db", batches),
        )
        for n in range(run.size(3, 1))
    ]
    ours, bare = map(median, zip(*rounds, strict=True))
    name, beside = "Journal appends through ZeroMQ", "bare apsw inserts"
    yield Figure(name, ours, "rows/s", beside, bare, [Ratio(at_least=0.5)])


def journal_rate(run: Run, name: str, batches: Sequence[Batch]) -> float:
    make_journal(run.directory / name)
    with journal_process(run, run.directory / name) as mail:
        return append_rate(mail, batches)


def insert_rate(path: Path, batches: Sequence[Batch]) -> float:
    """Into the same table with the same pragmas, a commit for each batch."""
    make_journal(path)
    alike = (f'["{PROGRAM}"]', now_ms())
    prepared = [
        [(c.signature, c.slot, c.err, c.logs_truncated, c.logs, *alike) for c in batch]
        for batch in batches
    ]
    with closing(open_to_write(str(path))) as db:
        started = time.monotonic()
        for rows in prepared:
            with db:
                db.executemany(INSERT, rows)
        return db.total_changes() / (time.monotonic() - started)
