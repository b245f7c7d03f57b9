"""`webhook push`, `status`, `forget` and `dlq`."""

from collections.abc import Callable
from typing import Any

import click

from reeflog.cli.flags import COUNT, pass_reader, together
from reeflog.cli.output import conclude
from reeflog.cli.parsing import Group
from reeflog.delivery.webhooks import report as reports
from reeflog.delivery.webhooks.config import load_targets
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.reader import Reader

config_option = click.option(
    "--config", required=True, metavar="FILE", help="The targets, as JSON."
)
letter_options = together(
    config_option,
    click.option("--target", metavar="ID", help="Only this target."),
    click.option("--limit", type=COUNT, default=100, show_default=True, help="For each target."),
)


@click.group(cls=Group)
def webhook() -> None:
    """Send events and retractions to HTTP receivers, signed and in order."""


@webhook.command()
@pass_reader
@config_option
@click.option("--limit", type=COUNT, default=500, show_default=True, help="For each target.")
def push(reader: Reader, config: str, limit: int) -> None:
    """Send each target what it is owed. Exits 3 while one is blocked or has dead letters."""
    _run(reports.push, reader.db, config, limit)


@webhook.command()
@pass_reader
@config_option
def status(reader: Reader, config: str) -> None:
    """Show where each target stands. Exits 3 with dead letters or a standing error."""
    _run(reports.status, reader.db, config)


@webhook.command()
@pass_reader
@config_option
@click.option("--target", required=True, metavar="ID", help="One that has left the config.")
def forget(reader: Reader, config: str, target: str) -> None:
    """Delete a target's cursors and dead letters, so that pruning no longer waits for it."""
    _run(reports.forget, reader.db, config, target)


@webhook.group(cls=Group)
def dlq() -> None:
    """Dead letters: events that a receiver refused too often."""


@dlq.command("list")
@pass_reader
@letter_options
def list_letters(reader: Reader, config: str, target: str | None, limit: int) -> None:
    """List dead letters, the pending ones first."""
    _run(reports.dead_letters, reader.db, config, target, limit)


@dlq.command()
@pass_reader
@letter_options
def replay(reader: Reader, config: str, target: str | None, limit: int) -> None:
    """Send pending letters again, byte for byte. Exits 3 if any is left."""
    _run(reports.replay, reader.db, config, target, limit)


def _run(command: Callable[..., reports.Conclusion], db: Database, config: str, *more: Any) -> None:
    with storage_errors(db.path):
        conclude(*command(db, load_targets(config, db), *more))
