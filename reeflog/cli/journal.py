"""`init` and `status`."""

from contextlib import closing

import click

from reeflog.base.errors import Refused
from reeflog.base.text import escape
from reeflog.cli.flags import ADDRESS, SLOT, db_option, journal_option
from reeflog.cli.output import report
from reeflog.journal import database
from reeflog.journal.status import report as status_of


@click.command()
@journal_option
@click.option("--program", type=ADDRESS, help="The address to follow: the journal's identity.")
@click.option("--since-slot", type=SLOT, help="The origin.  [default: the first start]")
def init(db: str, program: str | None, since_slot: int | None) -> None:
    """Create a journal. Asking again for the same one is harmless."""
    if program is None:
        raise Refused("init: --program is missing; give the address that the journal is to follow")
    database.create(db, program, since_slot)
    print(f"initialized {escape(db)} for program {program}", flush=True)


@click.command()
@db_option
def status(db: str, program: str | None) -> None:
    """Report what the journal holds and what it still owes."""
    with closing(database.open_to_read(db)) as journal:
        journal.require_watched(program, "status")
        report(status_of(journal))
