"""From the socket to a durable row, as fast as the socket can be read."""

import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from threading import Thread
from typing import Any

import msgspec
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.sync.server import ServerConnection, serve

from bench import subscriber
from bench.daemon import running
from bench.measure import PROGRAM, Absolute, Figure, Ratio, Run
from bench.node import Simulation, simulated

LOGS_ID, SLOTS_ID = 1, 2
NEVER_SLOTS = 10**6


class Firehose(Simulation):
    """Its socket sends frames that were encoded beforehand, so it is never the slower side."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._frames = b""
        self._newest: ServerConnection | None = None
        self._listener = serve(self._answer, "127.0.0.1", 0, compression=None, ping_interval=None)
        Thread(target=self._listener.serve_forever, daemon=True).start()

    def endpoint(self) -> dict[str, str]:
        port = self._listener.socket.getsockname()[1]
        return super().endpoint() | {"ws": f"ws://127.0.0.1:{port}"}

    def load(self, count: int) -> None:
        """Confirm transactions and encode their notifications. They are never finalized."""
        self._chain.finality_lag = NEVER_SLOTS
        self._frames = b"".join(
            _frame("logsNotification", LOGS_ID, result)
            for tx in self._land(count, notify=False)
            for result in self._node.notifications(tx.slot, [tx], PROGRAM)
        )

    def fire(self) -> None:
        """Start sending them to the newest subscriber."""
        Thread(target=_write, args=[self._newest, self._frames], daemon=True).start()

    def _answer(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            for request in map(msgspec.json.decode, connection):
                is_logs = request["method"] == "logsSubscribe"
                self._newest = connection
                reply = {"id": request["id"], "result": LOGS_ID if is_logs else SLOTS_ID}
                connection.send(msgspec.json.encode(reply), text=True)
                if not is_logs:
                    tip = {"slot": self._chain.slot}
                    _write(connection, _frame("slotNotification", SLOTS_ID, tip))


def _write(connection: ServerConnection, frames: bytes) -> None:
    with connection.protocol_mutex:  # Or a pong could land in the middle of a frame.
        connection.socket.sendall(frames)


def _frame(method: str, subscription: int, result: dict[str, Any]) -> bytes:
    params = {"result": result, "subscription": subscription}
    message = msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params})
    return Frame(Opcode.TEXT, message).serialize(mask=False)


def measure(run: Run) -> Iterator[Figure]:
    count = run.size(200_000, 30_000)
    rounds = [race(run, number, count) for number in range(run.size(3, 1))]
    durable, bare = map(median, zip(*rounds, strict=True))
    targets = [Ratio(at_least=0.3), Absolute(at_least=10_000)]
    name = "A burst from the socket to durable rows, with the audit held back"
    yield Figure(name, durable, "events/s", "a bare subscriber", bare, targets)


def race(run: Run, number: int, count: int) -> tuple[float, float]:
    path = run.directory / f"{number}.db"
    with (
        simulated(run, Firehose) as node,
        running(
            path, node.endpoint(), stall_seconds=3600
        ) as daemon,  # It is silent when not fired.
    ):
        node.load(count)

        started = time.monotonic()
        node.fire()
        daemon.wait_for("events", count)
        durable = count / (time.monotonic() - started)
        assert daemon.db.counter("ws_new") == count, "some came by the audit, not by the socket"

        return durable, bare_rate(node, count)


def bare_rate(node: Firehose, count: int) -> float:
    started = time.monotonic()
    subscriber.listen(node.endpoint()["ws"], count, node.fire, hear=id)
    return count / (time.monotonic() - started)
