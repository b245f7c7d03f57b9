"""The history stage's tasks and results."""

from reeflog.messages.base import BaseResult, BaseTask, Cost, Record


class TimedBlock(Record, frozen=True):
    slot: int
    block_time: int


class FindDate(BaseTask, frozen=True):
    """The next step of a search for where the chain passes a time. It returns what remains."""

    kind = "date"
    is_evidence = True
    time: int
    tip: int
    first_kept: int = 0
    unread: list[tuple[int, int]] | None = None  # Where it may yet be. None before the first step.
    earlier: TimedBlock | None = None  # The highest seen that is before the time.
    later: TimedBlock | None = None  # The lowest seen that is not.
    steps: int = 0

    def cost(self) -> Cost:
        if self.unread is None:
            return {"getFirstAvailableBlock": 1}
        return {"getBlocks": 1, "getBlock": 1} if self.unread else {"getBlock": 3}

    def describe(self) -> dict[str, object]:
        return {"time": self.time}


class Dated(BaseResult, frozen=True):
    """The blocks on either side of a time. Any between them have no time, or could not be had."""

    time: int
    first_slot: int  # No block below it is of this time or later, unless there is a `lack`.
    earlier: TimedBlock | None
    later: TimedBlock | None
    lack: str | None = None  # The endpoint keeps nothing so old, and starts at `first_slot`.


class ReadTime(BaseTask, frozen=True):
    """Read the time of the first block at or after a slot."""

    kind = "date"
    is_evidence = True
    slot: int
    tip: int

    def cost(self) -> Cost:
        return {"getBlocks": 1, "getBlock": 2}

    def describe(self) -> dict[str, object]:
        return {"slot": self.slot}


class TimeRead(BaseResult, frozen=True):
    slot: int
    block: TimedBlock | None


class AskHistory(BaseResult, frozen=True):
    """Owe these slots of watched addresses, as far as they are below their origins."""

    addresses: list[str]
    first_slot: int
    last_slot: int | None = None  # Only a plain address's history can end before its origin.


class AskHistorySince(BaseResult, frozen=True):
    """The same, from a time whose slot is yet to be found."""

    addresses: list[str]
    time: int


class PutOff(BaseResult, frozen=True):
    """A history gives its place to another, and is tried again later."""

    subject: str
    lack: str | None  # None if it only waits for something that is on its way.


class ReviewHistory(BaseResult, frozen=True):
    """A history is all listed. Take the next step in reading a wallet's own transactions."""

    subject: str
