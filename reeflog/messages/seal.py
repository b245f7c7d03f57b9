"""The sealer's task and result."""

from reeflog.messages.base import BaseTask, Cost, ProofResult, Record

STATUSES_MAX = 256


class Claim(Record, frozen=True):
    """What the journal holds about an event, to be put to the chain."""

    seq: int
    signature: str
    slot: int
    err: str | None
    sealed: bool
    attempts: int = 0


class Seal(BaseTask, frozen=True):
    kind = "seal"
    claims: list[Claim]
    lookups: int  # How many null statuses may be put to getTransaction as well.
    first_kept: int = 0  # The endpoint's silence about slots below this means nothing.

    def cost(self) -> Cost:
        return {"getSignatureStatuses": 1} | (
            {"getTransaction": self.lookups} if self.lookups else {}
        )

    def describe(self) -> dict[str, object]:
        return {"count": len(self.claims)}


class Checked(ProofResult, frozen=True):
    """What one status call said of some events, each named by its seq."""

    finalized: list[int]  # At the slot and with the err that we hold.
    confirmed: list[int]
    doubted: list[int]
    denied: list[int]  # By getTransaction as well.
    undecided: list[int]
