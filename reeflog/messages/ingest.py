"""What the streams deliver, and the record of a transaction that every stage shares."""

import re
from typing import Literal

import msgspec

from reeflog.base.settings import Endpoint
from reeflog.messages.base import BaseResult, Record, Tagged

SLOTS_PER_SECOND_MAX = 10

_BORSH_TEXT = re.compile(r'\{"BorshIoError":".*"\}')
_UNREADABLE = '{"Unknown":'  # How a failure is kept whose variant we do not know.


def same_err(one: str | None, other: str | None) -> bool:
    if one is None or other is None or one == other:
        return one == other
    if one.startswith(_UNREADABLE) or other.startswith(_UNREADABLE):
        return True
    # Older nodes add a text to this one error, and newer ones do not.
    return _BORSH_TEXT.sub('"BorshIoError"', one) == _BORSH_TEXT.sub('"BorshIoError"', other)


class TxRecord(Record, frozen=True):
    """A transaction as one source gave it."""

    signature: str
    slot: int
    err: str | None
    addresses: tuple[str, ...]  # The watched ones that it is known to mention.
    logs: bytes | None
    logs_truncated: bool
    whole: bool = False  # Fetched or streamed in full, so that nothing more can be had.
    envelope: bytes | None = None
    tx_index: int | None = None
    owners: tuple[str, ...] = ()  # The wallets in `addresses` that are not among its keys.
    block_time: int | None = None

    def matches(self, slot: int, err: str | None) -> bool:
        no_metadata = self.whole and self.envelope is None
        return self.slot == slot and (no_metadata or same_err(self.err, err))


class Notified(BaseResult, frozen=True):
    """What a socket said: a hint, which may be repeated, wrong or invented."""

    changes_debts = False
    stream: str
    source: Literal["ws", "grpc"]
    records: list[TxRecord]


class StreamsDown(BaseResult, frozen=True):
    """No socket is delivering, from this slot on."""

    cause: str
    first_slot: int | None  # None: from the end of the proof.


class StreamsUp(BaseResult, frozen=True):
    slot: int


class Stream(msgspec.Struct, frozen=True):
    name: str
    transport: Literal["ws", "grpc"]
    endpoint: Endpoint


class Refusal(msgspec.Struct, frozen=True):
    """Addresses that a provider will not stream, and its words for the last of them."""

    addresses: tuple[str, ...]
    detail: str


class StreamState(msgspec.Struct, frozen=True):
    """Whole state, not a change, so that a lost heartbeat or a restarted journal loses nothing."""

    name: str
    live_since_slot: int | None = None  # None while it is not delivering.
    last_slot: int | None = None  # The last that it is believed to have delivered.
    connects: int = 0
    failures: int = 0
    reason: str | None = None  # Of the last failure.
    detail: str | None = None
    discarded: int = 0  # Frames that could not be an event.
    overflowed: int = 0  # Events dropped because the journal did not keep up.
    refused: Refusal | None = None


class Subscriptions(Tagged, frozen=True):
    """What the ingestor should be listening to."""

    epoch: str  # Changes when the journal restarts.
    sources: tuple[Stream, ...]
    cleared: tuple[str, ...]  # The sources that may be opened: their cluster is known to be ours.
    tip_slot: int | None  # If lately probed.
    addresses: tuple[str, ...] | None  # None if the ingestor has said that it holds this version.
    stall_s: float
    timeout_s: float
    # The audit has listed several transactions in or after this slot: a healthy socket heard one.
    busy_slot: int
    draining: bool
    addresses_version: str = ""
    slot_ceiling: int | None = None  # The chain cannot have passed this yet.
    foreign: tuple[str, ...] = ()  # The sources whose RPC node is now of another cluster.
