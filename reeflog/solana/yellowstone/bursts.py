"""Reading a gRPC stream a little ahead of its consumer.

grpcio hands over one message for each turn of the loop, by way of another thread. Messages that
are then handled in one run cost a quarter less, and share a commit.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable

GATHER_S = 0.01
BURST_BYTES = 2**20  # Past this, reading waits, and the server's flow control takes over.


async def in_bursts(source: AsyncIterable[bytes]) -> AsyncGenerator[bytes]:
    """The same messages, and after them the same error, if any."""
    burst: list[bytes] = []
    arrived, taken = asyncio.Event(), asyncio.Event()

    async def read() -> None:
        size = 0
        async for message in source:
            size = size + len(message) if burst else len(message)
            burst.append(message)
            arrived.set()
            if size >= BURST_BYTES:
                taken.clear()
                await taken.wait()

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: arrived.set())
    try:
        while burst or not reader.done():
            await arrived.wait()
            await asyncio.sleep(GATHER_S)
            gathered, burst = burst, []
            arrived.clear()
            taken.set()
            for message in gathered:
                yield message
        reader.result()
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)
