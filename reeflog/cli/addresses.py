"""`address add`, `remove` and `list`."""

import sys
from collections.abc import Iterator
from contextlib import closing

import click
import msgspec

from reeflog.base.errors import Refused
from reeflog.base.moments import Moment, Slot, Time
from reeflog.cli.flags import ADDRESS, MOMENT, SLOT, db_option, start_of, together, whole
from reeflog.cli.output import report
from reeflog.cli.parsing import Group
from reeflog.journal import status
from reeflog.journal.database import Database, open_to_read
from reeflog.pipeline.addresses import edit, file
from reeflog.pipeline.addresses.file import Given

PAGE_ADDRESSES_MAX = 100_000

addresses_options = together(
    click.argument("named", metavar="[ADDRESS]...", type=ADDRESS, nargs=-1),
    click.option("--file", "path", help="A CSV file of address[,label] lines; - is stdin."),
)


@click.group(cls=Group)
def address() -> None:
    """Watch programs, accounts and wallets in one journal, also while it runs."""


@address.command()
@addresses_options
@click.option("--wallet", is_flag=True, help="Also match the token accounts that they own.")
@click.option("--label", help="A name of your own for them.")
@click.option("--mint", type=ADDRESS, multiple=True, help="Audit only this token's accounts.")
@click.option("--since", type=MOMENT, help="Also fetch their history from this date, age or slot.")
@click.option("--since-slot", type=SLOT, help="The same, from this slot.")
@db_option
def add(
    named: tuple[str, ...],
    path: str | None,
    wallet: bool,
    label: str | None,
    mint: tuple[str, ...],
    since: Moment | None,
    since_slot: int | None,
    db: str,
    program: str | None,
) -> None:
    """Watch addresses from now on.

    A token transfer need not name the owner's wallet: to get those as well, give --wallet.
    """
    given, since = _given(named, path, "add"), start_of(since, since_slot)
    with _open(db, program, "add") as journal:
        added = edit.add(
            journal,
            given,
            wallet=wallet,
            label=label,
            mints=mint,
            since_slot=since.slot if isinstance(since, Slot) else None,
            since_time=since.seconds if isinstance(since, Time) else None,
            source=_name(path),
        )
        is_bare = not (path or wallet or label or since)
        _report(journal, added, with_list=is_bare and len(named) == 1)


@address.command()
@addresses_options
@db_option
def remove(named: tuple[str, ...], path: str | None, db: str, program: str | None) -> None:
    """Stop watching addresses. Their events stay."""
    given, is_one = _given(named, path, "remove"), len(named) == 1 and not path
    with _open(db, program, "remove") as journal:
        if is_one and not journal.watches(named[0]):
            raise Refused(f"{db} does not watch {named[0]}; see `reeflog address list`")
        _report(journal, edit.remove(journal, given, source=_name(path)), with_list=is_one)


@address.command("list")
@click.option("--after", type=ADDRESS, help="Go on from the `next_after` of the last page.")
@click.option(
    "--limit",
    type=whole(1, PAGE_ADDRESSES_MAX),
    default=status.PAGE_ADDRESSES,
    show_default=True,
    help="Addresses in a page.",
)
@db_option
def list_(after: str | None, limit: int, db: str, program: str | None) -> None:
    """List a page of the watched addresses, and how far each is proven."""
    with _open(db, program, "list") as journal:
        report(status.address_page(journal, after, limit))


def _open(db: str, program: str | None, command: str) -> closing[Database]:
    journal = open_to_read(db)
    journal.require_watched(program, f"address {command}")
    return closing(journal)


def _given(named: tuple[str, ...], path: str | None, command: str) -> Iterator[Given]:
    if bool(named) == bool(path):
        problem = "give ADDRESS or --file, not both" if path else "give an ADDRESS, or --file"
        raise Refused(f"address {command}: {problem}")
    return _read(path) if path else map(Given, named)


def _read(path: str) -> Iterator[Given]:
    is_stdin = path == "-"
    try:
        with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as opened:
            yield from file.read(opened, _name(path))
    except OSError as error:
        raise Refused(f"cannot read --file {path}: {error.strerror}; check the path") from None


def _name(path: str | None) -> str:
    return "stdin" if path == "-" else path or "the arguments"


def _report(journal: Database, changed: edit.Added | edit.Removed, *, with_list: bool) -> None:
    """One bare address also gets the first page of the list."""
    page = msgspec.to_builtins(status.address_page(journal)) if with_list else {}
    report(page | msgspec.to_builtins(changed))
