"""Following one source for good: connect, deliver, notice a stall, back off, connect again."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from typing import Any

from msgspec.structs import replace

from reeflog.base.clock import Backoff
from reeflog.base.keys import is_signature
from reeflog.messages.ingest import (
    SLOTS_PER_SECOND_MAX,
    Refusal,
    Stream,
    StreamState,
    Subscriptions,
    TxRecord,
)
from reeflog.pipeline import records
from reeflog.pipeline.ingest.refusals import culprits
from reeflog.pipeline.ingest.stalls import StallDetector
from reeflog.runtime.sockets import HEARTBEAT_S
from reeflog.solana import pubsub
from reeflog.solana.failures import StreamError
from reeflog.solana.pubsub import Notice, Notification, Refusals
from reeflog.solana.transaction import Transaction

STEADY_S = 10  # A connection that delivered for this long was real progress.
OVERLAP_SLOTS = 4
FOREIGN_SLOTS = 1_000_000
STRAY_SLOTS_MAX = 8  # So many in a row are another cluster's, and no slip.
FILTER_REFUSED_REST_S = 300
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
        self._addresses = orders.addresses or ()
        self._watched = frozenset(self._addresses)
        self._changes: asyncio.Queue[Sequence[str]] = asyncio.Queue()
        self._asked: Sequence[str] = ()
        self._accepted: Sequence[str] = ()
        self._left_out: dict[str, str] = {}  # Of the gRPC filter, with the server's words.
        self._ceiling = orders.slot_ceiling
        self._strays: set[int] = set()
        self._tip = orders.tip_slot  # The last that a probe found.

    def state(self) -> StreamState:
        return replace(
            self._state,
            live_since_slot=self._stalls.live_since_slot,
            last_slot=self._stalls.slot or self._state.last_slot,
            discarded=self._discarded,
            overflowed=self._overflowed,
        )

    def beat(self) -> None:
        if self._ceiling is not None:  # The chain goes on while the journal is away.
            self._ceiling += round(SLOTS_PER_SECOND_MAX * HEARTBEAT_S)
        if self._limit and (why := self._stalls.beat(self.orders.stall_s, self.orders.busy_slot)):
            self._interrupt(StreamError("stalled", why))

    def instruct(self, orders: Subscriptions) -> None:
        self.orders = orders
        self._ceiling = orders.slot_ceiling or self._ceiling
        self._tip = self._tip if orders.tip_slot is None else orders.tip_slot
        if orders.addresses and orders.addresses != self._addresses:
            self._addresses, self._watched = orders.addresses, frozenset(orders.addresses)
            if self._left_out:
                self._leave_out({a: why for a, why in self._left_out.items() if a in self._watched})
            if wanted := self._wanted():
                self._asked = wanted
                self._changes.put_nowait(wanted)

    async def run(self) -> None:
        backoff = Backoff()
        from_slot = None
        while True:
            try:
                await self._follow(from_slot)
            except StreamError as error:
                steady = self._stalls.live_for_s >= STEADY_S
                if steady:
                    backoff = Backoff()
                if error.reason in _GO_LIVE_AFTER:
                    from_slot = None
                elif self._stalls.slot is not None:
                    from_slot = max(self._stalls.slot - OVERLAP_SLOTS, 0)
                if error.reason == "filter_refused":
                    blamed = culprits(error.detail, self._asked, self._accepted)
                    self._leave_out(self._left_out | dict.fromkeys(blamed, error.detail))
                elif steady and self._left_out:  # With the stream broken anyway, asking is cheap.
                    self._leave_out({})
                self._note_end(error)
            await asyncio.sleep(backoff.wait_s * random.uniform(0.75, 1.25))
            backoff.strikes += 1
            if not self._wanted():
                await self._rest()

    async def _rest(self) -> None:
        """Every address is refused: wait for another, or for the provider to think again."""
        self._changes = asyncio.Queue()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changes.get(), FILTER_REFUSED_REST_S)
        if not self._wanted():
            self._leave_out({})

    def _wanted(self) -> list[str]:
        return [address for address in self._addresses if address not in self._left_out]

    def _leave_out(self, details: dict[str, str]) -> None:
        self._left_out = details
        self._note_refused(details)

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
        self._asked, self._changes = self._wanted(), asyncio.Queue()
        if self.source.transport == "ws":
            self._note_refused({})
            return pubsub.subscribe(endpoint.ws or "", self._asked, orders.timeout_s, self._changes)
        from reeflog.solana.yellowstone import stream  # An optional extra.

        url, token = endpoint.grpc or "", endpoint.token
        return stream.subscribe(url, token, self._asked, from_slot, orders.timeout_s, self._changes)

    def _take(self, item: Notification | Transaction | int | Notice | Refusals) -> None:
        if isinstance(item, Notification):
            if self._hear(item.slot, is_event=True):
                self._overflowed += not self._deliver(self.source, records.of_notification(*item))
        elif isinstance(item, int):
            self._hear(item, is_event=False)
        elif isinstance(item, Transaction):
            if self._hear(item.slot, is_event=True):
                self._take_whole(records.of_transaction(item, self._watched))
        elif isinstance(item, Refusals):
            self._note_refused(item.details)
        elif item is Notice.NO_SLOTS:
            self._stalls.expects_slots = False
            if self.orders.tip_slot is not None:
                self._hear(self.orders.tip_slot, is_event=False)
        else:
            self._discarded += 1

    def _take_whole(self, record: TxRecord) -> None:
        if record.addresses and is_signature(record.signature):
            self._overflowed += not self._deliver(self.source, record)
        else:
            self._discarded += 1

    def _hear(self, slot: int, is_event: bool) -> bool:
        """False, and nothing is learned, if the slot cannot be of our chain."""
        if self.source.name in self.orders.foreign:
            raise StreamError("wrong_cluster", "its RPC node is of another cluster")
        # A socket cannot be asked for its genesis hash, but clusters are far apart in slots.
        tip, ceiling = self.orders.tip_slot, self._ceiling
        if (ceiling is not None and slot > ceiling) or slot < (tip or 0) - FOREIGN_SLOTS:
            self._discarded += 1
            self._strays.add(slot)
            if len(self._strays) >= STRAY_SLOTS_MAX:
                where = "far below" if tip is None else f"at {tip}"
                raise StreamError(
                    "wrong_cluster", f"it is at slot {slot}, and the RPC node {where}"
                )
            return False
        self._strays.clear()
        was_live = self._stalls.live_since_slot is not None
        # A validator that was reset starts from a low slot, before any probe has refused it.
        replayed_from = (self._state.last_slot or 0) - OVERLAP_SLOTS
        if not was_live and slot < min(replayed_from, self._tip or 0):
            raise StreamError("went_back", f"it is at slot {slot}, and {self._tip} is finalized")
        self._stalls.hear(slot, is_event)
        if not was_live:
            self._accepted = self._asked
            self._state = replace(self._state, connects=self._state.connects + 1)
            self._changed()
        return True

    def _note_refused(self, details: dict[str, str]) -> None:
        refusal = None
        if details:
            refusal = Refusal(tuple(details), self._printable([*details.values()][-1]))
        self._state = replace(self._state, refused=refusal)

    def _printable(self, words: str) -> str:
        return self.source.endpoint.scrub(words)[:DETAIL_MAX_CHARS]

    def _interrupt(self, why: StreamError) -> None:
        if self._limit and not self._limit.expired():
            self._interruption = why
            self._limit.reschedule(0)

    def _note_end(self, error: StreamError) -> None:
        self._state = replace(
            self.state(),
            failures=self._state.failures + 1,
            reason=error.reason,
            detail=self._printable(error.detail),
        )
        self._stalls = StallDetector()
        self._strays.clear()
        self._changed()
