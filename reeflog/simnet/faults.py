"""What a simulated node does wrong. Any field may be changed while it runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field


@dataclass(slots=True)
class Faults:
    """The defaults are a sound node. A rate is a share from 0 to 1."""

    # The socket
    drop_rate: float = 0
    repeat: int = 1  # How many times each notification is sent.
    null_signature_rate: float = 0  # Notifications followed by a copy signed with 64 ones.
    stall: bool = False  # Pings and requests are answered; nothing is notified.
    stall_logs: bool = False  # Slots are notified; logs are not.
    refuse_subscription: str | None = None  # The refusal's message.
    close_at_once: bool = False  # Accept a logs subscription, then close.
    refused_addresses: Collection[str] = ()  # No stream takes these, be it the socket or gRPC.

    # What the node knows
    max_version: int | None = None  # Newer transactions get -32015, whatever the caller supports.
    null_for_slots: int = 0  # getTransaction is null until the transaction is this old.
    archive_down: bool = False  # getTransaction and getSignatureStatuses find nothing.
    lag_slots: int = 0
    lag_rate: float = 1  # The calls answered by a node that is `lag_slots` behind.
    old_dialect: bool = False  # Agave 3: an unknown anchor is no error; no transactionIndex.
    first_available_slot: int = 0  # All below is pruned.
    hidden_blocks: dict[int, int | None] = field(default_factory=dict)  # getBlock's code, or null.
    holes: Sequence[
        range | tuple[int, int]
    ] = ()  # Slots left out of listings; a pair is inclusive.
    holes_times: int | None = None  # Counts down with each page that lost a row. None is for ever.
    unlisted: set[str] = field(default_factory=set)  # Signatures in no listing and no notification.
    lost_slots: Sequence[range] = ()  # A snapshot jump: no blocks, rows, statuses or transactions.
    index_lag_slots: int = 0  # How far the index writer is behind the finalized tip.
    local_from_slot: int = 0  # All below comes from an archive, which lists no reserved key.
    ignores_min_context_slot: bool = False
    old_faithful: bool = False  # That archive's dialect. It ignores minContextSlot too.

    # How it answers
    calls_per_10s: int | None = None  # For each method, in a sliding window.
    retry_after: float | None = None  # The seconds that a refusal's Retry-After names.
    limit_inside_200: bool = False
    limit_as_skipped: bool = False  # Inside 200 too, and under the code of a skipped slot.
    accounts_max: int | None = None  # A getMultipleAccounts of more keys gets HTTP 413.
    gzip: bool = False  # Compress replies for a client that offers it.
    latency_s: float = 0
    error_rate: float = 0  # Requests that fail with -32005, -32603 or HTTP 500.
    no_batches: bool = False

    @classmethod
    def chaos(cls) -> "Faults":
        """A little of each fault that passes by itself."""
        return cls(
            drop_rate=0.1,
            repeat=2,
            null_signature_rate=0.02,
            null_for_slots=2,
            lag_slots=10,
            lag_rate=0.05,
            latency_s=0.005,
            error_rate=0.03,
        )

    def is_lost(self, slot: int) -> bool:
        return any(slot in lost for lost in self.lost_slots)

    def in_hole(self, slot: int) -> bool:
        return self.holes_times != 0 and any(
            slot in hole if isinstance(hole, range) else hole[0] <= slot <= hole[1]
            for hole in self.holes
        )
