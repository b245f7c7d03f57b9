"""The journal's side of the sockets: what they should follow, and when none was delivering."""

from collections.abc import Sequence

from msgspec.structs import replace

from reeflog.base.eventlog import emit
from reeflog.base.settings import Endpoint
from reeflog.journal import addresses
from reeflog.journal.change import Listener
from reeflog.messages.audit import Listed
from reeflog.messages.ingest import (
    SLOTS_PER_SECOND_MAX,
    Stream,
    StreamsDown,
    StreamState,
    StreamsUp,
    Subscriptions,
)
from reeflog.messages.wire import Heartbeat
from reeflog.runtime.planner import Context

# A socket that missed this many transactions in a row is stalled, not merely lossy.
BUSY_TRANSACTIONS = 12
TIP_FRESH_S = 60
AHEAD_SLOTS_MAX = 20_000  # A stream may be this far ahead of the RPC node's finalized slot.
SUBSCRIBING_SLOTS = 8  # An added address is on every stream within this many.
LISTENERS_MAX = 62  # Each has a bit in one integer.


def sources_of(endpoints: Sequence[Endpoint]) -> tuple[Stream, ...]:
    sockets = [Stream(f"{each.name}/ws", "ws", each) for each in endpoints if each.ws]
    geysers = [Stream(f"{each.name}/grpc", "grpc", each) for each in endpoints if each.grpc]
    return (*sockets, *geysers)


