"""The journal as the server's one event loop uses it. No connection has a reader of its own."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from reeflog.api.watcher import Watcher
from reeflog.journal.database import storage_errors
from reeflog.journal.reader import Reader

READERS = 3

T = TypeVar("T")


class ServedJournal:
    def __init__(self, path: str) -> None:
        with Reader(path) as reader:
            self.program = reader.program
        self.watcher = Watcher(path)
        self._path = path
        self._open = ExitStack()
        self._local = threading.local()
        self._reading = ThreadPoolExecutor(READERS, "reeflog-read")
        # Apart from those, since a write may wait long for the journal process.
        self._writing = ThreadPoolExecutor(1, "reeflog-write")
        self._under_way: dict[Hashable, asyncio.Future[Any]] = {}

    def read(self, job: Callable[[Reader], T]) -> asyncio.Future[T]:
        """Run a job on one snapshot, which ends with it."""

        def in_snapshot(reader: Reader) -> T:
            with reader.db:
                return job(reader)

        return asyncio.wrap_future(self._reading.submit(self._run, in_snapshot))

    def read_shared(self, key: Hashable, job: Callable[[Reader], T]) -> Awaitable[T]:
        """Consumers that wait at one place are woken together, and one read serves them all."""
        if key not in self._under_way:
            self._under_way[key] = self.read(job)
            self._under_way[key].add_done_callback(lambda _: self._under_way.pop(key))
        return asyncio.shield(self._under_way[key])

    def write(self, job: Callable[[Reader], T]) -> asyncio.Future[T]:
        """Run a job that asks the journal to write. Such jobs run one at a time, in order."""
        return asyncio.wrap_future(self._writing.submit(self._run, job))

    def close(self) -> None:
        self.watcher.stop()
        self._reading.shutdown(cancel_futures=True)
        self._writing.shutdown(cancel_futures=True)
        self._open.close()

    def _run(self, job: Callable[[Reader], T]) -> T:
        if not hasattr(self._local, "reader"):
            self._local.reader = self._open.enter_context(Reader(self._path))
        with storage_errors(self._path):
            return job(self._local.reader)
