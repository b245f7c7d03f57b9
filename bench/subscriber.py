"""The baseline for the socket: a logsSubscribe client that decodes each frame and keeps nothing.

It has the ingestor's libraries and socket options, so that a ratio shows only reeflog's own work.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
from websockets.asyncio.client import connect

from bench.measure import PROGRAM
from reeflog.solana.pubsub import FRAMES_QUEUED_MAX


class Value(msgspec.Struct, gc=False):
    signature: str
    err: Any
    logs: list[str]


class _Result(msgspec.Struct, gc=False):
    value: Value


class _Params(msgspec.Struct, gc=False):
    result: _Result


class _Frame(msgspec.Struct, gc=False):
    params: _Params


def listen(
    url: str, count: int, start: Callable[[], object], hear: Callable[[Value], object]
) -> None:
    """Subscribe, call `start`, and then `hear` each of so many notifications."""
    decode = msgspec.json.Decoder(_Frame).decode
    params = [{"mentions": [PROGRAM]}, {"commitment": "confirmed"}]
    request = {"jsonrpc": "2.0", "id": 1, "method": "logsSubscribe", "params": params}

    async def receive() -> None:
        async with connect(url, compression=None, max_queue=FRAMES_QUEUED_MAX) as socket:
            await socket.send(msgspec.json.encode(request), text=True)
            await socket.recv()
            start()
            for _ in range(count):
                hear(decode(await socket.recv(decode=False)).params.result.value)

    asyncio.run(receive())
