"""`init` and `status`."""

from contextlib import closing

import click

from reeflog.base.text import escape
from reeflog.cli.flags import ADDRESS, SLOT, db_option, journal_option
from reeflog.cli.output import report
from reeflog.journal import database
from reeflog.journal.status import read as status_of


@click.command()
@journal_option
@click.option("--program", type=ADDRESS, help="An address to follow: the journal's identity.")
@click.option("--since-slot", type=SLOT, help="The origin.  [default: the first start]")
def init(db: str, program: str | None, since_slot: int | None) -> None:
    """Create a journal. Asking again for the same one is harmless."""
    database.create(db, program, since_slot)
    purpose = f" for program {program}" if program else "; `reeflog address add` says what to watch"
    print(f"initialized {escape(db)}{purpose}", flush=True)


@click.command()
@db_option
def status(db: str, program: str | None) -> None:
    """Report what the journal holds and what it still owes."""
    with closing(database.open_to_read(db)) as journal:
        journal.require_watched(program, "status")
        report(status_of(journal))
