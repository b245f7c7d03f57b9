"""Run the kill test, and print one Markdown table."""

import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from bench.kill.sabotage import SABOTAGES
from bench.kill.trial import Plan, Result, run

COLUMNS = {
    "standing": "Standing",
    "retracted": "Retracted",
    "repeats": "Repeats",
    "lost": "Lost",
    "doubled": "Doubled",
    "untrue": "Untrue",
    "falsely_retracted": "False retractions",
    "out_of_order": "Out of order",
}


@click.command(context_settings={"show_default": True})
@click.option("--seconds", type=click.IntRange(0), default=600, help="0 plays only the opening.")
@click.option("--seed", type=click.IntRange(0), help="[default: any]")
@click.option("--rate", type=click.IntRange(20), default=100, help="Transactions a second.")
@click.option("--break", "sabotage", type=click.Choice(list(SABOTAGES)), help="Break this first.")
@click.option(
    "--directory",
    "parent",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    default="/var/tmp",
    help="Where to keep the run's files.",
)
def main(seconds: int, seed: int | None, rate: int, sabotage: str | None, parent: str) -> None:
    """SIGKILL reeflog at random, beside a simulated node that misbehaves.

    Exits 1 on any violation, and then keeps its files.
    """
    plan = Plan(seconds, random.randrange(10**6) if seed is None else seed, rate, sabotage)
    directory = Path(tempfile.mkdtemp(prefix="reeflog-kill-", dir=parent))
    click.echo(f"seed {plan.seed}, files in {directory}", err=True)
    result = run(plan, directory)
    click.echo("\n".join(report(plan, result)))
    if result.violations:
        sys.exit(1)
    shutil.rmtree(directory)


def report(plan: Plan, result: Result) -> Iterator[str]:
    yield f"| Consumer | {' | '.join(COLUMNS.values())} |"
    yield "|---" * (1 + len(COLUMNS)) + "|"
    for name, verdict in (result.consumers | result.controls).items():
        cells = (getattr(verdict, column) for column in COLUMNS)
        counts = (len(cell) if isinstance(cell, list) else cell for cell in cells)
        yield f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |"
    kills = result.kills
    yield ""
    yield f"The node is simulated. Seed {plan.seed}, {plan.seconds} s at {plan.rate} a second."
    yield f"Finalized transactions: {result.on_chain:,}. Settled late: {result.late}."
    yield (
        f"Kills: {kills.total()} ({kills['everything']} of everything, {result.sender_kills} of "
        f"the webhook's sender). Faults: {result.faults.total()}. Calm: {result.calm_s:.0f} s."
    )
    if plan.sabotage:
        yield f"Broken on purpose: {plan.sabotage}."
    yield from [f"VIOLATION {each}" for each in result.violations] or ["No violations."]


if __name__ == "__main__":
    main()
