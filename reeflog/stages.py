"""Which lanes run, in order of priority."""

from reeflog.delivery.webhooks import plan as pushing
from reeflog.pipeline.audit import plan as audit
from reeflog.pipeline.hydrate import plan as hydration
from reeflog.pipeline.probe import plan as probing
from reeflog.pipeline.prune import plan as retention
from reeflog.pipeline.reorg import plan as reorg
from reeflog.pipeline.seal import plan as sealing
from reeflog.runtime.planner import Context, Lane


def lanes_for(context: Context) -> list[Lane]:
    return [
        probing.Probing(context),
        *audit.lanes(context),
        *reorg.lanes(context),
        *sealing.lanes(context),
        *hydration.lanes(context),
        *retention.lanes(context),
        *pushing.lanes(context),
    ]
