"""The signatures stage's task and results."""

from reeflog.messages.base import BaseResult, BaseTask, Cost


class IndexSignatures(BaseResult, frozen=True):
    """Add so many more events to the index by signature, if there are so many."""

    changes_debts = False
    events: int


class Locate(BaseTask, frozen=True):
    """Ask a node for a transaction that the journal lacks."""

    kind = "show"
    signature: str

    def cost(self) -> Cost:
        return {"getTransaction": 1}


class Located(BaseResult, frozen=True):
    endpoint: str
    slot: int | None = None  # None if the node gave nothing, which proves nothing.
    keys: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()  # Of its token balances.
