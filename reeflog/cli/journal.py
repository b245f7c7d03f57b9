"""`init` and `status`."""

import click

from reeflog.base.errors import Refused
from reeflog.base.moments import Moment, Time
from reeflog.base.settings import load_settings
from reeflog.base.text import escape
from reeflog.cli import flags
from reeflog.cli.flags import ADDRESS, HTTP_URL, MOMENT, SLOT, pass_reader, start_of
from reeflog.cli.output import note, report
from reeflog.journal import database
from reeflog.journal.reader import Reader
from reeflog.journal.status import read as status_of


@click.command()
@flags.journal_option
@click.option("--program", type=ADDRESS, help="An address to follow: the journal's identity.")
@click.option(
    "--since", type=MOMENT, help="The origin: a date, an age or a slot.  [default: the first start]"
)
@click.option("--since-slot", type=SLOT, help="The same, as a slot.")
@click.option("--rpc", type=HTTP_URL, help="The node that finds the slot of a --since date.")
@flags.settings_option
def init(
    db: str,
    program: str | None,
    since: Moment | None,
    since_slot: int | None,
    rpc: str | None,
    path: str | None,
) -> None:
    """Create a journal. Asking again for the same one is harmless."""
    since = start_of(since, since_slot)
    if isinstance(since, Time):
        if not (rpc or path):
            raise Refused(f"init: a node must find the slot of {since}; give --rpc or --settings")
        from reeflog.pipeline.history.period import create_since  # `status` needs no network.

        origin = create_since(load_settings(path, db=db, rpc=rpc), program, since)
        note(f"the origin is slot {origin}, where the chain reaches {since}")
    else:
        database.create(db, program, since.slot if since else None)
    purpose = f" for program {program}" if program else "; `reeflog address add` says what to watch"
    print(f"initialized {escape(db)}{purpose}", flush=True)


@click.command()
@pass_reader
def status(reader: Reader) -> None:
    """Report what the journal holds and what it still owes."""
    report(status_of(reader.db))
