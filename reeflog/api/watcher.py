"""The one follower of the journal, which wakes those who wait for a channel that has moved."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from threading import Thread
from typing import Literal

from reeflog.delivery.cursor import MemoryCursor
from reeflog.delivery.feed import Batch, Feed
from reeflog.journal.reader import Channel, Reader

# A held feed waits for "commits", since the content that it is owed moves no channel.
Topic = Channel | Literal["commits"]
Heads = dict[Topic, int]


class Watcher:
    def __init__(self, path: str) -> None:
        self.heads: Heads = {}
        self.is_stopped = False
        self.failure: Exception | None = None
        self._path = path
        self._waiting: defaultdict[Topic, set[asyncio.Event]] = defaultdict(set)

    def start(self) -> None:
        Thread(target=self._follow, args=[asyncio.get_running_loop()], daemon=True).start()

    def stop(self, failure: Exception | None = None) -> None:
        """Every wait ends at once, so that a stop need not sit out the long polls."""
        self.is_stopped, self.failure = True, self.failure or failure
        for event in set().union(*self._waiting.values()):
            event.set()

    async def wait(self, topics: Collection[Topic], seen: Heads, timeout_s: float) -> None:
        """`seen` is `heads` from before the caller's read, so no commit can slip in between."""
        if self.is_stopped or any(self.heads.get(each) != seen.get(each) for each in topics):
            return
        moved = asyncio.Event()
        for topic in topics:
            self._waiting[topic].add(moved)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await moved.wait()
        finally:
            for topic in topics:
                self._waiting[topic].discard(moved)

    def _announce(self, heads: Heads) -> None:
        before, self.heads = self.heads, heads
        for topic, head in heads.items():
            if head != before.get(topic):
                for event in self._waiting[topic]:
                    event.set()

    def _follow(self, loop: asyncio.AbstractEventLoop) -> None:
        def look(reader: Reader, after: Heads | None) -> Batch[None, Heads]:
            """Every commit is announced, but only a new row makes the feed look more often."""
            version, last = reader.look()
            ends = Heads(last.items())
            heads: Heads = {**ends, "commits": version}
            loop.call_soon_threadsafe(self._announce, heads)
            return Batch([], after or {}, ends)

        start = MemoryCursor(Heads())
        feed = Feed(lambda: Reader(self._path), look, start, True, lambda: self.is_stopped)
        with suppress(RuntimeError):  # The loop has closed.
            try:
                for _ in feed:
                    pass
            except Exception as error:
                loop.call_soon_threadsafe(self.stop, error)
