"""`log`."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import click

from reeflog.base.errors import Refused
from reeflog.base.text import escape
from reeflog.cli.flags import COUNT, TIME, db_option
from reeflog.cli.output import note
from reeflog.journal.database import open_to_read
from reeflog.ops.logreader import FIELD, SETBACKS, Entry, LogReader, Selection
from reeflog.runtime import logfile

LAST = 100
WAIT_S = 0.1
GOOD_NEWS = (".succeeded", ".connected", ".closed", ".restored", ".joined", ".writable")


@click.command()
@db_option
@click.option("--event-log", metavar="FILE", help="[default: where the daemon last wrote it]")
@click.option("--name", multiple=True, metavar="GLOB", help="Events of this name: 'stream.*'.")
@click.option("--task", multiple=True, metavar="GLOB", help="Lines with this task=.")
@click.option("--reason", multiple=True, metavar="GLOB", help="Lines with this reason=.")
@click.option("--id", multiple=True, metavar="GLOB", help="Lines with this id=.")
@click.option("--trouble", is_flag=True, help="Only warnings, and tasks that did not succeed.")
@click.option("--since", type=TIME, help="An age (15m), or ISO-8601; UTC unless it says.")
@click.option("--until", type=TIME, help="Only lines before this.")
@click.option("--last", type=COUNT, help=f"Lines to show.  [default: {LAST}; all with --since]")
@click.option("--follow", is_flag=True, help="Wait for more, until signalled.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def log(last: int | None, follow: bool, as_json: bool, **flags: Any) -> None:
    """Print the event log, across its rotated files.

    --name, --task, --reason and --id may each be given several times.
    """
    if follow and flags["until"] is not None:
        raise Refused("log: --follow cannot go with --until; leave one out")
    wanted = Selection(
        names=flags["name"],
        fields=tuple((key, flags[key]) for key in ("task", "reason", "id") if flags[key]),
        trouble=flags["trouble"],
        since=_ms(flags["since"]),
        until=_ms(flags["until"]),
    )
    path = flags["event_log"] or _path_for(flags["db"], flags["program"])
    colours = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    spell = _as_json if as_json else _coloured if colours else _plain
    with closing(LogReader(path, _note_loss)) as reader:
        if not (reader.exists or follow):
            raise Refused(f"there is no event log at {path}; start the daemon, or give --event-log")
        if last is None and wanted.since is not None:
            _print(filter(wanted, reader.read()), spell)
        else:
            _print(reader.last(LAST if last is None else last, wanted), spell)
        while follow:
            time.sleep(WAIT_S)
            _print(filter(wanted, reader.read()), spell)


def _ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def _path_for(db: str, program: str | None) -> str:
    with closing(open_to_read(db, any_format=True)) as journal:
        journal.require_watched(program, "log")
        return journal.fact("event_log") or logfile.default_path(db)


def _note_loss() -> None:
    note("the log was rotated faster than it was read, so lines may be missing")


def _print(entries: Iterable[Entry], spell: Callable[[Entry], str]) -> None:
    sys.stdout.writelines(f"{spell(entry)}\n" for entry in entries)
    sys.stdout.flush()


def _as_json(entry: Entry) -> str:
    row = {"at": entry.at, "name": entry.name, "fields": entry.fields}
    return json.dumps(row, sort_keys=True, separators=(",", ":"))


def _plain(entry: Entry) -> str:
    return escape(entry.text)


def _coloured(entry: Entry) -> str:
    text = escape(entry.text)
    if entry.at is None:
        return click.style(text, fg="yellow")
    stamp, _, rest = text.partition(f" {entry.name}")
    colour = "green" if entry.name.endswith(GOOD_NEWS) else "cyan"
    if entry.is_trouble:
        colour = "yellow" if entry.name in SETBACKS else "red"
    name = click.style(entry.name, fg=colour, bold=entry.is_trouble)
    fields = FIELD.sub(lambda field: f" {click.style(f'{field[1]}=', dim=True)}{field[2]}", rest)
    return f"{click.style(stamp, dim=True)} {name}{fields}"
