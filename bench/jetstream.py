"""Appends through ZeroMQ, beside acknowledged publishes to NATS JetStream's file store."""

import asyncio
import importlib.util
import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import msgspec

from bench.appends import journal_rate
from bench.journals import Events
from bench.measure import Figure, Ratio, Run, Skipped, spawned, until
from reeflog.pipeline.ingest.outbox import EVENTS_IN_FLIGHT


def measure(run: Run) -> Iterator[Figure]:
    server = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")
    if not (server and importlib.util.find_spec("nats")):
        raise Skipped("it needs nats-server and nats-py")
    batches = Events(run).batches(run.size(100_000, 10_000))
    messages = [msgspec.msgpack.encode(copy) for batch in batches for copy in batch]
    rounds = [
        (journal_rate(run, f"{n}.db", batches), nats_rate(server, run.directory / str(n), messages))
        for n in range(run.size(3, 1))
    ]
    ours, theirs = map(median, zip(*rounds, strict=True))
    name, beside = "Journal appends through ZeroMQ", "NATS JetStream publishes"
    yield Figure(name, ours, "rows/s", beside, theirs, [Ratio(at_least=1)])


def nats_rate(server: str, store: Path, messages: Sequence[bytes]) -> float:
    store.mkdir()
    flags = ("-js", "-sd", store, "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", store)
    with spawned(server, *flags, stderr=subprocess.DEVNULL):
        ports = until(lambda: "".join(each.read_text() for each in store.glob("*.ports")))
        return asyncio.run(_publish(json.loads(ports)["nats"][0], messages))


async def _publish(url: str, messages: Sequence[bytes]) -> float:
    import nats

    client = await nats.connect(url)
    stream = client.jetstream(publish_async_max_pending=EVENTS_IN_FLIGHT)
    await stream.add_stream(name="events", subjects=["events"], storage="file")
    started = time.monotonic()
    for message in messages:
        await stream.publish_async("events", message)
    await stream.publish_async_completed()
    seconds = time.monotonic() - started
    assert (await stream.stream_info("events")).state.messages == len(messages)
    await client.close()
    return len(messages) / seconds
