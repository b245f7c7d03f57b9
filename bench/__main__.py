"""Run the measures, and print one Markdown table."""

import importlib
import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import apsw
import click

from bench.measure import ROOT, Figure, Run, Skipped

MEASURES = (
    "steady",
    "ingest",
    "appends",
    "jetstream",
    "latency",
    "replay",
    "transfers",
    "audit",
    "growth",
    "indexing",
    "memory",
    "disk",
    "idle",
    "hydrators",
    "blocks",
    "wallets",
    "grpc",
    "webhooks",
    "api",
    "sink",
)
HEADINGS = ("Measure", "Figure", "Beside", "Baseline", "Ratio", "Target", "Result")
FAILURES = ("MISSED", "FAILED")

Row = tuple[str, ...]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(MEASURES))
@click.option("--quick", is_flag=True, help="Small sizes, to try the measures out.")
@click.option(
    "--recorded",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=ROOT.parent / "shared" / "mainnet",
    help="Where the recorded mainnet transactions are.",
)
@click.option(
    "--directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default="/var/tmp",
    show_default=True,
    help="Where to make the journals. It must be on a real disk.",
)
def main(names: tuple[str, ...], quick: bool, recorded: Path, directory: Path) -> None:
    """Run the named measures, or all. Exits 1 if one fails or misses its target."""
    rows = []
    for name in names or MEASURES:
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="reeflog-bench-", dir=directory) as scratch:
            for row in rows_of(name, Run(Path(scratch), recorded, quick)):
                click.echo("  ".join(filter(None, row)), err=True)
                rows.append(row)
        click.echo(f"({name} took {time.monotonic() - started:.0f} s)", err=True)
    for row in (HEADINGS, ("---",) * len(HEADINGS), *rows):
        click.echo(f"| {' | '.join(row)} |")
    click.echo(
        f"\n{os.cpu_count()} cores, {platform.machine()} {platform.system()}, Python "
        f"{platform.python_version()}, SQLite {apsw.sqlite_lib_version()}. The node is simulated."
        + (" A quick run, at small sizes." if quick else "")
    )
    sys.exit(any(row[-1].startswith(FAILURES) for row in rows))


def rows_of(name: str, run: Run) -> Iterator[Row]:
    try:
        yield from map(row_of, importlib.import_module(f"bench.{name}").measure(run))
    except Skipped as reason:
        yield (name, "", "", "", "", "", f"skipped: {reason}")
    except Exception as error:  # The other measures are still worth having.
        sys.excepthook(*sys.exc_info())
        yield (name, "", "", "", "", "", f"FAILED: {type(error).__name__}")


def row_of(figure: Figure) -> Row:
    return (
        figure.name,
        amount(figure.value, figure.unit),
        figure.beside,
        "" if figure.baseline is None else amount(figure.baseline, figure.unit),
        f"{figure.value / figure.baseline:.2f}x" if figure.baseline else "",
        " and ".join(target.describe(figure.unit) for target in figure.targets),
        ("met" if figure.is_met else "MISSED") if figure.targets else "",
    )


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


if __name__ == "__main__":
    main()
