"""`watch`: init, start and follow, in one command."""

import sys
import time
from typing import Any

import click
import msgspec

from reeflog.base.errors import Refused
from reeflog.base.settings import Options, Settings, load_settings
from reeflog.base.signals import Signals
from reeflog.base.text import escape
from reeflog.cli import daemon
from reeflog.cli.flags import ADDRESS, COUNT, start_options
from reeflog.cli.output import note
from reeflog.cli.tail import Tail, item_options, view_of, view_options
from reeflog.delivery.cursor import CursorFile
from reeflog.delivery.webhooks.config import read_targets
from reeflog.journal import database
from reeflog.journal.reader import Channel, Reader, Row, require_matchable

SUMMARY_MAX_CHARS = 60
_START_FLAGS = (*Options.__struct_fields__, "path", "rpc", "ws", "grpc")


@click.command()
@click.argument("watched", metavar="PROGRAM", type=ADDRESS)
@click.option("--cursor", metavar="FILE", help="Resume from this file, and keep it current.")
@click.option("--after", type=COUNT, help="Start after this id.  [default: only what is new]")
@view_options
@item_options
@start_options
def watch(watched: str, cursor: str | None, after: int | None, settled: bool, **flags: Any) -> None:
    """Create the journal if needed, run the daemon, and print events as they come.

    A terminal gets one readable line for each; a pipe gets the JSON lines of `tail`.
    """
    start_flags = {key: flags.pop(key) for key in _START_FLAGS if key in flags}
    if start_flags["program"] not in (None, watched):
        raise Refused(f"watch: --program {start_flags['program']} is not {watched}; drop the flag")
    start_flags["program"] = watched
    # Without its envelope, no row could be told to lack an instruction.
    flags["with_accounts"] |= bool(flags["instruction"]) and not flags["items"]
    start_flags["accounts"] |= flags["with_accounts"] or flags["transfers"] or bool(flags["items"])
    settings, view = load_settings(**start_flags), view_of(None, program=watched, **flags)
    channel: Channel = "settled" if settled else "events"
    if not database.exists(settings.db):
        if others := set(view.filter.address) - {watched}:
            raise Refused(f"watch: a new journal watches only {watched}, not {min(others)}")
        _create(settings, watched, cursor, channel)
    daemon.check(settings, "watch")
    with Reader(settings.db) as reader:
        require_matchable(reader.db, view.filter)
        if cursor is None and after is None:
            after = reader.last(channel)
        tail, signals = Tail(reader, channel, view, cursor, after), Signals()
        if sys.stdout.isatty() and not view.items:
            tail.render = _readable_row
        with daemon.launched(settings) as launcher:
            tail.print(None, True, lambda: launcher.goes_on(signals))
        tail.print(None, False, lambda: False)
        tail.finish(follow=False)


def _create(settings: Settings, program: str, cursor: str | None, channel: Channel) -> None:
    """The user's files and port are tried first, so that a mistake leaves no journal behind."""
    daemon.check_without_journal(settings)
    if settings.listen:
        from reeflog.ops.listener import require_free  # Most runs never pay for this import.

        require_free(settings.listen, settings.db)
    if settings.webhook_config:
        read_targets(settings.webhook_config, program)
    if cursor:
        CursorFile(cursor, channel, "a new one").read()
    database.create(settings.db, program)
    note(f"initialized {settings.db} for program {program}")


def _readable_row(row: Row) -> bytes:
    return readable(msgspec.json.decode(row.json)).encode()


def readable(event: dict[str, Any]) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(event["first_seen"] / 1000))
    outcome = click.style("failed", "red") if event["err"] else click.style("ok    ", "green")
    line = (
        f"{click.style(clock, dim=True)}  {event['seq']:>6}  slot {event['slot']}  "
        f"{event['signature'][:16]}…  {outcome}  {escape(_summary(event))[:SUMMARY_MAX_CHARS]}"
    )
    if event["seal"] == "reverted":
        return f"{line}  {click.style('retracted', 'red')}"
    recovered = event["source"] in ("backfill", "repair")
    return f"{line}  {click.style('recovered by the audit', 'yellow')}" if recovered else line


def _summary(event: dict[str, Any]) -> str:
    """The error, or else the first thing that a program said."""
    said = (line for line in event.get("logs") or () if line.startswith("Program log: "))
    return str(event["err"] or next(said, "").removeprefix("Program log: "))
