"""`reorg check` and `reorg tail`."""

from typing import Any

import click

from reeflog.base.settings import load_settings
from reeflog.cli.flags import COUNT, pass_reader, rpc_options
from reeflog.cli.output import conclude
from reeflog.cli.parsing import Group
from reeflog.cli.tail import Tail, cursor_options
from reeflog.journal.reader import Reader, View


@click.group(cls=Group)
def reorg() -> None:
    """Look for events that the chain has taken back, and read the retractions."""


@reorg.command()
@rpc_options
@click.option("--limit", type=COUNT, default=200, show_default=True, help="Events to ask about.")
def check(limit: int, **flags: Any) -> None:
    """Try the suspects and the newest events. Only the finalized chain can retract one."""
    from reeflog.pipeline.reorg import report as oneshot  # `reorg tail` needs no network.

    found = oneshot.check(load_settings(**flags), limit)
    conclude(found, found.error)


@reorg.command()
@pass_reader
@cursor_options
def tail(
    reader: Reader,
    cursor: str | None,
    after: int | None,
    limit: int | None,
    follow: bool,
) -> None:
    """Print retractions as JSON lines."""
    Tail(reader, "reorgs", View(), cursor, after).run(limit, follow)
