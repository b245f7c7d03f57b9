"""The journal and pusher processes sending a backlog, beside a loop that only signs and posts.

Run as a module, this is the receiver for both.
"""

import hmac
import itertools
import json
import signal
import socketserver
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import IO, NamedTuple

import requests

from bench.journals import Events, make_journal
from bench.measure import REEFLOG, Figure, Ratio, Run, cpu_s, spawned, until
from bench.node import simulated
from reeflog.journal.reader import Reader, View
from reeflog.journal.webhooks import deliveries

SECRET = "bench"
BATCH = 250
BARE = "a requests.Session loop"


class Pace(NamedTuple):
    per_second: float
    cpu_us: float  # For each event, at the sender.


def measure(run: Run) -> Iterator[Figure]:
    singles, backlog = run.size((1000, 20_000), (300, 4000))
    path, config = run.directory / "reeflog.db", run.directory / "hooks.json"
    make_journal(path, Events(run).batches(backlog))
    config.write_text('{"targets": []}')
    service = (*REEFLOG, "service", "--db", path)
    paces: list[tuple[Pace, ...]] = []
    with (
        simulated(run) as node,
        Reader(str(path)) as reader,
        spawned(sys.executable, "-m", "bench.webhooks", stdout=subprocess.PIPE) as receiver,
        spawned(
            *service,
            "journal",
            "--rpc",
            node.endpoint()["rpc"],
            "--webhook-config",
            config,
            stderr=subprocess.DEVNULL,  # It warns of each target that leaves the config.
        ) as journal,
        spawned(*service, "webhook-pusher") as pusher,
    ):
        assert receiver.stdout
        race = Race(reader, config, receiver.stdout, journal, pusher.pid)
        until(lambda: "worker.joined" in race.log())
        for _ in range(run.size(11, 1)):  # In turns, so that other load falls on all three alike.
            paces.append(
                (race.bare(singles), race.ours(singles, None), race.ours(race.last, BATCH))
            )
    bare, *ours = (Pace(*map(median, zip(*each, strict=True))) for each in zip(*paces, strict=True))
    shapes = (("one event a request", 0.5), (f"batches of {BATCH}", 10))
    for (shape, least), pace in zip(shapes, ours, strict=True):
        name, target = f"Webhooks, {shape}", Ratio(at_least=least)
        yield Figure(name, pace.per_second, "events/s", BARE, bare.per_second, [target])
        yield Figure(f"{name}: the senders' CPU", pace.cpu_us, "µs/event", BARE, bare.cpu_us)


class Race:
    """Each method sends the newest events, and the receiver says how fast they came."""

    def __init__(
        self,
        reader: Reader,
        config: Path,
        receiver: IO[bytes],
        journal: subprocess.Popen[bytes],
        pusher_pid: int,
    ) -> None:
        self.last = reader.last("events")
        self._reader = reader
        self._config = config
        self._receiver = receiver
        self._journal = journal
        self._pids = (journal.pid, pusher_pid)
        self._url = f"http://127.0.0.1:{int(receiver.readline())}/?events="
        self._numbers = itertools.count()

    def log(self) -> str:
        path = Path(f"{self._reader.db.path}.events.log")
        return path.read_text() if path.exists() else ""

    def bare(self, count: int) -> Pace:
        bodies: list[bytes] = []
        while left := count - len(bodies):
            page = self._reader.read("events", self.last - left, left, View())
            bodies += [row.with_type() for row in page.rows]
        started = time.process_time()
        with requests.Session() as session:
            for body in bodies:
                headers = {"X-Reeflog-Signature": signature(body)}
                session.post(f"{self._url}{count}", body, headers=headers).raise_for_status()
        return Pace(float(self._receiver.readline()), (time.process_time() - started) / count * 1e6)

    def ours(self, count: int, batch: int | None) -> Pace:
        name, first = f"target-{next(self._numbers)}", self.last - count + 1
        target = {"id": name, "url": f"{self._url}{count}", "secret": SECRET, "batch": batch}
        self._config.write_text(json.dumps({"targets": [{**target, "start": first}]}))
        started = cpu_s(*self._pids)
        self._journal.send_signal(signal.SIGHUP)

        def has_every_receipt() -> bool:
            at = deliveries.cursor(self._reader.db, name, "event")
            return at is not None and at.delivered == count

        until(has_every_receipt, every_s=0.1)
        return Pace(float(self._receiver.readline()), (cpu_s(*self._pids) - started) / count * 1e6)


def signature(body: bytes) -> str:
    return f"sha256={hmac.digest(SECRET.encode(), body, 'sha256').hex()}"


class Receiver(socketserver.StreamRequestHandler):
    """As lean as can be, since a slow one would hide the senders' cost."""

    def handle(self) -> None:
        arrivals: list[tuple[float, int]] = []
        received = 0
        while line := self.rfile.readline():
            expected = int(line.rpartition(b"events=")[2].split()[0])
            lines = iter(self.rfile.readline, b"\r\n")
            headers = dict(each.decode().strip().split(": ", 1) for each in lines)
            body = self.rfile.read(int(headers["Content-Length"]))
            assert headers["X-Reeflog-Signature"] == signature(body)
            received += body.count(b'"type":"event"}')
            arrivals.append((time.monotonic(), received))
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")
            if received == expected:
                (first_at, first), (last_at, _) = arrivals[0], arrivals[-1]
                print((received - first) / (last_at - first_at), flush=True)


if __name__ == "__main__":
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Receiver) as server:
        print(server.server_address[1], flush=True)
        server.serve_forever()
