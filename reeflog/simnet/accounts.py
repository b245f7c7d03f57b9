"""The accounts of a chain, each with every state that it has had."""

from collections import defaultdict
from typing import NamedTuple, Protocol, Self

from reeflog.simnet import keys
from reeflog.simnet.tokens import Holding
from reeflog.simnet.tx import Content, Tx

RENT_LAMPORTS = 2_039_280


class Account(NamedTuple):
    owner: str
    data: bytes
    executable: bool = False
    lamports: int = RENT_LAMPORTS
    holding: Holding | None = None  # What `data` says, if this is a token account.

    @classmethod
    def of(cls, holding: Holding, lamports: int) -> Self:
        return cls(holding.mint.program, holding.pack(), False, lamports, holding)


Writes = dict[str, Account | None]  # None closes an account.


class Script(Protocol):
    """A transaction whose outcome depends on the accounts that it meets."""

    def run(self, accounts: "Accounts") -> tuple[Content, Writes]: ...

    def rejected(self, err: str) -> "Script": ...


class _State(NamedTuple):
    account: Account | None
    written_by: Tx | None = None  # With None, it has always been so.


class Accounts:
    def __init__(self) -> None:
        self.invents = True  # An address that nobody has written has a made-up account.
        self._states: dict[str, list[_State]] = {}
        self._ever_owned: defaultdict[str, set[str]] = defaultdict(set)

    def get(self, address: str, slot: int | None = None) -> Account | None:
        """An account as of a slot, or else after every transaction submitted so far."""
        if self.invents and address not in self._states:
            return Account(keys.PROGRAM, keys.digest(address, 128))
        for account, tx in reversed(self._states.get(address, ())):
            if slot is None or tx is None or (tx.slot is not None and tx.slot <= slot):
                return account
        return None

    def owned_by(self, owner: str, slot: int | None = None) -> dict[str, Account]:
        """A wallet's token accounts."""
        found = ((each, self.get(each, slot)) for each in sorted(self._ever_owned.get(owner, ())))
        return {
            address: account
            for address, account in found
            if account and account.holding and account.holding.owner == owner
        }

    def put(self, address: str, account: Account | None) -> None:
        """Replace an account, and its past too."""
        self._states.pop(address, None)
        self._add(address, _State(account))

    def run(self, tx: Tx) -> None:
        """Give a scripted transaction its outcome, after all that ran before it."""
        if tx.script:
            tx.content, writes = tx.script.run(self)
            for address, account in writes.items():
                self._add(address, _State(account, tx))

    def undo(self, tx: Tx) -> None:
        """Take back the last transaction that ran."""
        for address in tx.keys if tx.script else ():
            states = self._states.get(address)
            if states and states[-1].written_by is tx:
                states.pop()

    def _add(self, address: str, state: _State) -> None:
        self._states.setdefault(address, []).append(state)
        if state.account and state.account.holding:
            self._ever_owned[state.account.holding.owner].add(address)
