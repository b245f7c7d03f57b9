"""What the index by signature, which `show` uses, costs the log."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from statistics import median

from bench.journals import Batch, Events, make_journal
from bench.measure import Figure, Ratio, Run
from reeflog.base.clock import Clock
from reeflog.base.settings import Endpoint, Settings
from reeflog.journal import signatures
from reeflog.journal.writer import Writer
from reeflog.messages.ingest import Notified
from reeflog.messages.wire import Submit
from reeflog.pipeline.signatures import plan
from reeflog.runtime.engine import Engine


def measure(run: Run) -> Iterator[Figure]:
    batches = Events(run).batches(run.size(100_000, 20_000))
    paths = (run.directory / f"ingest-{n}.db" for n in count())
    rates = [
        [append_rate(next(paths), batches, is_indexed) for is_indexed in (True, False)]
        for _ in range(run.size(5, 3))
    ]
    indexed, bare = map(median, zip(*rates, strict=True))
    name, beside = "Appends while signatures are indexed", "the same without the index"
    yield Figure(name, indexed, "rows/s", beside, bare, [Ratio(at_least=0.9)])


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
