"""The ledger and its truth. It has no clock and no socket: time passes only in `advance`.

Only submitted transactions are stored. Whether any other slot has a block, and that block's one
filler transaction, follow from the seed, so a long quiet stretch costs nothing.
"""

import random
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from types import EllipsisType
from typing import Any

from reeflog.base.errors import Refused
from reeflog.simnet import keys
from reeflog.simnet.accounts import RENT_LAMPORTS, Account, Accounts
from reeflog.simnet.schedule import Schedule
from reeflog.simnet.traffic import filler
from reeflog.simnet.tx import Tx

FINALIZE_MARGIN_SLOTS = 8
ANNOUNCED_SLOTS_MAX = 64  # Of a longer jump, subscribers hear only the end.
REPEAT_ERROR = "AlreadyProcessed"

Subscriber = Callable[[int, list[Tx]], None]

slot_of: Callable[[Tx], int] = attrgetter("slot")
_FILLER = filler()


@dataclass
class _Index:
    """One address's transactions, among the first `scanned` of the ledger."""

    txs: list[Tx] = field(default_factory=list)
    scanned: int = 0


class Chain:
    """`slot` is the confirmed tip. Hold `lock` to make several calls one step.

    With `finality_lag=0`, a block is finalized as it is confirmed, as under Alpenglow. With
    `empty_blocks`, a block holds only what was submitted.
    """

    def __init__(
        self,
        seed: int = 0,
        finality_lag: int = 32,
        first_slot: int = 1000,
        genesis_hash: str | None = None,
        skip_rate: float = 0.05,
        empty_blocks: bool = False,
    ) -> None:
        if not 0 <= skip_rate < 1:
            raise Refused(f"skip_rate is {skip_rate}; give a share from 0 to less than 1")
        self.lock = threading.RLock()
        self.seed = seed
        self.finality_lag = finality_lag
        self.genesis_hash = genesis_hash or keys.address(f"genesis {seed}")
        self.slot = first_slot
        self.finalized_slot = max(first_slot - finality_lag, 0)
        self.accounts = Accounts()
        self._empty_blocks = empty_blocks
        self._schedule = Schedule(seed, skip_rate)
        self._random = random.Random(f"chain {seed}")
        self._highest_slot = first_slot  # Above `slot` only after a roll-back.
        self._pending: dict[str, tuple[Tx, bool]] = {}
        self._ledger: list[Tx] = []
        self._by_signature: dict[str, Tx] = {}
        self._indexes: defaultdict[str, _Index] = defaultdict(_Index)
        self._repeats: dict[str, Tx] = {}  # Second records, from when they are pending.
        self._restarts: list[int] = []  # The slot that each roll-back kept.
        self._subscribers: list[Subscriber] = []

    def subscribe(self, callback: Subscriber) -> Callable[[], None]:
        """Call back, under the lock, with each new block's slot and what is notified of it.

        A phantom comes the same way. Returns the function that ends the subscription.
        """

        def unsubscribe() -> None:
            with self.lock:
                self._subscribers.remove(callback)

        with self.lock:
            self._subscribers.append(callback)
        return unsubscribe

    def submit(self, tx: Tx, *, notify: bool = True) -> Tx:
        """Put a transaction into the next block."""
        with self.lock:
            if tx.signature in self._pending or tx.signature in self._by_signature:
                raise Refused(
                    f"{tx.signature} was submitted before; give each Traffic its own seed"
                )
            self.accounts.run(tx)
            self._pending[tx.signature] = tx, notify and tx.logs is not None
        return tx

    def repeat_as_failed(self, tx: Tx) -> Tx:
        """Record a landed signature again in the next block, as failed. Returns that record.

        The truth keeps only the first.
        """
        with self.lock:
            if self._by_signature.get(tx.signature) is not tx or tx.signature in self._repeats:
                raise Refused(f"cannot repeat {tx.signature}; give one that has landed just once")
            script = tx.script.rejected(REPEAT_ERROR) if tx.script else None
            again = Tx(tx.signature, tx.content.rejected(REPEAT_ERROR), script=script)
            self.accounts.run(again)
            self._repeats[tx.signature] = again
            self._pending[tx.signature] = again, False
        return again

    def advance(self, slots: int = 1) -> None:
        """Move the tip. The first slot is never skipped if transactions are waiting for it."""
        with self.lock:
            target = self.slot + slots
            if slots > 0 and self._pending:
                self._move_to(self.slot + 1)
                self._announce(self.slot, self._land())
            for slot in range(max(self.slot, target - ANNOUNCED_SLOTS_MAX) + 1, target + 1):
                self._move_to(slot)
                if self.has_block(slot):
                    self._announce(slot, [])

    def finalize(self) -> None:
        """Advance until all that has happened so far lies some slots behind the finalized tip."""
        with self.lock:
            last = max(self._highest_slot, self.slot + bool(self._pending))
            self.advance(last + FINALIZE_MARGIN_SLOTS + self.finality_lag - self.slot)

    def phantom(
        self,
        tx: Tx,
        slot: int | None = None,
        err: Any = ...,
        logs: Sequence[str] | EllipsisType | None = ...,
    ) -> None:
        """Notify a transaction now, whatever the ledger says of it.

        The slot defaults to the one that it has or is waiting for, or else to the tip.
        """
        told = replace(
            tx.content,
            err=tx.err if err is ... else err,
            logs=list((tx.logs if logs is ... else logs) or ()),
        )
        with self.lock:
            if slot is None:
                slot = tx.slot or self.slot + (tx.signature in self._pending)
            self._announce(slot, [Tx(tx.signature, told, slot, tx.index)])

    def fork(self, reland: float = 0.5) -> list[Tx]:
        """Abandon the unfinalized blocks, whose slots become skipped, and return what they held.

        The share `reland` of it goes into the next block.
        """
        with self.lock:
            undone = self._undo_above(self.finalized_slot)
            self._schedule.abandon(range(self.finalized_slot + 1, self.slot + 1))
            self._run_again([tx for tx in undone if self._random.random() < reland])
            return undone

    def roll_back(self, to_slot: int) -> list[Tx]:
        """Restart the cluster at a slot, and return what is undone. Later slots are used again."""
        with self.lock:
            self.slot = min(self.slot, to_slot)
            self.finalized_slot = min(self.finalized_slot, to_slot)
            self._restarts.append(self.slot)
            self._schedule.forget_above(to_slot)
            undone = self._undo_above(to_slot)
            self._run_again([])
            return undone

    def truth(self, *addresses: str, since_slot: int = 0) -> list[Tx]:
        """The finalized transactions that mention any of the addresses, or all, in chain order."""
        with self.lock:
            found: set[Tx] = set()
            for txs in [self.mentioning(each) for each in addresses] or [self._ledger]:
                found.update(_between(txs, since_slot, self.finalized_slot))
            return sorted(found.difference(self._repeats.values()), key=attrgetter("place"))

    def blockhash(self, slot: int) -> str:
        """The hash of the block in a slot. Only a roll-back below the slot changes it."""
        return keys.address(f"block {self._label(slot)}") if slot else self.genesis_hash

    def block_height(self, slot: int) -> int:
        """How many blocks lie below a slot."""
        with self.lock:
            return self._schedule.height(slot)

    def set_account(
        self,
        address: str,
        owner: str = keys.PROGRAM,
        data: bytes = b"",
        executable: bool = False,
        lamports: int = RENT_LAMPORTS,
    ) -> None:
        """Make an account so at every commitment, with no transaction."""
        with self.lock:
            self.accounts.put(address, Account(owner, data, executable, lamports))

    def close_account(self, address: str) -> None:
        with self.lock:
            self.accounts.put(address, None)

    def account(self, address: str) -> Account | None:
        """An account at the confirmed tip."""
        with self.lock:
            return self.accounts.get(address, self.slot)

    # What a node reads. The caller holds the lock.

    def mentioning(self, address: str) -> list[Tx]:
        """An address's index, oldest first. It is kept only for addresses that are asked for."""
        index = self._indexes[address]
        index.txs += (tx for tx in self._ledger[index.scanned :] if address in tx.content.keys)
        index.scanned = len(self._ledger)
        return index.txs

    def find(self, signature: str) -> Tx | None:
        """The first record of a signature."""
        if tx := self._by_signature.get(signature):
            return tx
        slot = int.from_bytes((keys.decode(signature, keys.SIGNATURE_BYTES) or b"")[-8:])
        fillers = self._fillers(slot) if self.has_block(slot) else []
        return next((tx for tx in fillers if tx.signature == signature), None)

    def records(self, signature: str) -> list[Tx]:
        """Every record of a signature, oldest first."""
        found = self.find(signature), self._repeats.get(signature)
        return [tx for tx in found if tx and tx.slot is not None]

    def has_block(self, slot: int) -> bool:
        with self.lock:
            return 0 <= slot <= self.slot and self._schedule.has_block(slot)

    def block(self, slot: int) -> list[Tx]:
        """The transactions of a slot that has a block."""
        return self._fillers(slot) + _between(self._ledger, slot, slot)

    def parent(self, slot: int) -> int:
        return next((each for each in reversed(range(slot)) if self.has_block(each)), 0)

    def _label(self, slot: int) -> str:
        """Tells a block from that of another cluster, or from before a roll-back, in its slot."""
        era = max((era for era, kept in enumerate(self._restarts, 1) if kept < slot), default=0)
        return f"{self.seed} {self.genesis_hash} {era} {slot}"

    def _fillers(self, slot: int) -> list[Tx]:
        if self._empty_blocks or slot == 0:
            return []
        # The signature ends in its slot, which lets `find` know it without a record.
        prefix = keys.digest(f"filler {self._label(slot)}", keys.SIGNATURE_BYTES - 8)
        return [Tx(keys.base58(prefix + slot.to_bytes(8)), _FILLER, slot)]

    def _move_to(self, slot: int) -> None:
        self.slot = slot
        self.finalized_slot = max(self.finalized_slot, slot - self.finality_lag)
        self._highest_slot = max(self._highest_slot, slot)

    def _land(self) -> list[Tx]:
        """Make the tip's block of the pending transactions, and return those to notify."""
        pending, self._pending = self._pending.values(), {}
        self._schedule.force(self.slot)
        for index, (tx, _) in enumerate(pending, 0 if self._empty_blocks else 1):
            tx.slot, tx.index = self.slot, index
            self._ledger.append(tx)
            self._by_signature.setdefault(tx.signature, tx)
        return [tx for tx, notify in pending if notify]

    def _announce(self, slot: int, txs: list[Tx]) -> None:
        for callback in tuple(self._subscribers):
            callback(slot, txs)

    def _run_again(self, relanded: list[Tx]) -> None:
        """Fill the next block anew: first with these, then with what was waiting."""
        waiting = [(tx, tx.logs is not None) for tx in relanded] + list(self._pending.values())
        self._pending = {}
        for tx, notify in waiting:
            with suppress(Refused):  # One whose payer has lost its funds lands nowhere.
                self.accounts.run(tx)
                self._pending[tx.signature] = tx, notify

    def _undo_above(self, slot: int) -> list[Tx]:
        """Take back the later blocks, and what the pending transactions did to accounts."""
        kept = bisect_right(self._ledger, slot, key=slot_of)
        undone = self._ledger[kept:]
        del self._ledger[kept:]
        for tx in reversed(undone + [tx for tx, _ in self._pending.values()]):
            self.accounts.undo(tx)
        for index in self._indexes.values():
            del index.txs[bisect_right(index.txs, slot, key=slot_of) :]
            index.scanned = min(index.scanned, kept)
        firsts = [tx for tx in undone if self._by_signature[tx.signature] is tx]
        for tx in undone:
            tx.slot = None
            if self._repeats.pop(tx.signature, None):
                self._pending.pop(tx.signature, None)
        for tx in firsts:
            del self._by_signature[tx.signature]
        return firsts


def _between(txs: list[Tx], first_slot: int, last_slot: int) -> list[Tx]:
    return txs[
        bisect_left(txs, first_slot, key=slot_of) : bisect_right(txs, last_slot, key=slot_of)
    ]
