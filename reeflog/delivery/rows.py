"""Rows as the Python client hands them out: the keys of `reeflog tail`, as attributes.

Unknown keys are ignored and states are plain strings, so a later journal's rows still decode.
"""

from typing import Any

import msgspec


class _Row(msgspec.Struct, frozen=True):
    pass


class Account(_Row, frozen=True):
    index: int
    address: str
    signer: bool
    writable: bool
    source: str


class Instruction(_Row, frozen=True):
    program_id: str | None
    accounts: list[str | None] | None
    data: str | None  # base58
    outer: int
    inner: bool
    inner_index: int | None = None
    stack_height: int | None = None


class LamportChange(_Row, frozen=True):
    index: int
    address: str | None
    before: int
    after: int
    delta: int
    owner_program: str | None = None


class TokenChange(_Row, frozen=True):
    index: int
    address: str | None
    mint: str
    owner: str | None
    before: str | None  # Decimal text, as are the next two.
    after: str | None
    delta: str | None
    token_program: str | None


class TokenState(_Row, frozen=True):
    index: int
    address: str | None
    mint: str
    authority: str | None
    token_program: str | None
    source: str


class Envelope(_Row, frozen=True):
    version: int | str | None
    slot: int
    block_time: int | None
    fee: int
    err: Any
    program_id: str | None
    accounts: list[Account] | None
    accounts_total: int
    accounts_static: int
    accounts_loaded: int
    accounts_flags_source: str
    instructions: list[Instruction]
    inner_known: bool
    lamport_changes: list[LamportChange] | None
    token_changes: list[TokenChange] | None
    token_state: list[TokenState] | None
    account_owners: dict[str, Any] | None = None
    account_data: dict[str, Any] | None = None


class Event(_Row, frozen=True):
    seq: int
    signature: str
    slot: int
    err: str | None  # JSON text.
    source: str
    seal: str
    first_seen: int
    addresses: list[str]
    replaces: int | None
    # Left out with `logs=False`.
    logs: list[str] | None = None
    logs_truncated: bool = False
    payload_state: str | None = None
    accounts: Envelope | None = None
    account_state: str | None = None
    # On the settled channel only.
    position: int | None = None
    late: bool = False
    # With `idl=` or `decoder=` only.
    decoded: Any = None


class Retraction(_Row, frozen=True):
    reorg_id: int
    seq: int  # Of the event that is taken back.
    signature: str
    slot: int
    reason: str
    replaced_by: int | None
    detected_at: int
    status_source: str
    tx_source: str
    detail: str


decode_event = msgspec.json.Decoder(Event).decode
decode_retraction = msgspec.json.Decoder(Retraction).decode
