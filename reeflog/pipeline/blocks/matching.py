"""Picking the watched transactions out of a block. The rest are read only as far as their keys."""

import threading
from contextlib import closing

import msgspec
from msgspec.structs import replace

from reeflog.journal import addresses
from reeflog.journal.database import open_to_read
from reeflog.messages.ingest import TxRecord
from reeflog.messages.wallets import Watchlist
from reeflog.pipeline import records
from reeflog.solana.replies import BlockHeader
from reeflog.solana.rpc import TRANSACTION_VERSION_MAX
from reeflog.solana.transaction import Transaction

_VERSIONS = frozenset(("legacy", None, *range(TRANSACTION_VERSION_MAX + 1)))


class RawBlock(BlockHeader, frozen=True):
    transactions: list[msgspec.Raw]  # Required: a reply without it is not an empty block.


class TooNew(Exception):
    """A transaction is of a version whose keys may be somewhere that we do not look."""


class _Part(msgspec.Struct, rename="camel", gc=False):
    pass


class _Lookup(_Part):
    pass


class _Message(_Part):
    account_keys: tuple[str, ...]
    address_table_lookups: tuple[_Lookup, ...] | None = None


class _Signed(_Part):
    message: _Message


class _Balance(_Part):
    owner: str | None = None


class _Loaded(_Part):
    writable: tuple[str, ...]
    readonly: tuple[str, ...]


class _Meta(_Part):
    pre_token_balances: tuple[_Balance, ...] | None = None
    post_token_balances: tuple[_Balance, ...] | None = None
    loaded_addresses: _Loaded | None = None


class _Outline(_Part):
    transaction: _Signed
    meta: _Meta | None = None
    version: int | str | None = None


_decode_outline = msgspec.json.Decoder(_Outline).decode
_decode_whole = msgspec.json.Decoder(Transaction).decode


class Matcher:
    """A worker's copy of the journal's set of addresses, shared by its threads."""

    def __init__(self, db_path: str) -> None:
        self._db_path = db_path
        self._run: str | None = None
        self._watched = Watchlist()
        self._lock = threading.Lock()

    def catch_up(self, run: str, version: int) -> int:
        """Returns the version that it now holds."""
        with self._lock:
            if run != self._run:
                self._run, self._watched = run, Watchlist()
            if self._watched.version < version:
                with closing(open_to_read(self._db_path)) as db:
                    addresses.update(db, self._watched)
            return self._watched.version

    def match(self, slot: int, block: RawBlock) -> list[TxRecord]:
        """Raises TooNew or ValueError unless it can tell of each transaction whom it concerns."""
        with self._lock:
            watched = self._watched
            return [
                records.of_transaction(
                    replace(
                        _decode_whole(raw),
                        slot=slot,
                        block_time=block.block_time,
                        transaction_index=index,
                    ),
                    watched,
                )
                for index, raw in enumerate(block.transactions)
                if _concerns(_decode_outline(raw), watched)
            ]


def _concerns(outline: _Outline, watched: Watchlist) -> bool:
    if outline.version not in _VERSIONS:
        raise TooNew(f"a transaction has version {outline.version!r}")
    message, meta, wallets = outline.transaction.message, outline.meta, watched.wallets
    keys = message.account_keys
    if meta and (loaded := meta.loaded_addresses):
        keys += loaded.writable + loaded.readonly
    elif message.address_table_lookups:
        raise ValueError("a transaction comes without the keys that it loaded")
    if not (watched.plain.isdisjoint(keys) and wallets.isdisjoint(keys)):
        return True
    if not wallets:
        return False
    if meta is None:
        raise ValueError("a transaction comes without its balances")
    for balances in (meta.pre_token_balances, meta.post_token_balances):
        for balance in balances or ():
            if balance.owner in wallets:
                return True
    return False
