"""Reading a blocking gRPC stream in a thread, a little ahead of its consumer.

Messages that are handled in one run cost less, and share a commit.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Iterable
from concurrent.futures import ThreadPoolExecutor

GATHER_S = 0.01
GATHERED_BYTES = 2**18  # So much is worth handling at once, with no wait for more.
BURST_BYTES = 2**20  # Past this, reading waits, and the server's flow control takes over.


async def in_bursts(source: Iterable[bytes]) -> AsyncGenerator[bytes]:
    """The same messages, and after them the same error, if any.

    The caller must end the source afterwards, or the thread waits on it for ever.
    """
    loop = asyncio.get_running_loop()
    burst: list[bytes] = []
    size, closed = 0, False
    arrived, taken = asyncio.Event(), threading.Condition()

    def read() -> None:
        nonlocal size
        for message in source:
            with taken:
                if closed:
                    return
                if not burst:
                    loop.call_soon_threadsafe(arrived.set)
                burst.append(message)
                size += len(message)
                while size >= BURST_BYTES and not closed:
                    taken.wait()

    thread = ThreadPoolExecutor(1)
    reader = loop.run_in_executor(thread, read)
    reader.add_done_callback(lambda _: arrived.set())
    try:
        while not reader.done() or burst:
            await arrived.wait()
            await asyncio.sleep(GATHER_S if size < GATHERED_BYTES else 0)
            with taken:
                gathered, burst, size = burst, [], 0
                arrived.clear()
                taken.notify()
            for message in gathered:
                yield message
        reader.result()
    finally:
        with taken:
            closed = True
            taken.notify()
        reader.cancel()
        thread.shutdown(wait=False)
