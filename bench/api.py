"""The API server: paging, how soon a waiting consumer hears, and what idle consumers cost."""

import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec

from bench.daemon import running
from bench.ingest import Firehose
from bench.journals import Events, append_rate, journal_process, make_journal
from bench.measure import REEFLOG, Absolute, Excess, Figure, Ratio, Run, cpu_s, spawned
from bench.node import simulated
from bench.replay import seconds_of

IDLE_CONSUMERS = 500
TOKEN = "a-token-for-the-benchmark"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
PAUSE_S = 0.05  # Between two events, so that each finds both consumers waiting.


class Server(NamedTuple):
    pid: int
    port: int


class Page(msgspec.Struct):
    items: list[msgspec.Raw]
    next: str
    more: bool


def measure(run: Run) -> Iterator[Figure]:
    yield paging(run)
    yield waiting(run)
    yield from idling(run)


def paging(run: Run) -> Figure:
    count, path = run.size(100_000, 20_000), run.directory / "paging.db"
    make_journal(path, Events(run).batches(count))
    tail = [*REEFLOG, "tail", "--db", str(path), "--limit"]
    rounds = []
    with serving(path) as server:
        for _ in range(3):
            started, rows = time.monotonic(), 0
            for page in pages(server, "wait=0"):
                rows += len(page.items)
                if not page.more:
                    break
            paged_s = time.monotonic() - started
            assert rows == count
            # The server is already running, so tail too is timed without its start.
            tailed_s = seconds_of([*tail, str(count)]) - seconds_of([*tail, "0"])
            rounds.append((count / paged_s, count / tailed_s))
    ours, tailed = map(median, zip(*rounds, strict=True))
    return Figure("Paging /v1/events", ours, "rows/s", "`tail`", tailed, [Ratio(at_least=0.4)])


def waiting(run: Run) -> Figure:
    count, path = run.size(200, 40), run.directory / "waiting.db"
    records = Events(run).batches(1000)[0][: count + 1]
    make_journal(path)
    command = (*REEFLOG, "tail", "--db", path, "--follow")
    with (
        journal_process(run, path) as mail,
        ThreadPoolExecutor() as pool,
        serving(path) as server,
        spawned(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tail,
    ):
        feeds, delays = (pages(server, "wait=60"), tail.stdout), []
        for record in records:
            hearing = [pool.submit(lambda feed: next(feed) and time.monotonic(), f) for f in feeds]
            time.sleep(PAUSE_S)
            sent_at = time.monotonic()
            append_rate(mail, [[record]])
            delays.append([1000 * (each.result() - sent_at) for each in hearing])
    ours, tailed = map(median, zip(*delays[1:], strict=True))
    name = "From the ingestor to a waiting long poll, p50"
    return Figure(name, ours, "ms", "`tail --follow`", tailed, [Excess(at_most=10)])


def idling(run: Run) -> Iterator[Figure]:
    """The consumers wait for retractions, and none come. A full run spans a heartbeat."""
    count, seconds, path = run.size(30_000, 10_000), run.size(31, 4), run.directory / "idle.db"
    with (
        simulated(run, Firehose) as node,
        running(path, node.endpoint(), stall_seconds=3600) as daemon,
        serving(path) as server,
    ):

        def ingest_rate() -> float:
            before = daemon.counts()["events"]
            node.load(count)
            started = time.monotonic()
            node.fire()
            daemon.wait_for("events", before + count)
            return count / (time.monotonic() - started)

        with idle_consumers(server):
            before = cpu_s(server.pid)
            time.sleep(seconds)
            used = 100 * (cpu_s(server.pid) - before) / seconds
        rounds = []
        for _ in range(run.size(5, 1)):
            alone = ingest_rate()
            with idle_consumers(server):
                rounds.append((ingest_rate(), alone))
    ours, alone = map(median, zip(*rounds, strict=True))
    name = f"{IDLE_CONSUMERS} idle consumers"
    yield Figure(f"The server with {name}", used, "% of a core", targets=[Absolute(at_most=5)])
    yield Figure(f"Ingest beside {name}", ours, "events/s", "none", alone, [Ratio(at_least=0.9)])


@contextmanager
def serving(path: Path) -> Iterator[Server]:
    command = (*REEFLOG, "serve", "--db", path, "--listen", 0)
    env = {**os.environ, "REEFLOG_API_TOKEN": TOKEN}
    with spawned(*command, env=env, stderr=subprocess.PIPE) as process:
        yield Server(process.pid, int(process.stderr.readline().rpartition(b":")[2]))


def pages(server: Server, query: str) -> Iterator[Page]:
    """As a client must, it finds each row's bounds and the cursor. It decodes no row."""
    connection, after = HTTPConnection("127.0.0.1", server.port), ""
    while True:
        connection.request("GET", f"/v1/events?{query}{after}", headers=HEADERS)
        page = msgspec.json.decode(connection.getresponse().read(), type=Page)
        after = f"&after={page.next}"
        yield page


@contextmanager
def idle_consumers(server: Server) -> Iterator[None]:
    headers = HEADERS | {"Accept": "text/event-stream"}
    with ExitStack() as streams:
        for _ in range(IDLE_CONSUMERS):
            connection = HTTPConnection("127.0.0.1", server.port)
            streams.callback(connection.close)
            connection.request("GET", "/v1/retractions", headers=headers)
            assert streams.enter_context(connection.getresponse()).status == 200
        yield
