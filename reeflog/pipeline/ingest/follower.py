"""Following one source for good: connect, deliver, notice a stall, back off, connect again."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from reeflog.base.clock import Backoff
from reeflog.base.keys import is_signature
from reeflog.messages.ingest import Stream, StreamState, Subscriptions, TxRecord
from reeflog.pipeline import records
from reeflog.pipeline.ingest.stalls import StallDetector
from reeflog.solana import pubsub
from reeflog.solana.failures import StreamError
from reeflog.solana.pubsub import Notice, Notification
from reeflog.solana.transaction import Transaction

STEADY_S = 10  # A connection that delivered for this long was real progress.
OVERLAP_SLOTS = 4
FOREIGN_SLOTS = 1_000_000
DETAIL_MAX_CHARS = 300

# Asking for the past again would only bring the same failure.
_GO_LIVE_AFTER = ("replay_refused", "lagged", "too_large")


class Follower:
    def __init__(
        self,
        source: Stream,
        orders: Subscriptions,
        deliver: Callable[[Stream, TxRecord], bool],
        changed: Callable[[], None],
    ) -> None:
        self.source = source
        self.orders = orders
        self._deliver = deliver
        self._changed = changed
        self._state = StreamState(source.name)
        self._stalls = StallDetector()
        self._discarded = 0
        self._overflowed = 0
        self._limit: asyncio.Timeout | None = None
        self._interruption: StreamError | None = None

    def state(self) -> StreamState:
        return replace(
            self._state,
            live_since_slot=self._stalls.live_since_slot,
            last_slot=self._stalls.slot or self._state.last_slot,
            discarded=self._discarded,
            overflowed=self._overflowed,
        )

    def beat(self) -> None:
        if self._limit and (why := self._stalls.beat(self.orders.stall_s, self.orders.busy_slot)):
            self._interrupt(StreamError("stalled", why))

    def instruct(self, orders: Subscriptions) -> None:
        before, self.orders = self.orders, orders
        if orders.addresses != before.addresses:
            self._interrupt(StreamError("resubscribe", "the watched addresses changed"))

    async def run(self) -> None:
        backoff = Backoff()
        from_slot = None
        while True:
            try:
                await self._follow(from_slot)
            except StreamError as error:
                if self._stalls.live_for_s >= STEADY_S or error.reason == "resubscribe":
                    backoff = Backoff()
                if error.reason in _GO_LIVE_AFTER:
                    from_slot = None
                elif self._stalls.slot is not None:
                    from_slot = max(self._stalls.slot - OVERLAP_SLOTS, 0)
                self._note_end(error)
            await asyncio.sleep(backoff.wait_s * random.uniform(0.75, 1.25))
            backoff.strikes += 1

    async def _follow(self, from_slot: int | None) -> None:
        try:
            async with (
                aclosing(self._subscribe(from_slot)) as items,
                asyncio.timeout(None) as self._limit,
            ):
                async for item in items:
                    self._take(item)
        except TimeoutError:
            assert self._interruption
            raise self._interruption from None
        finally:
            self._limit = None

    def _subscribe(self, from_slot: int | None) -> AsyncGenerator[Any]:
        endpoint, orders = self.source.endpoint, self.orders
        if self.source.transport == "ws":
            return pubsub.subscribe(endpoint.ws or "", orders.addresses, orders.timeout_s)
        from reeflog.solana.yellowstone import stream  # An optional extra.

        url = endpoint.grpc or ""
        return stream.subscribe(url, endpoint.token, orders.addresses, from_slot, orders.timeout_s)

    def _take(self, item: Notification | Transaction | int | Notice) -> None:
        if isinstance(item, Notification):
            self._hear(item.slot, is_event=True)
            self._overflowed += not self._deliver(self.source, records.of_notification(*item))
        elif isinstance(item, int):
            self._hear(item, is_event=False)
        elif isinstance(item, Transaction):
            self._hear(item.slot, is_event=True)
            record = records.of_transaction(item, self.orders.addresses)
            if record.addresses and is_signature(record.signature):
                self._overflowed += not self._deliver(self.source, record)
            else:
                self._discarded += 1
        elif item is Notice.NO_SLOTS:
            self._stalls.expects_slots = False
            if self.orders.tip_slot is not None:
                self._hear(self.orders.tip_slot, is_event=False)
        else:
            self._discarded += 1

    def _hear(self, slot: int, is_event: bool) -> None:
        if self._stalls.live_since_slot is not None:
            self._stalls.hear(slot, is_event)
            return
        # A socket cannot be asked for its genesis hash, but clusters are far apart in slots.
        tip = self.orders.tip_slot
        if tip is not None and abs(slot - tip) > FOREIGN_SLOTS:
            raise StreamError("wrong_cluster", f"it is at slot {slot}, and the RPC node at {tip}")
        self._stalls.hear(slot, is_event)
        self._state = replace(self._state, connects=self._state.connects + 1)
        self._changed()

    def _interrupt(self, why: StreamError) -> None:
        if self._limit and not self._limit.expired():
            self._interruption = why
            self._limit.reschedule(0)

    def _note_end(self, error: StreamError) -> None:
        self._state = replace(
            self.state(),
            failures=self._state.failures + (error.reason != "resubscribe"),
            reason=error.reason,
            detail=self.source.endpoint.scrub(error.detail)[:DETAIL_MAX_CHARS],
        )
        self._stalls = StallDetector()
        self._changed()
