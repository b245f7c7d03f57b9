"""From what a node sent to what the journal stores. The encoding is done here, in the workers."""

from collections.abc import Collection
from typing import Any

from reeflog.base.packing import pack
from reeflog.messages.ingest import TxRecord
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


def of_transaction(transaction: Transaction, watched: Collection[str] = ()) -> TxRecord:
    logs = transaction.logs
    envelope = build_envelope(transaction)
    return TxRecord(
        transaction.signature,
        transaction.slot,
        err_text(transaction.err),
        tuple(sorted(set(transaction.keys).intersection(watched))) if watched else (),
        None if logs is None else pack(logs),
        TRUNCATION_MARK in (logs or ()),
        whole=True,
        envelope=None if envelope is None else pack(envelope),
        tx_index=transaction.transaction_index,
    )
