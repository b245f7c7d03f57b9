"""`tail --transfers` on recorded transactions, and the memory of an export as its period grows."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path
from statistics import median

import msgspec

from bench.journals import FIRST_SLOT, SLOT_EVENTS, make_journal, now_ms
from bench.measure import PROGRAM, RECORDED_FILES, REEFLOG, Absolute, Figure, Ratio, Run, memory_mb
from bench.replay import seconds_of
from reeflog.journal.writer import Writer
from reeflog.messages.audit import Entry, Listed
from reeflog.messages.ingest import Notified
from reeflog.messages.probe import Probed
from reeflog.pipeline.records import of_transaction
from reeflog.simnet import keys
from reeflog.simnet.replay import load_recorded
from reeflog.solana.transaction import Transaction

SMALL_SHARE = 5


def measure(run: Run) -> Iterator[Figure]:
    slots, path = run.size(300, 50), run.directory / "transfers.db"
    count, small = slots * SLOT_EVENTS, slots // SMALL_SHARE
    fill(run, path, slots)
    tail = [*REEFLOG, "tail", "--db", str(path), "--limit", str(count)]
    with subprocess.Popen([*tail, "--transfers"], stdout=subprocess.PIPE) as process:
        assert sum(b'"transfers":[{' in line for line in process.stdout) >= 0.95 * count
    ours = count / median(seconds_of([*tail, "--transfers"]) for _ in range(run.size(3, 1)))
    name, plain = "`tail --transfers` on recorded transactions", count / seconds_of(tail)
    yield Figure(name, ours, "rows/s", "`tail` alone", plain, [Absolute(at_least=5000)])
    for suffix in ("csv", "parquet"):
        file = run.directory / f"transfers.{suffix}"
        command = [*REEFLOG, "export", "transfers", "--db", str(path), "--to", str(file)]
        baseline = peak_mb([*command, "--until", f"slot:{FIRST_SLOT + 1 + small}"])
        size = file.stat().st_size
        peak = peak_mb(command)
        assert file.stat().st_size > 2 * size
        name = f"Memory of `export transfers` as {suffix}, {count:,} transactions"
        beside = f"the same at {small * SLOT_EVENTS:,}"
        yield Figure(name, peak, "MB", beside, baseline, [Ratio(at_most=1.25)])


def fill(run: Run, path: Path, slots: int) -> None:
    """Settled copies of the program's recorded transactions, each with its envelope."""
    run.replay()  # It skips the measure if they are absent.
    results = (each for name in RECORDED_FILES for each in load_recorded(run.recorded / name))
    records = (of_transaction(msgspec.convert(each, Transaction), {PROGRAM}) for each in results)
    originals = cycle([each for each in records if each.addresses and each.envelope])
    make_journal(path)
    with closing(Writer(str(path))) as writer:
        writer.db.pragma("synchronous", "off")
        for slot in range(FIRST_SLOT + 1, FIRST_SLOT + 1 + slots):
            copies = [
                msgspec.structs.replace(
                    next(originals), signature=keys.signature(f"{slot} {n}"), slot=slot, tx_index=n
                )
                for n in range(SLOT_EVENTS)
            ]
            entries = [Entry(each.signature, slot, each.err, None) for each in copies]
            first = writer.db.fact("complete_through_slot") + 1
            listed = Listed(PROGRAM, first, slot, entries, "bench", slot)
            writer.commit([[Notified("bench", "ws", copies), Probed(slot, None), listed]], now_ms())
            while writer.has_more_to_settle:
                writer.commit([], now_ms())


def peak_mb(command: list[str]) -> float:
    """Of its own memory: the journal's mapped pages are the kernel's to drop."""
    peak = 0.0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with suppress(IndexError):  # It has ended meanwhile.
                peak = max(peak, memory_mb(process.pid, "RssAnon"))
            time.sleep(0.02)
    assert process.returncode == 0
    return peak
