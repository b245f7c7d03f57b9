"""Run the kill test on the simulated nodes, and print its report."""

import random
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import click

from bench.kill.result import Result
from bench.kill.scenes import SCENES
from bench.kill.simulated import Simulated
from bench.kill.trial import Plan, Trial
from tests.support import postgres


@click.command(context_settings={"show_default": True})
@click.option("--seconds", type=click.IntRange(0), default=600, help="0 plays only the scenes.")
@click.option("--seed", type=click.IntRange(0), help="[default: any]")
@click.option("--rate", type=click.IntRange(20), default=100, help="Transactions a second.")
@click.option(
    "--break",
    "sabotages",
    type=click.Choice(list(SCENES)),
    multiple=True,
    help="Break this guard first, and play no other's scene. May be repeated.",
)
@click.option("--sink/--no-sink", default=True, help="Run PostgreSQL and the sink.")
@click.option(
    "--directory",
    "parent",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    default="/var/tmp",
    help="Where to keep the run's files.",
)
def main(
    seconds: int, seed: int | None, rate: int, sabotages: tuple[str, ...], sink: bool, parent: str
) -> None:
    """SIGKILL reeflog at random, beside simulated nodes that misbehave.

    Exits 1 on any violation, and then keeps its files.
    """
    if sink and not postgres.is_installed():
        raise click.UsageError(f"{postgres.ABSENT}, or give --no-sink")
    if "commit" in sabotages and not sink:
        raise click.UsageError("--break commit breaks the sink; leave out --no-sink")
    plan = Plan(seconds, random.randrange(10**6) if seed is None else seed, rate, sabotages)
    directory = Path(tempfile.mkdtemp(prefix="reeflog-kill-", dir=parent))
    click.echo(f"seed {plan.seed}, files in {directory}", err=True)
    result = run(plan, directory, sink)
    click.echo(f"The nodes are simulated. Seed {plan.seed}, {seconds} s at {rate} a second.")
    if sabotages:
        click.echo(f"Broken on purpose: {', '.join(sabotages)}.")
    click.echo("\n".join(["", *result.report()]))
    if result.violations:
        sys.exit(1)
    shutil.rmtree(directory)


def run(plan: Plan, directory: Path, sink: bool) -> Result:
    with (
        postgres.Postgres("fsync=off") if sink else nullcontext() as server,
        Simulated(plan.seed) as world,
        Trial(plan, directory, world, server) as trial,
    ):
        at_stake = {}
        for name, scene in SCENES.items():
            if name in (plan.sabotages or SCENES):
                trial.rest()
                if tx := scene(trial, world):
                    at_stake[name] = tx.signature
        if plan.seconds:
            trial.rest()
            trial.rage()
        result = trial.settle()
    result.at_stake = at_stake
    return result


if __name__ == "__main__":
    main()
