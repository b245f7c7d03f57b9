"""The reorg-checker's tasks and verdicts."""

from typing import Literal

from reeflog.messages.base import BaseResult, BaseTask, Cost, ProofResult
from reeflog.messages.ingest import TxRecord
from reeflog.messages.seal import Claim, Seal
from reeflog.messages.wallets import Watchlist


class Review(Seal, frozen=True):
    """Ask again about sealed events, which catches a rolled-back ledger."""

    kind = "reorg"


class Examine(BaseTask, frozen=True):
    """Look a suspect up."""

    kind = "reorg"
    claim: Claim
    watched: Watchlist  # With those of the event, should one have been removed since.

    def cost(self) -> Cost:
        return {"getTransaction": 1, "getSignatureStatuses": 1}

    def describe(self) -> dict[str, object]:
        return {"seq": self.claim.seq, "slot": self.claim.slot}


class ReadBlock(BaseTask, frozen=True):
    """Learn what one slot holds, for all of its suspects that the look-ups denied."""

    kind = "reorg"
    claims: list[Claim]

    def cost(self) -> Cost:
        return {"getBlock": 3, "getBlocks": 1}

    def describe(self) -> dict[str, object]:
        return {"count": len(self.claims), "slot": self.claims[0].slot}


class Denied(BaseResult, frozen=True):
    """Neither look-up knows the event. That is no evidence: only its slot's block can tell."""

    seq: int


class Stands(ProofResult, frozen=True):
    """The finalized chain holds the event as we do."""

    seq: int
    addresses: tuple[str, ...] | None = None  # The watched ones that it mentions, if seen.
    owners: tuple[str, ...] = ()  # The wallets among them that are not among its keys.


class Falls(ProofResult, frozen=True):
    """The finalized chain shows the contrary of the event."""

    seq: int
    reason: Literal["dropped", "moved", "mismatch"]
    detail: str
    endpoint: str
    truth: TxRecord | None = None


class Undecided(BaseResult, frozen=True):
    seq: int
    detail: str
    pruned: bool = False


Verdict = Stands | Falls | Undecided


class Judged(ProofResult, frozen=True):
    verdicts: list[Verdict]
