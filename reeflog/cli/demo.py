"""`demo`."""

import os
import sys
from typing import Any

import click

from reeflog.cli.output import INCOMPLETE, note, report
from reeflog.cli.watch import readable
from reeflog.ops import demo as play

SHOW_EVERY = 15


@click.command()
@click.option("--no-audit", is_flag=True, help="Turn the audit off, to see the check fail.")
def demo(no_audit: bool) -> None:
    """Run the whole pipeline against a simulated node that drops notifications and forks.

    Two processes are killed on the way. It needs no network, and exits 3 if one event is missing.
    """
    os.environ["no_proxy"] = "127.0.0.1"
    note(f"showing one event in {SHOW_EVERY}")
    outcome = play.run(note, _show, audit=not no_audit)
    scores = {"reeflog": outcome.reeflog, "bare_subscriber": outcome.bare_subscriber}
    if sys.stdout.isatty():
        _print_table(scores, outcome.on_chain)
    else:
        report({name: s._asdict() for name, s in scores.items()} | {"on_chain": outcome.on_chain})
    if not outcome.reeflog.is_perfect:
        note("FAILED: the journal differs from the simulated chain")
        sys.exit(INCOMPLETE)
    counts = outcome.counts
    note(
        f"all {outcome.on_chain} events, once each: {counts['backfilled']} recovered by the audit, "
        f"{counts['reverted']} others retracted, complete through slot "
        f"{counts['complete_through_slot']}"
    )


def _show(event: dict[str, Any]) -> None:
    if event["seq"] % SHOW_EVERY == 1:
        click.echo(readable(event), err=True)


def _print_table(scores: dict[str, play.Score], on_chain: int) -> None:
    from rich import box, print
    from rich.table import Table

    table = Table(f"{on_chain} on the simulated chain", box=box.SIMPLE)
    for heading in ("delivered", "missing", "doubled", "never landed"):
        table.add_column(heading, justify="right")
    for name, score in scores.items():
        style = "green" if score.is_perfect else "red"
        table.add_row(name.replace("_", " "), *map(str, score), style=style)
    print(table)
