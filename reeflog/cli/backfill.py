"""`backfill`."""

from datetime import timedelta
from typing import Any

import click
from msgspec.structs import replace

from reeflog.base.moments import Moment
from reeflog.base.settings import load_settings
from reeflog.cli.flags import ADDRESS, MOMENT, SECONDS, require_past, rpc_options, until_option
from reeflog.cli.output import conclude, note, progress_bars
from reeflog.pipeline.history import report
from reeflog.pipeline.history.estimate import Estimate, estimate


@click.command()
@click.option(
    "--since", type=MOMENT, required=True, help="A date or ISO time (UTC), an age (7d) or a slot."
)
@until_option
@click.option("--address", type=ADDRESS, help="Only this one.  [default: all that are watched]")
@click.option("--dry-run", is_flag=True, help="Write nothing; estimate the calls, time and disk.")
@click.option("--seconds", type=SECONDS, help="Stop after this long.  [default: when done]")
@rpc_options
def backfill(
    since: Moment, until: Moment | None, address: str | None, dry_run: bool, **flags: Any
) -> None:
    """Fetch older events, with their payloads. They settle as `late`.

    It calls a node. If a daemon runs, that does the fetching, behind its live events. It exits 3
    until all is there, and goes on where it stopped when it is run again.
    """
    require_past(since)
    # The settings file's `seconds` is the daemon's.
    settings = replace(load_settings(**flags), seconds=flags["seconds"])
    request = report.Request(since, until, address)
    if dry_run:
        guess = estimate(settings, request)
        if guess.calls is not None:
            note(_in_words(guess))
        conclude(guess, guess.error)
        return
    with progress_bars() as progress:
        found = report.backfill(settings, request, progress)
    conclude(found, found.error)


def _in_words(guess: Estimate) -> str:
    budget = guess.calls_per_second
    pace = f"at {budget:g} calls a second" if budget else "with no rate budget"
    return (
        f"estimated from a sample: about {guess.events:,} events, {guess.calls:,} calls, "
        f"{timedelta(seconds=guess.seconds or 0)} {pace}, and "
        f"{(guess.disk_bytes or 0) / 1e6:,.1f} MB of disk; nothing was written"
    )
