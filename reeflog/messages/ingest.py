"""What the streams deliver, and the record of a transaction that every stage shares."""

import re
from typing import Literal

from reeflog.messages.base import Record, Tagged

_BORSH_TEXT = re.compile(r'\{"BorshIoError":".*"\}')


def same_err(one: str | None, other: str | None) -> bool:
    if one is None or other is None or one == other:
        return one == other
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

    def matches(self, slot: int, err: str | None) -> bool:
        no_metadata = self.whole and self.envelope is None
        return self.slot == slot and (no_metadata or same_err(self.err, err))


class Notified(Tagged, frozen=True):
    """What a socket said: a hint, which may be repeated, wrong or invented."""

    stream: str
    source: Literal["ws", "grpc"]
    records: list[TxRecord]


class StreamsDown(Tagged, frozen=True):
    """No socket is delivering, from this slot on."""

    cause: str
    first_slot: int | None  # None: from the end of the proof.


class StreamsUp(Tagged, frozen=True):
    slot: int
