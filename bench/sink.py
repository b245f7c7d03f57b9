"""The sink catching up on a journal, beside `tail` with the same IDL."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from statistics import median

import msgspec
from msgspec.structs import replace

from bench.journals import FIRST_SLOT, SLOT_EVENTS, make_journal, now_ms
from bench.measure import PROGRAM, RECORDED_FILES, REEFLOG, Figure, Ratio, Run, Skipped, memory_mb
from bench.replay import seconds_of
from reeflog.journal.writer import Writer
from reeflog.messages.ingest import Notified, TxRecord
from reeflog.pipeline import records
from reeflog.simnet import keys
from reeflog.simnet.replay import load_recorded
from reeflog.solana.transaction import Transaction
from tests.support import postgres

IDL = "idl/pump_fun.json"
BATCH = 1000


def measure(run: Run) -> Iterator[Figure]:
    if not postgres.is_installed():
        raise Skipped(postgres.ABSENT)
    if not (run.recorded / IDL).is_file():
        raise Skipped(f"no recorded IDL; --recorded DIR must hold {IDL}")
    small, large = run.size((3_000, 15_000), (2_000, 6_000))
    path, events = run.directory / "sink.db", recorded_events(run)
    options = ["--db", str(path), "--idl", str(run.recorded / IDL)]
    make_journal(path)
    with postgres.Postgres(parent=run.directory.parent) as server:
        append(path, events, small)
        _, before = catch_up(server, options, small)
        append(path, events, large - small)
        tail = [*REEFLOG, "tail", *options, "--limit", str(large)]
        rounds = [(*catch_up(server, options, large), large / seconds_of(tail)) for _ in range(3)]
    ours, peak, theirs = map(median, zip(*rounds, strict=True))
    name, beside = "The sink catching up", "`tail` with the same IDL"
    yield Figure(name, ours, "tx/s", beside, theirs, [Ratio(at_least=0.5)])
    name, beside = f"Peak memory of the sink, {large:,} behind", f"the same at {small:,}"
    yield Figure(name, peak, "MB", beside, before, [Ratio(at_most=1.25)])


def recorded_events(run: Run) -> Iterator[TxRecord]:
    """Those of the IDL's program, for ever, with their envelopes."""
    program = json.loads((run.recorded / IDL).read_bytes())["address"]
    results = (each for name in RECORDED_FILES for each in load_recorded(run.recorded / name))
    made = (records.of_transaction(msgspec.convert(r, Transaction), [program]) for r in results)
    own = [each for each in made if each.addresses]
    for number in range(2**62):
        signature, slot = keys.signature(str(number)), FIRST_SLOT + 1 + number // SLOT_EVENTS
        yield replace(own[number % len(own)], signature=signature, slot=slot, addresses=(PROGRAM,))


def append(path: Path, events: Iterator[TxRecord], count: int) -> None:
    with closing(Writer(str(path))) as writer:
        for _ in range(count // BATCH):
            writer.commit([[Notified("bench", "ws", list(islice(events, BATCH)))]], now_ms())


def catch_up(server: postgres.Postgres, options: list[str], count: int) -> tuple[float, float]:
    """Transactions a second into a new database, and the peak of its memory in MB."""
    url = server.new_database()
    command = [*REEFLOG, "sink", *options, "--to", url, "--once"]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as sink:
        peak = 0.0
        while sink.poll() is None:
            with suppress(IndexError):  # It has just ended.
                peak = memory_mb(sink.pid, "VmHWM")
            time.sleep(0.02)
    seconds = time.monotonic() - started
    assert sink.returncode == 0
    assert postgres.query(url, "SELECT count(*) FROM reeflog.transactions") == [(count,)]
    assert postgres.query(url, "SELECT 1 FROM reeflog.event_trade_event LIMIT 1")
    return count / seconds, peak
