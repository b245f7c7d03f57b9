"""`mend`."""

from typing import Any

import click

from reeflog.base.settings import load_settings
from reeflog.cli.flags import SLOT, rpc_options
from reeflog.cli.output import report
from reeflog.pipeline.probe import report as probing


@click.command()
@rpc_options
@click.option("--since-slot", type=SLOT, help="Audit again from here.  [default: as needed]")
def mend(since_slot: int | None, **flags: Any) -> None:
    """Bring a journal that is ahead of its chain back to it, and owe its slots again.

    The daemon then audits them, and recovers whatever was missed or wrongly retracted.
    """
    report(probing.mend(load_settings(**flags), since_slot))
