"""From what a node sent to what the journal stores. The encoding is done here, in the workers."""

from collections.abc import Collection
from typing import Any

from reeflog.base.packing import pack
from reeflog.messages.ingest import TxRecord
from reeflog.messages.wallets import Watchlist
from reeflog.solana.envelope import build_envelope
from reeflog.solana.replies import TRUNCATION_MARK, err_text
from reeflog.solana.transaction import Transaction


def of_notification(
    signature: str, slot: int, err: Any, logs: list[str] | None, addresses: tuple[str, ...]
) -> TxRecord:
    if logs is None:
        return TxRecord(signature, slot, err_text(err), addresses, None, False)
    # Shorter lines may follow the mark, so it is not always the last.
    return TxRecord(signature, slot, err_text(err), addresses, pack(logs), TRUNCATION_MARK in logs)


def of_transaction(transaction: Transaction, watched: Watchlist | Collection[str] = ()) -> TxRecord:
    """A bare collection is of plain addresses, and should be a set unless it is small."""
    by_key, owners = _match(transaction, watched)
    logs = transaction.logs
    envelope = build_envelope(transaction)
    return TxRecord(
        transaction.signature,
        transaction.slot,
        err_text(transaction.err),
        tuple(sorted(by_key | owners)),
        None if logs is None else pack(logs),
        TRUNCATION_MARK in (logs or ()),
        whole=True,
        envelope=None if envelope is None else pack(envelope),
        tx_index=transaction.transaction_index,
        owners=tuple(sorted(owners)),
        block_time=transaction.block_time,
    )


def _match(
    transaction: Transaction, watched: Watchlist | Collection[str]
) -> tuple[set[str], set[str]]:
    """The addresses among its keys, and the other wallets that own one of its token balances."""
    if not isinstance(watched, Watchlist):
        return {key for key in transaction.keys if key in watched} if watched else set(), set()
    keys, meta = transaction.keys, transaction.meta
    by_key = watched.plain.intersection(keys) | watched.wallets.intersection(keys)
    if meta is None:
        return by_key, set()
    balances = (*(meta.pre_token_balances or ()), *(meta.post_token_balances or ()))
    return by_key, watched.wallets.intersection(each.owner for each in balances) - by_key
