import asyncio
import threading
from contextlib import aclosing

import pytest

from reeflog.solana.yellowstone.bursts import BURST_BYTES, in_bursts
from tests.support.waiting import until


def test_what_came_before_an_error_is_given_first_and_in_order():
    sent = [bytes([number]) * (BURST_BYTES // 3) for number in range(10)]
    received = []

    def source():
        yield from sent
        raise ConnectionError

    async def receive():
        async for message in in_bursts(source()):
            received.append(message)

    with pytest.raises(ConnectionError):
        asyncio.run(receive())
    assert received == sent


def test_it_reads_only_so_far_ahead_and_stops_when_closed():
    readers = []

    def endless():
        while True:
            readers.append(threading.current_thread())
            yield bytes(BURST_BYTES)

    async def take_one():
        async with aclosing(in_bursts(endless())) as messages:
            await anext(messages)
            until(lambda: len(readers) >= 2)
        return len(asyncio.all_tasks())

    assert asyncio.run(take_one()) == 1
    readers[0].join()
    assert len(readers) <= 3  # The one taken, one burst ahead, and one that found it closed.
