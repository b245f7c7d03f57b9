import asyncio
from contextlib import aclosing
from itertools import count

import pytest

from reeflog.solana.yellowstone.bursts import BURST_BYTES, in_bursts


def test_what_came_before_an_error_is_given_first_and_in_order():
    sent = [bytes([number]) * (BURST_BYTES // 3) for number in range(10)]
    received = []

    async def source():
        for message in sent:
            yield message
        raise ConnectionError

    async def receive():
        async for message in in_bursts(source()):
            received.append(message)

    with pytest.raises(ConnectionError):
        asyncio.run(receive())
    assert received == sent


def test_it_reads_only_so_far_ahead_and_stops_when_closed():
    made = count()

    async def endless():
        while True:
            next(made)
            yield bytes(BURST_BYTES // 4)

    async def take_one():
        async with aclosing(in_bursts(endless())) as messages:
            await anext(messages)
            for _ in range(100):
                await asyncio.sleep(0)
        return len(asyncio.all_tasks())

    assert asyncio.run(take_one()) == 1
    assert next(made) == 8
