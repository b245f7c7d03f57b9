"""Keeping the index by signature close behind the log."""

from reeflog.journal import signatures
from reeflog.messages.signatures import IndexSignatures
from reeflog.pipeline.upkeep import UpkeepPlanner
from reeflog.runtime.planner import Context, Planner


class SignaturePlanner(UpkeepPlanner):
    def next_step(self) -> IndexSignatures | None:
        is_due = signatures.is_step_due(self.context.db)
        return IndexSignatures(signatures.EVENTS_PER_STEP) if is_due else None


def planners(context: Context) -> list[Planner]:
    return [SignaturePlanner(context)]
