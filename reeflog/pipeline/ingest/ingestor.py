"""The ingestor's loop. It listens to what the journal tells it to, and outlives a restart of it."""

import asyncio
import signal
import time

from msgspec.structs import replace

from reeflog.journal.locks import Lock
from reeflog.messages.ingest import Stream, Subscriptions, TxRecord
from reeflog.messages.wire import Ack, Goodbye, Heartbeat, Role
from reeflog.pipeline.ingest.follower import Follower
from reeflog.pipeline.ingest.outbox import Outbox
from reeflog.runtime.sockets import HEARTBEAT_S, JOURNAL, Sockets

LAST_BATCH_S = 5.0


class Ingestor:
    def __init__(self, sockets: Sockets, daemon: Lock) -> None:
        self._sockets = sockets
        self._daemon = daemon
        self._outbox = Outbox(sockets.name, lambda submit: sockets.send(JOURNAL, submit))
        self._followers: dict[Stream, tuple[Follower, asyncio.Task[None]]] = {}
        self._tasks = asyncio.TaskGroup()  # A bug in any follower crashes the process.
        self._orders: Subscriptions | None = None
        self._addresses: tuple[str, ...] = ()
        self._addresses_version: str | None = None
        self._flush_is_due = False
        self._flushed_for: str | None = None
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stopping.set)
        async with self._tasks:
            loop.add_reader(self._sockets.fileno(), self._read_sockets)
            beating = self._tasks.create_task(self._beat())
            await self._stopping.wait()
            for _, task in self._followers.values():
                task.cancel()
            await self._hand_in_last_batch()
            beating.cancel()
        self._sockets.send(JOURNAL, Goodbye(self._sockets.name))

    @property
    def _journal_is_draining(self) -> bool:
        return self._orders is not None and self._orders.draining

    async def _beat(self) -> None:
        while True:
            for follower, _ in self._followers.values():
                follower.beat()
            self._read_sockets()
            self._report()
            await asyncio.sleep(HEARTBEAT_S)

    async def _hand_in_last_batch(self) -> None:
        if not self._journal_is_draining:
            self._outbox.flush(time.monotonic(), everything=True)
        deadline = time.monotonic() + LAST_BATCH_S
        while not self._outbox.is_acknowledged and time.monotonic() < deadline:
            if not self._daemon.is_held():
                return
            await asyncio.sleep(0.01)

    def _report(self) -> None:
        states = tuple(follower.state() for follower, _ in self._followers.values())
        beat = Heartbeat(
            self._sockets.name,
            Role.INGESTOR,
            streams=states,
            flushed_for=self._flushed_for,
            addresses_version=self._addresses_version,
        )
        self._sockets.send(JOURNAL, beat)

    def _deliver(self, source: Stream, record: TxRecord) -> bool:
        # Frames that are already here are read before the loop turns, and so share a batch.
        if not self._flush_is_due:
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self._flush)
        return self._outbox.add(source, record)

    def _flush(self) -> None:
        self._flush_is_due = False
        if not self._journal_is_draining:  # If it is, these wait for the next journal process.
            self._outbox.flush(time.monotonic())

    def _read_sockets(self) -> None:
        while messages := self._sockets.receive(0):
            for message in messages:
                if isinstance(message, Ack):
                    self._outbox.acknowledge(message.number)
                elif isinstance(message, Subscriptions):
                    self._obey(message)
        if not self._flush_is_due:
            self._flush()
        orders = self._orders
        flushed = orders and orders.draining and self._outbox.is_acknowledged
        if orders and flushed and self._flushed_for != orders.epoch:
            self._flushed_for = orders.epoch
            self._report()

    def _obey(self, orders: Subscriptions) -> None:
        before, self._orders = self._orders, orders
        if orders.addresses is not None:
            self._addresses, self._addresses_version = orders.addresses, orders.addresses_version
        restarted = before is None or before.epoch != orders.epoch
        self._outbox.resend(time.monotonic(), at_once=restarted)
        if orders.draining and (restarted or (before and not before.draining)):
            self._outbox.flush(time.monotonic(), everything=True)
        if not self._stopping.is_set():
            self._follow(orders)

    def _follow(self, orders: Subscriptions) -> None:
        for source in self._followers.keys() - set(orders.sources):
            self._followers.pop(source)[1].cancel()
        for source in orders.sources:
            if source in self._followers:
                self._followers[source][0].instruct(orders)
            elif self._addresses and source.name in orders.cleared and not orders.draining:
                whole = replace(orders, addresses=self._addresses)
                follower = Follower(source, whole, self._deliver, self._report)
                self._followers[source] = (follower, self._tasks.create_task(follower.run()))
