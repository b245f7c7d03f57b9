"""`export entries`, `export transfers` and `export events`."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from reeflog.base.errors import Refused
from reeflog.base.moments import Moment
from reeflog.base.settings import require_extra
from reeflog.base.text import quote
from reeflog.cli.flags import ADDRESS, journal_option, since_option, together, until_option
from reeflog.cli.output import INCOMPLETE, note
from reeflog.cli.parsing import Group
from reeflog.cli.tail import escaped, filter_options, item_options, view_of, write_out
from reeflog.delivery.export import tables
from reeflog.delivery.export.period import Period
from reeflog.delivery.export.tables import Column, Record, Table
from reeflog.delivery.export.text import csv_of, jsonl_of
from reeflog.journal.reader import Reader, View

FORMATS = ("csv", "jsonl", "parquet")

Encode = Callable[[list[Column], Iterable[list[Record]]], Iterator[bytes]]

export_options = together(
    journal_option,
    since_option,
    until_option,
    click.option("--address", type=ADDRESS, help="Only what concerns this watched address."),
    click.option(
        "--format",
        "format_name",
        type=click.Choice(FORMATS, case_sensitive=False),
        help="[default: the suffix of --to, or csv]",
    ),
    click.option("--to", metavar="FILE", help="Written whole or not at all.  [default: stdout]"),
    filter_options,
)


@click.group(cls=Group)
def export() -> None:
    """Write a period's settled rows as CSV, JSON lines or Parquet.

    It exits 3 unless the whole period is proven and still kept.
    """


@export.command()
@export_options
def entries(**flags: Any) -> None:
    """Each change of a watched address's balance."""
    _export(lambda _: tables.entries(flags["address"]), no_logs=True, transfers=True, **flags)


@export.command()
@export_options
def transfers(**flags: Any) -> None:
    """Each movement of SOL or tokens."""
    _export(lambda _: tables.transfers(flags["address"]), no_logs=True, transfers=True, **flags)


@export.command()
@export_options
@click.option("--no-logs", is_flag=True, help="Leave out the logs.")
@click.option("--with-accounts", is_flag=True, help="Add each event's envelope.")
@item_options
def events(**flags: Any) -> None:
    """Each transaction or, with --items, each decoded event or instruction."""
    _export(tables.events, **flags)


def _export(
    table_of: Callable[[View], Table],
    db: str,
    since: Moment | None,
    until: Moment | None,
    address: str | None,
    format_name: str | None,
    to: str | None,
    **wants: Any,
) -> None:
    to = None if to in ("-", "/dev/stdout") else to
    encode = _encoder(format_name, to)
    with Reader(db) as reader:
        path = _destination(to, db) if to else None
        view = view_of(reader.db, address=[address] if address else [], **wants)
        # The range has chosen the address's rows already, and a filter would parse each again.
        view = replace(view, filter=structs.replace(view.filter, address=()), skips=False)
        table, period = table_of(view), Period(reader, since, until, address)
        chunks = encode(table.columns, period.pages(view, table))
        if path is None:
            for chunk in chunks:
                write_out(escaped(chunk) if encode is jsonl_of else chunk)
        elif not period.doubts:
            _write_whole(path, chunks, period)
    for doubt in period.doubts:
        note(f"INCOMPLETE: {doubt}")
    if period.doubts:
        if to:
            note(f"{to} was not written; without --to, stdout gets the rows that there are")
        sys.exit(INCOMPLETE)
    end = "" if until else f", through slot {period.span.last}"
    note(f"exported {period.count} row(s){end}")


def _encoder(name: str | None, to: str | None) -> Encode:
    suffix = Path(to or "").suffix.lower().removeprefix(".")
    name = name or suffix or "csv"
    if name not in FORMATS:
        raise Refused(f"the suffix of --to names no format; give --format {', '.join(FORMATS)}")
    if name != "parquet":
        return csv_of if name == "csv" else jsonl_of
    if to is None and sys.stdout.isatty():
        raise Refused("Parquet is not text; give --to FILE")
    require_extra("Parquet", "parquet", "pyarrow")
    from reeflog.delivery.export.parquet import parquet_of

    return parquet_of


def _destination(to: str, db: str) -> Path:
    path, journal = Path(to).resolve(), Path(db).resolve()
    if path.exists() and not path.is_file():
        raise Refused(f"--to {quote(to)} is not a file; name one, or leave it out for stdout")
    if not path.parent.is_dir():
        raise Refused(f"--to {quote(to)} is in no folder that exists; make the folder first")
    if str(path) in (f"{journal}{ending}" for ending in ("", "-wal", "-shm")):
        raise Refused(f"--to {quote(to)} is the journal itself; name another file")
    return path


def _write_whole(path: Path, chunks: Iterable[bytes], period: Period) -> None:
    with ExitStack() as stack:
        # These would otherwise end the process at once, and leave the draft behind.
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        scratch = tempfile.TemporaryDirectory(prefix=".reeflog-export-", dir=path.parent)
        draft = Path(stack.enter_context(scratch), path.name)
        with draft.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        if not period.doubts:
            draft.replace(path)
