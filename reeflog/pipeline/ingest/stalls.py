"""Telling a stalled socket from a quiet program. Time is counted in heartbeats."""

from reeflog.runtime.sockets import HEARTBEAT_S

# Logs are gathered as a transaction executes, so the first slots after subscribing are partial.
WARM_UP_SLOTS = 2


class StallDetector:
    """What one connection has delivered."""

    def __init__(self) -> None:
        self.live_since_slot: int | None = None
        self.slot: int | None = None  # The last that it named.
        self.event_slot = 0
        self.expects_slots = True
        self.live_for_s = 0.0
        self._silent_s = 0.0
        self._without_events_s = 0.0

    def hear(self, slot: int, is_event: bool) -> None:
        if self.live_since_slot is None:
            self.live_since_slot = slot + WARM_UP_SLOTS
        self.slot, self._silent_s = slot, 0
        if is_event:
            self.event_slot, self._without_events_s = slot, 0

    def beat(self, stall_s: float, busy_slot: int) -> str | None:
        """Why the connection is stalled, if it is. The audit lists many events from `busy_slot`."""
        silent_s, without_events_s = self._silent_s, self._without_events_s
        self._silent_s += HEARTBEAT_S
        self._without_events_s += HEARTBEAT_S
        if self.live_since_slot is not None:
            self.live_for_s += HEARTBEAT_S
        if self.expects_slots and silent_s >= stall_s:
            return f"nothing for {stall_s:g} s"
        if self.live_since_slot is None or without_events_s < stall_s:
            return None
        delivered = max(self.event_slot, self.live_since_slot)
        if busy_slot > delivered:
            self.slot = delivered
            return f"no transaction since slot {delivered}, though the audit lists many"
        return None
