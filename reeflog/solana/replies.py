"""The shapes of the RPC replies that we read. A whole transaction is in transaction.py."""

from typing import Any, Generic, TypeVar

import msgspec

from reeflog.solana.transaction import BlockTime, Slot, Transaction, check_err

TRUNCATION_MARK = "Log truncated"  # The runtime's line where it began to drop logs.

T = TypeVar("T")


class _Reply(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Error(_Reply, frozen=True):
    code: int = 0
    message: str = ""


class Context(_Reply, frozen=True):
    slot: Slot


class InContext(_Reply, Generic[T], frozen=True):
    context: Context
    value: T


class SignatureInfo(_Reply, frozen=True):
    signature: str
    slot: Slot
    err: Any
    transaction_index: Slot | None = None
    block_time: BlockTime | None = None

    def __post_init__(self) -> None:
        check_err(self.err)


class Status(_Reply, frozen=True):
    slot: Slot
    err: Any
    confirmation_status: str | None = None

    def __post_init__(self) -> None:
        check_err(self.err)

    @property
    def finalized(self) -> bool:
        return self.confirmation_status == "finalized"


class Checkpoint(msgspec.Struct, frozen=True, array_like=True):
    """A finalized block. A node that shows it is on the same chain, up to that slot."""

    slot: int
    blockhash: str
    height: int | None


class BlockHeader(_Reply, frozen=True, kw_only=True):
    blockhash: str
    previous_blockhash: str
    parent_slot: Slot
    block_height: Slot | None = None
    block_time: BlockTime | None = None


class BlockSignatures(BlockHeader, frozen=True):
    # Required: a reply without the list must never read as a block that lacks a transaction.
    signatures: list[str]


class Block(_Reply, frozen=True):
    transactions: list[Transaction]
    block_time: BlockTime | None = None


class Account(_Reply, frozen=True):
    owner: str
    executable: bool
    data: tuple[bytes, str]
    space: int | None = None


def err_text(err: Any) -> str | None:
    """A transaction's error as the journal keeps it: compact JSON, or None for success."""
    return None if err is None else msgspec.json.encode(err).decode()
