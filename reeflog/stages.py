"""The stages that the journal process plans for, in order of priority."""

from reeflog.delivery.webhooks import plan as webhooks
from reeflog.pipeline.audit import plan as audit
from reeflog.pipeline.balances import plan as balances
from reeflog.pipeline.blocks import plan as blocks
from reeflog.pipeline.history import plan as history
from reeflog.pipeline.hydrate import plan as hydrate
from reeflog.pipeline.probe import plan as probe
from reeflog.pipeline.prune import plan as prune
from reeflog.pipeline.reorg import plan as reorg
from reeflog.pipeline.seal import plan as seal
from reeflog.pipeline.signatures import plan as signatures
from reeflog.pipeline.wallets import plan as wallets
from reeflog.runtime.planner import Context, Planner

STAGES = (
    probe,
    audit,
    wallets,
    reorg,
    blocks,
    seal,
    hydrate,
    history,
    balances,
    prune,
    signatures,
    webhooks,
)


def planners_for(context: Context) -> list[Planner]:
    return [planner for stage in STAGES for planner in stage.planners(context)]
