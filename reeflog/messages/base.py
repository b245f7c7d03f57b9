"""What all messages are made of."""

from typing import ClassVar

import msgspec

Cost = dict[str, int]  # Calls by RPC method.


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A part of a message that comes in thousands."""


class Tagged(msgspec.Struct, frozen=True, tag=True):
    """A message, or a part of one that is told apart by its class."""


class BaseResult(Tagged, frozen=True):
    # Results that come in thousands say so, which spares the planners their queries or their turn.
    changes_debts: ClassVar[bool] = True
    makes_work: ClassVar[bool] = True


class ProofResult(BaseResult, frozen=True):
    """It can let the watermark advance or a gap close. After others, the writer need not look."""


class BaseTask(Tagged, frozen=True):
    kind: ClassVar[str]  # `task=` in the event log.
    is_evidence: ClassVar[bool] = False  # It counts only if the node then shows its checkpoint.

    def cost(self) -> Cost:
        """The calls that it expects to make. The budget is put right when it ends."""
        raise NotImplementedError

    def extra_seconds(self) -> float:
        """How long it may take beyond its calls to a node."""
        return 0

    def describe(self) -> dict[str, object]:
        """Fields for the event log."""
        return {}


class RetryNow(BaseResult, frozen=True):
    """Make all work that was put off due at once."""