class Streams:
    def __init__(self, context: Context, epoch: str, listeners: dict[str, Listener]) -> None:
        self.sources = sources_of(context.settings.endpoints)
        self.states = {source.name: StreamState(source.name) for source in self.sources}
        self.ingestor: str | None = None
        self.flushed = False
        self._context = context
        self._epoch = epoch
        self._listeners = listeners
        self._newest_listed: list[int] = []
        self._ever_live: set[str] = set()
        self._version: int | None = None
        self._addresses: tuple[str, ...] = ()
        self._streamed_after: dict[str, int] = {}
        self._ingestor_version: str | None = None
        self._gap_may_be_open = True
        self._start_cause: str | None = "restart" if context.db.fact("finalized_slot") else "start"

    def tick(self) -> None:
        """Whatever came before this run is a gap, once there is an origin to count it from."""
        if not self._streamed():
            self._idle()
        elif not self.states:
            self.sources = sources_of(self._context.settings.endpoints)
            self.states = {source.name: StreamState(source.name) for source in self.sources}
            self._gap_may_be_open = True
        if self._start_cause and self._context.db.fact("finalized_slot") is not None:
            self._context.post.append(StreamsDown(self._start_cause, None))
            self._start_cause = None

    def subscriptions(self, draining: bool) -> Subscriptions:
        context = self._context
        usable = {node.name for node in context.endpoints.usable()}
        refused = {node.name for node in context.endpoints.nodes if node.refusal}
        recently = context.clock.now() - TIP_FRESH_S
        fresh = [node.tip for node in context.endpoints.best() if node.probed_at > recently]
        streamed = self._streamed()
        version = f"{self._epoch}-{self._version}"  # A restored journal uses its numbers again.
        return Subscriptions(
            epoch=self._epoch,
            sources=self.sources,
            cleared=tuple(each.name for each in self.sources if each.endpoint.name in usable),
            foreign=tuple(each.name for each in self.sources if each.endpoint.name in refused),
            tip_slot=fresh[0] if fresh else None,
            slot_ceiling=self._slot_ceiling(),
            addresses=None if version == self._ingestor_version else streamed,
            addresses_version=version,
            stall_s=context.settings.stall_seconds,
            timeout_s=context.settings.timeout_seconds,
            busy_slot=min(self._newest_listed)
            if len(self._newest_listed) >= BUSY_TRANSACTIONS
            else 0,
            draining=draining,
        )

    def note_listing(self, listed: Listed) -> None:
        """What a stream was never to deliver does not show that it has stalled."""
        after = self._streamed_after.get(listed.address)
        refused = (state.refused.addresses for state in self.states.values() if state.refused)
        if after is None or listed.again or any(listed.address in each for each in refused):
            return
        slots = [entry.slot for entry in listed.entries[-BUSY_TRANSACTIONS:] if entry.slot > after]
        self._newest_listed = sorted(self._newest_listed + slots)[-BUSY_TRANSACTIONS:]

    def hear(self, beat: Heartbeat) -> None:
        if beat.sender != self.ingestor:
            self.lose(self.ingestor, "ingestor_lost")
            self.ingestor = beat.sender
        self._ingestor_version = beat.addresses_version
        self.flushed = beat.flushed_for == self._epoch
        if self._start_cause is None:
            for state in beat.streams:
                if state.name in self.states:
                    self._update(state)

    def lose(self, name: str | None, reason: str) -> None:
        if name is None or name != self.ingestor:
            return
        self.ingestor = None
        for state in list(self.states.values()):
            if state.live_since_slot is not None:
                self._went_down(replace(state, live_since_slot=None, reason=reason))
            self.states[state.name] = StreamState(state.name, reason=reason)

    def _streamed(self) -> tuple[str, ...]:
        db = self._context.db
        if (version := addresses.version(db)) != self._version:
            self._version, self._addresses = version, addresses.streamed(db)
            slots = [state.last_slot for state in self.states.values() if state.last_slot]
            after = max(slots) + SUBSCRIBING_SLOTS if slots else 0
            self._streamed_after = {a: self._streamed_after.get(a, after) for a in self._addresses}
        return self._addresses

    def _idle(self) -> None:
        """With nothing to follow there is no stream, so none is down and no gap goes on."""
        self.sources, self.states, self._start_cause = (), {}, None
        if self._gap_may_be_open:
            self._gap_may_be_open = False
            self._context.post.append(StreamsUp(self._context.db.fact("finalized_slot") or 0))

    def _slot_ceiling(self) -> int | None:
        now = self._context.clock.now()
        ceilings = []
        for node in self._context.endpoints.best():
            # In whole steps, so that the orders do not change with every instant.
            age_s = int((now - node.probed_at) // TIP_FRESH_S) * TIP_FRESH_S
            ceilings.append((node.tip or 0) + AHEAD_SLOTS_MAX + age_s * SLOTS_PER_SECOND_MAX)
        return max(ceilings, default=None)

    def _update(self, new: StreamState) -> None:
        old = self.states[new.name]
        live, was_live = new.live_since_slot is not None, old.live_since_slot is not None
        another = new.connects != old.connects
        if new.failures > old.failures:
            name = "stream.stalled" if new.reason == "stalled" else "stream.failed"
            emit(name, stream=new.name, reason=new.reason, detail=new.detail)
        if was_live and (another or not live):
            self._went_down(replace(old, reason=new.reason, live_since_slot=None) if live else new)
        self.states[new.name] = new
        if new.live_since_slot is not None and (another or not was_live):
            self._came_up(new.name, new.live_since_slot)
        if new.refused and new.refused != old.refused:
            known = set(old.refused.addresses if old.refused else ())
            if more := [address for address in new.refused.addresses if address not in known]:
                emit(
                    "stream.refused",
                    stream=new.name,
                    addresses=len(more),
                    address=more[-1],
                    detail=new.refused.detail,
                )
        if new.overflowed > old.overflowed:
            emit("stream.overflowed", stream=new.name, dropped=new.overflowed - old.overflowed)
        if new.discarded > old.discarded:
            emit("stream.discarded", stream=new.name, frames=new.discarded - old.discarded)

    def _went_down(self, state: StreamState) -> None:
        self.states[state.name] = state
        self._context.counts["disconnects"] += 1
        emit("stream.disconnected", stream=state.name, reason=state.reason, slot=state.last_slot)
        if all(each.live_since_slot is None for each in self.states.values()):
            self._context.post.append(StreamsDown(state.reason or "closed", state.last_slot))

    def _came_up(self, name: str, slot: int) -> None:
        self._context.counts["reconnects"] += name in self._ever_live
        self._ever_live.add(name)
        if name not in self._listeners and len(self._listeners) < LISTENERS_MAX:
            # What it delivered to an earlier run of the journal is not on record.
            since_slot = max(slot, self.states[name].last_slot or 0)
            self._listeners[name] = Listener(1 << len(self._listeners), since_slot)
        emit("stream.connected", stream=name, slot=slot)
        self._context.post.append(StreamsUp(slot))
