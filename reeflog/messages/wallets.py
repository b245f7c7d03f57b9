"""The wallets stage's tasks and results, and the set that a transaction is matched against."""

import msgspec

from reeflog.messages.base import BaseResult, BaseTask, Cost, ProofResult, Record
from reeflog.messages.hydrate import Hydrate


class Watchlist(msgspec.Struct):
    """A plain address matches by key. A wallet also matches as the owner of a token balance."""

    plain: set[str] = set()
    wallets: set[str] = set()
    version: int = -1  # Of the journal's set; -1 if this is not a copy of it.


class TokenAccount(Record, frozen=True):
    address: str
    mint: str


class LookUp(BaseTask, frozen=True):
    """Ask which token accounts an address owns, on both token programs."""

    kind = "wallet"
    is_evidence = True
    owner: str
    tip: int  # A node that has not finalized this slot may not answer.
    is_for_proof: bool = True  # Otherwise it can only lead to a warning.

    def cost(self) -> Cost:
        return {"getTokenAccountsByOwner": 2, "getBlock": 1}

    def describe(self) -> dict[str, object]:
        return {"address": self.owner}


class Inspect(Hydrate, frozen=True):
    """Fetch a wallet's own transactions, which show the accounts that it has closed."""

    kind = "wallet"


class LookedUp(BaseResult, frozen=True):
    """The token accounts that an address owned, as read at a finalized slot."""

    owner: str
    slot: int  # The later one, if the two programs were read at different slots.
    accounts: list[TokenAccount]


class AccountsKnown(ProofResult, frozen=True):
    """The journal has every token account that a wallet has owned, from its origin to this slot."""

    wallet: str
    through_slot: int
