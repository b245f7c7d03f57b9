"""`webhook push`, `status`, `forget` and `dlq`."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import click

from reeflog.cli.flags import COUNT, db_option, together
from reeflog.cli.output import conclude
from reeflog.cli.parsing import Group
from reeflog.delivery.webhooks import report as reports
from reeflog.delivery.webhooks.config import load_targets
from reeflog.journal.database import open_to_read, storage_errors

config_options = together(
    db_option, click.option("--config", required=True, metavar="FILE", help="The targets, as JSON.")
)
letter_options = together(
    config_options,
    click.option("--target", metavar="ID", help="Only this target."),
    click.option("--limit", type=COUNT, default=100, show_default=True, help="For each target."),
)


@click.group(cls=Group)
def webhook() -> None:
    """Send events and retractions to HTTP receivers, signed and in order."""


@webhook.command()
@config_options
@click.option("--limit", type=COUNT, default=500, show_default=True, help="For each target.")
def push(limit: int, **flags: Any) -> None:
    """Send each target what it is owed. Exits 3 while one is blocked or has dead letters."""
    _run("push", reports.push, limit, **flags)


@webhook.command()
@config_options
def status(**flags: Any) -> None:
    """Show where each target stands. Exits 3 with dead letters or a standing error."""
    _run("status", reports.status, **flags)


@webhook.command()
@config_options
@click.option("--target", required=True, metavar="ID", help="One that has left the config.")
def forget(target: str, **flags: Any) -> None:
    """Delete a target's cursors and dead letters, so that pruning no longer waits for it."""
    _run("forget", reports.forget, target, **flags)


@webhook.group(cls=Group)
def dlq() -> None:
    """Dead letters: events that a receiver refused too often."""


@dlq.command("list")
@letter_options
def list_letters(target: str | None, limit: int, **flags: Any) -> None:
    """List dead letters, the pending ones first."""
    _run("dlq list", reports.dead_letters, target, limit, **flags)


@dlq.command()
@letter_options
def replay(target: str | None, limit: int, **flags: Any) -> None:
    """Send pending letters again, byte for byte. Exits 3 if any is left."""
    _run("dlq replay", reports.replay, target, limit, **flags)


def _run(
    name: str,
    command: Callable[..., reports.Conclusion],
    *arguments: object,
    db: str,
    program: str | None,
    config: str,
) -> None:
    with closing(open_to_read(db)) as journal, storage_errors(db):
        journal.require_watched(program, f"webhook {name}")
        conclude(*command(journal, load_targets(config, journal), *arguments))
