"""`seal`, `verify`, `repair` and `hydrate`: the daemon's passes, run once by hand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from reeflog.base.settings import load_settings
from reeflog.cli.flags import COUNT, SLOT, Parsed, content_options, rpc_options, together, whole
from reeflog.cli.output import conclude, progress_bars
from reeflog.cli.parsing import BARE
from reeflog.pipeline.audit import report as scan
from reeflog.pipeline.hydrate import report as hydrating
from reeflog.pipeline.seal import report as sealing

_BATCH: dict[str, Any] = {
    "type": whole(0, 100),
    "default": 100,
    "help": "Addresses in one call; 0 turns that part off.",
}

window_options = together(
    rpc_options,
    click.option("--pages", type=COUNT, default=40, show_default=True, help="Of 1,000 rows."),
    click.option("--since-slot", type=SLOT, help="The window's bottom.  [default: the origin]"),
    click.option(
        "--anchor-slot",
        type=Parsed("slot", lambda text: "ceiling" if text == BARE else SLOT.parse(text)),
        is_flag=False,
        flag_value=BARE,
        help="The window's top; bare, the journal's ceiling.  [default: the finalized tip]",
    ),
    click.option(
        "--anchor-tries", type=COUNT, default=20, show_default=True, help="Blocks to try for one."
    ),
)


@click.command()
@rpc_options
def seal(**flags: Any) -> None:
    """Ask for the status of every unsealed event."""
    found = sealing.seal(load_settings(**flags))
    conclude(found, found.seal_pass.error_detail)


@click.command()
@window_options
def verify(**flags: Any) -> None:
    """Compare the journal with the chain. It only reads, and trusts no stored proof."""
    _scan(scan.verify, "verify", flags)


@click.command()
@window_options
def repair(**flags: Any) -> None:
    """Append what the chain has and the journal lacks. `hydrate` then fetches the payloads."""
    _scan(scan.repair, "repair", flags)


@click.command()
@rpc_options
@click.option("--limit", type=COUNT, default=500, show_default=True, help="Events to fetch for.")
@content_options
@click.option("--owners-batch", **_BATCH)
@click.option("--account-data-batch", **_BATCH)
@click.option("--retry", is_flag=True, help="Ask again for the rows that are `unavailable`.")
@click.option("--give-up", type=COUNT, metavar="SEQ", help="Stop owing this row's content.")
def hydrate(**flags: Any) -> None:
    """Fetch the content that events are owed."""
    wants = hydrating.Wants(**{key: flags.pop(key) for key in hydrating.Wants._fields})
    found = hydrating.hydrate(load_settings(**flags), wants)
    conclude(found, found.error)


def _scan(run: Callable[..., scan.ScanReport], name: str, flags: dict[str, Any]) -> None:
    window = scan.Window(**{key: flags.pop(key) for key in scan.Window._fields})
    settings = load_settings(**flags)
    with progress_bars() as progress:
        found = run(settings, window, partial(progress, f"{name}: slots"))
    conclude(found, found.error)
