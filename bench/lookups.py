"""Whether look-ups stay quick as the journal grows, and what their index costs the log."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from statistics import median

import based58

from bench import growth
from bench.journals import Batch, Events, make_journal
from bench.measure import PROGRAM, Figure, Ratio, Run, Skipped
from reeflog.base.clock import Clock
from reeflog.base.settings import Endpoint, Settings
from reeflog.delivery import lookups
from reeflog.journal import signatures
from reeflog.journal.database import open_to_write
from reeflog.journal.reader import Reader, View
from reeflog.journal.writer import Writer
from reeflog.messages.ingest import Notified
from reeflog.messages.wire import Submit
from reeflog.pipeline.signatures import plan
from reeflog.runtime.engine import Engine

LOOKS = 101
PAGE_ROWS = 100
UNINDEXED = signatures.EVENTS_PER_STEP // 2  # As on average, while the daemon runs.


def measure(run: Run) -> Iterator[Figure]:
    small, large = run.size((10**6, 10**7), (20_000, 200_000))
    if shutil.disk_usage(run.directory).free < 2 * large * growth.FILLER_BYTES_MAX:
        raise Skipped(f"it needs {2 * large * growth.FILLER_BYTES_MAX / 1e9:g} GB of free disk")
    journals = [fill(run.directory / f"{events}.db", events) for events in (large, small)]
    for name, look in (("`show`", show), (f"A page of {PAGE_ROWS} of `history`", read_page)):
        times = [
            [growth.milliseconds(partial(look, *sought[n]), path) for path, sought in journals]
            for n in range(LOOKS)
        ]
        at_large, at_small = map(median, zip(*times, strict=True))
        name, beside = f"{name} at {large:,} events", f"the same at {small:,}"
        yield Figure(name, at_large, "ms", beside, at_small, [Ratio(at_most=2)])

    batches = Events(run).batches(run.size(100_000, 20_000))
    paths = (run.directory / f"ingest-{n}.db" for n in count())
    rates = [
        [append_rate(next(paths), batches, is_indexed) for is_indexed in (True, False)]
        for _ in range(run.size(5, 3))
    ]
    indexed, bare = map(median, zip(*rates, strict=True))
    name, beside = "Appends while signatures are indexed", "the same without the index"
    yield Figure(name, indexed, "rows/s", beside, bare, [Ratio(at_least=0.9)])


def fill(path: Path, events: int) -> tuple[Path, list[tuple[str, int]]]:
    """A journal, and some of its events from all over, which get real signatures."""
    luck = Random(events)
    seqs = luck.sample(range(1, events - PAGE_ROWS), LOOKS)
    sought = [(based58.b58encode(luck.randbytes(64)).decode(), seq) for seq in seqs]
    growth.fill(path, events, is_indexed=False)
    with closing(open_to_write(str(path))) as db:
        db.pragma("journal_mode", "off")
        with db:
            db.executemany("UPDATE events SET signature = ? WHERE seq = ?", sought)
            db.run("INSERT INTO mentions SELECT ?, slot, seq, '' FROM events NOT INDEXED", PROGRAM)
            growth.index(db, events - UNINDEXED)
        db.pragma("journal_mode", "wal")
    return path, sought


# Each opens the journal afresh, but leaves out the interpreter's start.


def show(signature: str, seq: int, path: Path) -> None:
    with Reader(str(path)) as reader:
        shown = lookups.show(reader, signature)
    assert shown.event and shown.event["seq"] == seq


def read_page(_: str, seq: int, path: Path) -> None:
    with Reader(str(path)) as reader:
        wanted = lookups.history_range(reader.db, PROGRAM)
        page = lookups.history(reader, wanted, View(), after=seq, limit=PAGE_ROWS)
    assert page.position == seq + PAGE_ROWS


def append_rate(path: Path, batches: Sequence[Batch], is_indexed: bool) -> float:
    """The journal process's own loop in a flood, with and without this one stage."""
    make_journal(path)
    settings = Settings(db=str(path), endpoints=(Endpoint(rpc="http://127.0.0.1:1"),))
    planners = plan.planners if is_indexed else lambda _: []
    with closing(Writer(str(path))) as writer:
        engine = Engine(writer, settings, planners, lambda *_: None, lambda _: None, Clock())
        started = time.monotonic()
        for number, batch in enumerate(batches):
            engine.step([Submit("bench", number, [Notified("bench", "ws", batch)])])
        rate = writer.db.counter("appended") / (time.monotonic() - started)
        assert bool(signatures.indexed_through(writer.db)) == is_indexed
        engine.close()
    return rate
