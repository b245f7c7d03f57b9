"""A node on loopback: HTTP and WebSocket, served by one event loop in a background thread."""

import asyncio
import gzip
import logging
import os
import re
import socket
import threading
from contextlib import ExitStack, suppress
from http import HTTPStatus
from typing import Self

from websockets.asyncio.server import serve

from reeflog.base.errors import Refused
from reeflog.simnet.node import Node, Response
from reeflog.simnet.pubsub import PubSub

HOST = "127.0.0.1"
SOCKET_MESSAGE_MAX_BYTES = 4096
BODY_MAX_BYTES = 16 * 2**20  # Past this, hang up without reading.
DRIP_EVERY_S = 0.05
DRIP_BYTES = 10**6

_CONTENT_LENGTH = re.compile(rb"^content-length: *(\d{1,18})", re.IGNORECASE | re.MULTILINE)
_WANTS_CLOSE = re.compile(rb"^connection: *close", re.IGNORECASE | re.MULTILINE)
_OFFERS_GZIP = re.compile(rb"^accept-encoding:.*\bgzip\b", re.IGNORECASE | re.MULTILINE)
# The simulation's sockets do not belong in the log of the program under test.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


class Server:
    """Serves a node inside a `with` block. Port 0 is any free port. Every path is accepted."""

    def __init__(self, node: Node, port: int = 0, ws_port: int = 0) -> None:
        self.node = node
        with ExitStack() as on_failure:
            self._http_listener = on_failure.enter_context(_listen(port))
            self._ws_listener = _listen(ws_port)
            on_failure.pop_all()
        self.rpc_url = f"http://{HOST}:{self._http_listener.getsockname()[1]}"
        self.ws_url = f"ws://{HOST}:{self._ws_listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._pubsub = PubSub(node, self._loop)
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="simnet-server", daemon=True)

    def __enter__(self) -> Self:
        self._unsubscribe = self.node.chain.subscribe(self._pubsub.publish)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._unsubscribe()
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    @property
    def subscribers(self) -> int:
        """The live logs subscriptions."""
        return self._pubsub.subscribers

    @property
    def connections(self) -> int:
        """The WebSockets accepted so far."""
        return self._pubsub.connections

    def drop_sockets(self) -> None:
        """Cut every WebSocket, with no close frame. Do not hold the chain's lock."""
        asyncio.run_coroutine_threadsafe(self._pubsub.drop_sockets(), self._loop).result()

    def _run(self) -> None:
        # On its way out the runner cancels what is still running, such as a call that hangs.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        http = await asyncio.start_server(self._converse, sock=self._http_listener, backlog=1024)
        websockets = await serve(
            self._pubsub.serve,
            sock=self._ws_listener,
            compression=None,
            ping_interval=None,
            max_size=SOCKET_MESSAGE_MAX_BYTES,
            logger=_QUIET,
        )
        await self._stop.wait()
        http.close()
        websockets.server.close()
        await self._pubsub.drop_sockets()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ended = (OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError)
        with suppress(*ended):
            while await self._exchange(reader, writer):
                pass
        writer.close()

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        """Serve one request, and say whether the connection stays open."""
        head = await reader.readuntil(b"\r\n\r\n")
        length = int(found[1]) if (found := _CONTENT_LENGTH.search(head)) else 0
        if length > BODY_MAX_BYTES:
            return False
        response = self.node.handle(await reader.readexactly(length))
        if latency_s := self.node.faults.latency_s:
            await asyncio.sleep(latency_s)
        if response.manner == "hang":
            await reader.read()
            return False
        if response.manner == "drip":
            writer.write(_head(response, DRIP_BYTES))
            for _ in range(DRIP_BYTES):
                writer.write(b" ")
                await writer.drain()
                await asyncio.sleep(DRIP_EVERY_S)
            return False
        gzipped = self.node.faults.gzip and bool(_OFFERS_GZIP.search(head))
        body = gzip.compress(response.body, compresslevel=1) if gzipped else response.body
        writer.write(_head(response, len(body), gzipped) + body)
        await writer.drain()
        return not _WANTS_CLOSE.search(head)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise Refused(f"cannot listen on {HOST}:{port}: {cause}; choose another port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def _head(response: Response, length: int, gzipped: bool = False) -> bytes:
    kind = "text/html" if response.body.startswith(b"<") else "application/json"
    lines = [
        f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}",
        f"Content-Type: {kind}",
        f"Content-Length: {length}",
    ]
    if gzipped:
        lines.append("Content-Encoding: gzip")
    if response.retry_after_s:
        lines.append(f"Retry-After: {response.retry_after_s:g}")
    return "\r\n".join([*lines, "", ""]).encode()
