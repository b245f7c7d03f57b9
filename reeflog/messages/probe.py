"""The probe's task and result."""

from reeflog.messages.base import BaseTask, Cost, Tagged


class Probe(BaseTask, frozen=True):
    """Learn an endpoint's finalized tip and, if asked, its cluster and how far back it goes."""

    kind = "probe"
    identify: bool
    expected_genesis: str | None

    def cost(self) -> Cost:
        return {"getSlot": 1} | dict.fromkeys(
            ("getGenesisHash", "getFirstAvailableBlock") if self.identify else (), 1
        )


class Probed(Tagged, frozen=True):
    finalized_slot: int
    genesis_hash: str | None
    first_kept: int | None = None
