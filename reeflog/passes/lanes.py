"""Which lanes run, in order of priority."""

from reeflog.actors.lane import Context, Lane
from reeflog.passes import audit, hydration, probing, pushing, reorg, retention, sealing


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
