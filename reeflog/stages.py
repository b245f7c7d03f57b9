"""Which planners run, in order of priority."""

from reeflog.delivery.webhooks import plan as pushing
from reeflog.pipeline.audit import plan as audit
from reeflog.pipeline.hydrate import plan as hydration
from reeflog.pipeline.probe import plan as probing
from reeflog.pipeline.prune import plan as retention
from reeflog.pipeline.reorg import plan as reorg
from reeflog.pipeline.seal import plan as sealing
from reeflog.runtime.planner import Context, Planner


def planners_for(context: Context) -> list[Planner]:
    return [
        probing.ProbePlanner(context),
        *audit.planners(context),
        *reorg.planners(context),
        *sealing.planners(context),
        *hydration.planners(context),
        *retention.planners(context),
        *pushing.planners(context),
    ]
