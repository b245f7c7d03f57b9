"""A webhook target, as the journal process hands it to the pusher."""

from typing import Literal

import msgspec

from reeflog.base import urls
from reeflog.messages.filters import Filter

Kind = Literal["event", "reorg"]
KINDS: tuple[Kind, ...] = ("reorg", "event")  # Retractions go first.

EventChannel = Literal["events", "settled"]
Start = Literal["earliest", "latest"] | int


class Target(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    url: str
    secret: str
    timeout_ms: int
    dead_letter_after: int  # 0: never.
    batch: int | None  # None: each event is a request's whole body.
    channel: EventChannel
    start: Start
    with_accounts: bool
    filter: Filter
    idl: tuple[str, ...]  # Absolute paths.
    standard_keys: tuple[bytes, ...]  # Each signs the Standard Webhooks headers.

    def __repr__(self) -> str:
        return f"Target({self.id}, {urls.redact(self.url)})"
