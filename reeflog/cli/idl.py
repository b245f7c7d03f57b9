"""`idl check`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from reeflog.cli.flags import ADDRESS, journal_option, whole
from reeflog.cli.output import note, report
from reeflog.cli.parsing import Group
from reeflog.decoding.check import Report, inspect, measure
from reeflog.decoding.decoder import IdlDecoder
from reeflog.decoding.idl import read_idl
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader, View


@click.group(cls=Group)
def idl() -> None:
    """Look into an Anchor, Codama or Shank IDL."""


@idl.command()
@click.argument("file")
@journal_option
@click.option("--program", type=ADDRESS, help="The address, if the IDL names none.")
@click.option("--last", type=whole(1, 2**62), help="Read only this many of the newest rows.")
def check(file: str, db: str, program: str | None, last: int | None) -> None:
    """Say what in an IDL is unsupported, and how much of the journal it decodes."""
    db_given = click.get_current_context().get_parameter_source("db") != ParameterSource.DEFAULT
    if db_given or Path(db).exists():
        with Reader(db) as reader:
            idls = read_idl(file, program or reader.program)
            fit = measure(IdlDecoder(idls), _rows(reader, last))
    else:
        idls, fit = read_idl(file, program), None
    report(msgspec.to_builtins(Report([inspect(each) for each in idls], fit)))
    if fit is None:
        note(f"there is no journal at {db}, so only the file was checked; give one with --db")
    elif fit.rows and fit.instructions.rows_incomplete == fit.rows:
        note("no row shows all its instructions; `reeflog hydrate --accounts` fetches them")
    elif fit.instructions.states.keys() == {"unknown"}:
        note(
            "no instruction matches: this is another program's IDL, or it lacks the discriminators"
        )


def _rows(reader: Reader, last: int | None) -> Iterator[dict[str, Any]]:
    """Those that have their logs, up to where the journal ends now."""
    end = reader.last("events")
    after = max(reader.first("events"), end - last if last else 0)
    while after < end:
        page = reader.read("events", after, min(PAGE_ROWS_MAX, end - after), View())
        yield from (msgspec.json.decode(row.json) for row in page.rows)
        if page.cursor == after and not page.hold:
            return
        after = page.hold.seq if page.hold else page.cursor
