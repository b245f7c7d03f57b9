"""`reconcile`: each watched balance, from the journal's events and from a node."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from reeflog.base.errors import Refused
from reeflog.journal import addresses
from reeflog.journal.database import storage_errors
from reeflog.journal.locks import daemon_lock
from reeflog.journal.proof import balances, breaks
from reeflog.messages.balances import (
    AcceptBreaks,
    AccountListed,
    AccountsRead,
    FollowBalances,
    Holding,
    ListAccount,
    NoteBalance,
    ReadAccounts,
    ReadBreaks,
)
from reeflog.pipeline.asking import ask
from reeflog.pipeline.balances.verdicts import Reading, Reconciled, reconciled
from reeflog.pipeline.balances.work import JOBS
from reeflog.pipeline.once import Once
from reeflog.runtime.client import JournalClient, commit_to
from reeflog.solana.failures import Reason, RpcError

LOOK_S = 0.1

Remedy = Callable[[Holding], ReadBreaks | AcceptBreaks]


class Reconciler:
    """Rows come as they are decided. Only those that must wait for the daemon are kept."""

    def __init__(self, once: Once, wait_s: float) -> None:
        self._once, self._db, self._wait_s = once, once.db, wait_s
        self._keys_max = once.context.settings.accounts_batch
        if self._db.fact("finalized_slot") is None:
            raise Refused(f"reconcile: {self._db.path} was never started; run `reeflog start`")

    def run(self, address: str | None, remedy: Remedy | None = None) -> Iterator[Reconciled]:
        """Raises RpcError when every endpoint is given up."""
        if address and not self._db.watches(address):
            raise Refused(
                f"reconcile: {self._db.path} does not watch {address}; give a wallet rather than "
                "its token account, or see `reeflog address list`"
            )
        treated = []
        for row in self._compare(self._holdings(address)):
            if remedy and row.status in ("differs", "broken"):
                holding = Holding(row.address, row.account, row.mint or "")
                reading = NoteBalance(holding, row.node_slot, row.node)
                noted = [reading] if row.status == "differs" else []
                commit_to(self._db.path, *noted, remedy(holding))
                treated.append(holding)
            else:
                yield row
        self._wait(lambda: not any(map(self._is_being_read, treated)))
        yield from self._compare(treated)

    def _holdings(self, address: str | None) -> Iterator[Holding]:
        for each in chain.from_iterable(addresses.in_chunks(self._db, address)):
            yield from balances.holdings_of(self._db, each)

    def _compare(self, holdings: Iterable[Holding]) -> Iterator[Reconciled]:
        """The node is nearly always past the watermark, so what differs waits for that to rise."""
        ahead: list[Reading] = []
        for readings in self._read(iter(holdings)):
            watermark = self._follow()
            for reading in readings:
                if (row := self._row(reading, watermark)).status == "ahead":
                    ahead.append(reading)
                else:
                    yield row
        if not ahead:
            return
        slot = max(each.slot for each in ahead)
        self._wait(lambda: self._db.fact("complete_through_slot") >= slot)
        watermark = self._follow()
        for reading in ahead:
            yield self._row(reading, watermark, self._is_quiet(reading, watermark))

    def _read(self, holdings: Iterator[Holding]) -> Iterator[list[Reading]]:
        while batch := list(islice(holdings, self._keys_max)):
            yield self._readings(batch)

    def _readings(self, batch: list[Holding]) -> list[Reading]:
        task = ReadAccounts(sorted({each.account for each in batch}), self._once.connect())
        try:
            found = ask(self._once, task, JOBS, AccountsRead)
        except RpcError as error:
            if error.reason != Reason.TOO_MANY_KEYS or len(batch) == 1:
                raise
            self._keys_max = len(batch) // 2
            return [each for part in self._read(iter(batch)) for each in part]
        return [Reading(each, found.slot, found.states[each.account]) for each in batch]

    def _row(self, reading: Reading, watermark: int, is_quiet: bool = False) -> Reconciled:
        with storage_errors(self._db.path), self._db:
            return reconciled(self._db, reading, watermark, is_quiet)

    def _is_quiet(self, reading: Reading, watermark: int) -> bool:
        if reading.slot <= watermark or self._once.endpoints.lacking(watermark + 1):
            return False
        task = ListAccount(reading.holding.account, watermark + 1, reading.slot, None)
        listed = ask(self._once, task, JOBS, AccountListed)
        return listed.is_whole and not listed.slots

    def _is_being_read(self, holding: Holding) -> bool:
        states = {each.state for each in breaks.of_holding(self._db, holding)}
        return not states.isdisjoint((*breaks.WAITING, "listing"))

    def _follow(self) -> int:
        """Bring the chain up to the present watermark, and return that."""
        db = self._db
        with storage_errors(db.path), db:
            watermark, position = int(db.fact("complete_through_slot")), db.counter("position")
        if balances.is_behind(db, position):
            with JournalClient(db.path) as client:
                while balances.is_behind(db, position):
                    client.commit(FollowBalances())
        return watermark

    def _wait(self, is_done: Callable[[], object]) -> None:
        daemon, deadline = daemon_lock(self._db.path), time.monotonic() + self._wait_s
        while not is_done() and daemon.is_held() and time.monotonic() < deadline:
            time.sleep(LOOK_S)
