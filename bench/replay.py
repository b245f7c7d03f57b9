"""`tail` through a whole journal, beside the least that a program could do to print it."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from bench.journals import Events, make_journal
from bench.measure import REEFLOG, Figure, Ratio, Run

BARE = r"""
import sys, apsw, zstandard
db = apsw.Connection(sys.argv[1], apsw.SQLITE_OPEN_READONLY)
decompress = zstandard.ZstdDecompressor().decompress
with open(1, "wb", buffering=2**20) as out:
    for seq, signature, slot, logs in db.execute("SELECT seq, signature, slot, logs FROM events"):
        line = b'{"seq":%d,"signature":"%b","slot":%d,"logs":%b}\n'
        out.write(line % (seq, signature.encode(), slot, decompress(logs)))
"""


def measure(run: Run) -> Iterator[Figure]:
    count, path = run.size(300_000, 30_000), run.directory / "replay.db"
    make_journal(path, Events(run).batches(count))
    commands = [
        [*REEFLOG, "tail", "--db", str(path), "--limit", str(count)],
        [sys.executable, "-c", BARE, str(path)],
    ]
    assert [lines_of(command) for command in commands] == [count, count]
    rounds = [[count / seconds_of(command) for command in commands] for _ in range(3)]
    ours, bare = map(median, zip(*rounds, strict=True))
    beside = "a bare SELECT that decompresses and prints"
    yield Figure("`tail` replay with logs", ours, "rows/s", beside, bare, [Ratio(at_least=0.5)])


def lines_of(command: list[str]) -> int:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        return sum(1 for _ in process.stdout)


def seconds_of(command: list[str]) -> float:
    started = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - started
