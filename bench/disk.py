"""The size of a journal with envelopes, beside the replies that they were made from."""

from collections.abc import Iterator
from statistics import mean

import requests

from bench.daemon import running
from bench.hydrators import get_transaction
from bench.measure import Figure, Ratio, Run
from bench.node import simulated


def measure(run: Run) -> Iterator[Figure]:
    recorded = len(run.replay())
    count, path = recorded * run.size(20, 4), run.directory / "disk.db"
    with simulated(run) as node, running(path, node.endpoint(), accounts=True) as daemon:
        signatures = node.land(count)
        daemon.wait_for("accounts_held", count)
        daemon.wait_for("max_position", count)
        size = daemon.db.pragma("page_count") * daemon.db.pragma("page_size")
        with requests.Session() as session:
            url = node.endpoint()["rpc"]
            reply = mean(len(get_transaction(session, url, each)) for each in signatures[:recorded])
    name, beside = "Disk for each event with its envelope", "its getTransaction reply"
    yield Figure(name, size / count, "bytes", beside, reply, [Ratio(at_most=0.5)])
