"""The balances stage's tasks and results."""

from typing import NamedTuple

from reeflog.messages.base import BaseResult, BaseTask, Cost


class Holding(NamedTuple):
    """What one watched address holds in one account, of one asset."""

    address: str
    account: str
    mint: str  # Empty for SOL.


class AccountState(NamedTuple):
    lamports: int = 0
    is_program: bool = False
    # Of a token account.
    mint: str | None = None
    owner: str | None = None
    amount: int = 0


class FollowBalances(BaseResult, frozen=True):
    """Take one small step along the settled channel, and judge the breaks if it is the last."""


class ListAccount(BaseTask, frozen=True):
    """Ask one account's own listing what it has in some slots. The answer proves nothing."""

    kind = "balances"
    account: str
    first_slot: int
    last_slot: int
    before: str | None  # A transaction at their top, if one is known.

    def cost(self) -> Cost:
        return {"getSignaturesForAddress": 1}

    def describe(self) -> dict[str, object]:
        return {"address": self.account, "slots": f"{self.first_slot}-{self.last_slot}"}


class AccountListed(BaseResult, frozen=True):
    slots: dict[str, int]  # By signature.
    is_whole: bool


class ReadAccounts(BaseTask, frozen=True):
    """Ask what some accounts hold at the node's finalized slot."""

    kind = "balances"
    is_evidence = True
    accounts: list[str]
    tip: int  # A node that has not finalized this slot may not answer.

    def cost(self) -> Cost:
        return {"getMultipleAccounts": 1, "getBlock": 1}


class AccountsRead(BaseResult, frozen=True):
    slot: int
    states: dict[str, AccountState]


class Narrowed(BaseResult, frozen=True):
    """In a long break, the slots where the account's listing has what the journal lacks."""

    holding: Holding
    first_slot: int
    last_slot: int
    slots: list[int]


class NoteBalance(BaseResult, frozen=True):
    """Put a node's reading into the chain, so that a difference from it becomes a break."""

    holding: Holding
    slot: int
    amount: str


class ReadBreaks(BaseResult, frozen=True):
    """Read every block of a holding's open breaks that are no longer than this."""

    holding: Holding
    slots_max: int


class AcceptBreaks(BaseResult, frozen=True):
    """An operator answers for a holding's open breaks."""

    holding: Holding
