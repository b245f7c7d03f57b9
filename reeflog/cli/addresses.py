"""`address add`, `remove` and `list`."""

from contextlib import closing

import click

from reeflog.base.errors import Refused
from reeflog.cli.flags import ADDRESS, db_option
from reeflog.cli.output import report
from reeflog.cli.parsing import Group
from reeflog.journal import status
from reeflog.journal.database import Database, open_to_read
from reeflog.messages.commands import Unwatch, Watch
from reeflog.runtime.client import JournalClient

ADDRESSES_MAX = 500


@click.group(cls=Group)
def address() -> None:
    """Watch more programs or accounts in one journal, also while it runs."""


@address.command()
@click.argument("added", metavar="ADDRESS", type=ADDRESS)
@db_option
def add(added: str, db: str, program: str | None) -> None:
    """Watch an address from now on.

    A token transfer need not name the owner's wallet: watch the token account.
    """
    with _open(db, program, "add") as journal:
        if len({*journal.watched(), added}) > ADDRESSES_MAX:
            raise Refused(f"{db} already watches {ADDRESSES_MAX} addresses; start another journal")
        with JournalClient(db) as client:
            client.commit(Watch(added))
        _report(journal)


@address.command()
@click.argument("removed", metavar="ADDRESS", type=ADDRESS)
@db_option
def remove(removed: str, db: str, program: str | None) -> None:
    """Stop watching an address. Its events stay."""
    with _open(db, program, "remove") as journal:
        if removed == journal.fact("program"):
            raise Refused(f"{removed} is the identity of {db}; use another --db to do without it")
        if removed not in journal.watched():
            raise Refused(f"{db} does not watch {removed}; see `reeflog address list`")
        with JournalClient(db) as client:
            client.commit(Unwatch(removed))
        _report(journal)


@address.command("list")
@db_option
def list_(db: str, program: str | None) -> None:
    """List the watched addresses, and how far each is proven."""
    with _open(db, program, "list") as journal:
        _report(journal)


def _open(db: str, program: str | None, command: str) -> closing[Database]:
    journal = open_to_read(db)
    journal.require_watched(program, f"address {command}")
    return closing(journal)


def _report(journal: Database) -> None:
    report({"addresses": status.addresses(journal), "program": journal.fact("program")})
