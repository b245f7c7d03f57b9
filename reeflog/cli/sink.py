"""`sink`."""

import re

import click

from reeflog.base.errors import Refused
from reeflog.base.settings import require_extra
from reeflog.base.signals import Signals
from reeflog.cli.flags import Parsed, pass_reader
from reeflog.cli.output import conclude, note, report
from reeflog.decoding import load_idls
from reeflog.delivery.bookmarks import BookmarkCursor
from reeflog.journal.reader import Channel, Reader


def _name(text: str) -> str:
    if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", text.lower()):
        raise ValueError(
            "is not valid; give up to 63 letters, digits and _, starting with neither a digit "
            "nor pg_"
        )
    return text.lower()  # As SQL reads a name without quotes.


NAME = Parsed("text", _name)


@click.command()
@pass_reader
@click.option(
    "--to",
    metavar="URL",
    envvar="REEFLOG_SINK_URL",
    help="postgresql://... (or REEFLOG_SINK_URL, which keeps a password off the command line).",
)
@click.option("--schema", default="reeflog", show_default=True, type=NAME, help="For tables.")
@click.option("--idl", metavar="FILE", multiple=True, help="Add its tables. May be repeated.")
@click.option("--settled", is_flag=True, help="Only finalized events, in chain order.")
@click.option("--rebuild", is_flag=True, help="First decode all that the journal keeps again.")
@click.option("--once", is_flag=True, help="Stop when caught up, or at the first failure.")
@click.option("--name", type=NAME, help="Of the journal's bookmark.  [default: the schema]")
@click.option("--forget", type=NAME, metavar="NAME", help="Drop a bookmark, and do no more.")
def sink(
    reader: Reader,
    to: str | None,
    schema: str,
    idl: tuple[str, ...],
    settled: bool,
    rebuild: bool,
    once: bool,
    name: str | None,
    forget: str | None,
) -> None:
    """Keep typed tables in PostgreSQL up to date, until signalled.

    Pruning waits for it until its bookmark is forgotten.
    """
    if forget:
        BookmarkCursor(reader.db, "sink", forget).forget()
        report({"forgotten": forget})
        return
    if to is None:
        raise Refused("sink: no database was given; give --to URL, or set REEFLOG_SINK_URL")
    require_extra("sink", "postgres", "psycopg")
    from reeflog.delivery.postgres.sink import Sink
    from reeflog.delivery.postgres.store import conninfo_of

    channel: Channel = "settled" if settled else "events"
    bookmark = BookmarkCursor(reader.db, "sink", name or schema, channel)
    program = click.get_current_context().params["program"] or reader.program
    writer = Sink(reader, bookmark, load_idls(idl, program), schema, note)
    with bookmark.alone():
        done = writer.run(conninfo_of(to), rebuild, once, Signals())
    conclude(done, done.error if once else None)
