"""`tail`."""

from typing import Any

import click

from reeflog.base.errors import Refused
from reeflog.cli import tailing
from reeflog.cli.flags import ADDRESS, db_option, together
from reeflog.journal.reader import Reader, View
from reeflog.messages.filters import Filter

view_options = together(
    click.option("--settled", is_flag=True, help="Only finalized events, in chain order."),
    click.option("--no-logs", is_flag=True, help="Leave out the content, and never wait for it."),
    click.option("--with-accounts", is_flag=True, help="Wait for each event's envelope."),
    click.option("--idl", metavar="FILE", multiple=True, help="Add `decoded`. May be repeated."),
    click.option("--address", type=ADDRESS, multiple=True, help="Only events that matched this."),
    click.option("--outcome", type=click.Choice(["succeeded", "failed"], case_sensitive=False)),
    click.option("--invoked", type=ADDRESS, help="Only events in which this program ran."),
    click.option("--log-contains", metavar="TEXT", help="Only events with this in a log line."),
    click.option("--event", metavar="NAME", multiple=True, help="Only with this decoded event."),
)


def view_of(
    program: str, no_logs: bool, with_accounts: bool, idl: tuple[str, ...], **filters: Any
) -> View:
    if filters["event"] and not idl:
        raise Refused("--event names a decoded event, so it needs --idl FILE")
    if no_logs and with_accounts:
        raise Refused("--no-logs leaves out the envelope that --with-accounts asks for; drop one")
    decoder = None
    if idl:
        from reeflog.decoding import load_idls  # Most tails never pay for this import.

        decoder = load_idls(idl, program)
    return View(not no_logs, with_accounts, Filter(**filters), decoder)


@click.command()
@db_option
@tailing.cursor_options
@view_options
def tail(
    db: str,
    program: str | None,
    cursor: str | None,
    after: int | None,
    limit: int | None,
    follow: bool,
    settled: bool,
    **wants: Any,
) -> None:
    """Print events as JSON lines.

    It holds, and exits 3, at the first event whose content is still owed; --follow waits instead.
    """
    with Reader(db) as reader:
        reader.db.require_watched(program, "tail")
        view = view_of(reader.program, **wants)
        printer = tailing.Tail(reader, "settled" if settled else "events", view, cursor, after)
        tailing.run(printer, limit, follow)
