"""A bad network between reeflog and the validator."""

import asyncio
import random
import threading
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import WebSocketException

HOST = "127.0.0.1"


class Proxy:
    """It passes everything on until a rate is set. `counts` says what it has done."""

    def __init__(self, validator):
        self.drop_rate = 0  # Of log notifications.
        self.cut_rate = 0  # Of HTTP replies, which then end halfway.
        self.counts = Counter()
        self._validator = validator
        self._luck = random.Random(0)
        self._transports = set()
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def cut(self):
        """Reset every connection, HTTP and WebSocket."""
        self._loop.call_soon_threadsafe(self._abort_all)

    def _abort_all(self):
        while self._transports:
            self._transports.pop().abort()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        http = await asyncio.start_server(self._carry_http, HOST, 0)
        sockets = await serve(self._carry_socket, HOST, 0, compression=None, ping_interval=None)
        self.rpc = f"http://{HOST}:{http.sockets[0].getsockname()[1]}"
        self.ws = f"ws://{HOST}:{sockets.sockets[0].getsockname()[1]}"
        self._ready.set()
        await self._stop.wait()
        http.close()
        sockets.close()
        self._abort_all()

    async def _carry_http(self, reader, writer):
        async def copy(source, sink, is_reply):
            while data := await source.read(65536):
                if is_reply and self._luck.random() < self.cut_rate:
                    self.counts["replies cut"] += 1
                    sink.write(data[: len(data) // 2])
                    return
                sink.write(data)
                await sink.drain()

        self._transports.add(writer.transport)
        with suppress(OSError, asyncio.CancelledError):
            port = urlsplit(self._validator.rpc).port
            node_reader, node_writer = await asyncio.open_connection(HOST, port)
            await _either(copy(reader, node_writer, False), copy(node_reader, writer, True))
            node_writer.close()
        self._transports.discard(writer.transport)
        writer.close()

    async def _carry_socket(self, client):
        async def copy(source, sink):
            async for message in source:
                if "logsNotification" in message and self._luck.random() < self.drop_rate:
                    self.counts["notifications dropped"] += 1
                else:
                    await sink.send(message)

        self._transports.add(client.transport)
        with suppress(OSError, WebSocketException):
            async with connect(self._validator.ws, proxy=None, ping_interval=None) as node:
                await _either(copy(client, node), copy(node, client))
        client.transport.abort()


async def _either(*directions):
    """Run both directions until one ends, for whatever reason."""
    tasks = [asyncio.create_task(each) for each in directions]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
