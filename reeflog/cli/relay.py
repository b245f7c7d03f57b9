"""`relay`."""

import asyncio
import re
from typing import Any

import click

from reeflog.base.errors import Refused
from reeflog.base.settings import require_extra
from reeflog.base.signals import Signals
from reeflog.cli.flags import COUNT, Parsed, pass_reader, url
from reeflog.cli.output import conclude, note, report
from reeflog.cli.tail import view_of, view_options
from reeflog.delivery.bookmarks import BookmarkCursor
from reeflog.journal.reader import Channel, Reader

NAME_MAX_CHARS = 100


def _name(text: str) -> str:
    if len(text) > NAME_MAX_CHARS or not re.fullmatch(r"(?a)[\w-]+(\.[\w-]+)*", text):
        raise ValueError(
            f"is not valid; give up to {NAME_MAX_CHARS} letters, digits, - and _, in words joined "
            "by dots"
        )
    return text


NAME = Parsed("text", _name)


@click.command()
@pass_reader
@click.option(
    "--nats",
    type=url(("nats", "tls")),
    envvar="REEFLOG_NATS_URL",
    help="The server (or REEFLOG_NATS_URL, which keeps a password off the command line).",
)
@click.option("--subject", type=NAME, help="[default: reeflog.<program>.<channel>]")
@click.option("--name", type=NAME, help="Of the cursor.  [default: the subject]")
@click.option("--after", type=COUNT, help="Start after this id, whatever the cursor says.")
@click.option("--once", is_flag=True, help="Stop when caught up, or at the first failure.")
@click.option("--forget", type=NAME, metavar="NAME", help="Drop a cursor, and do no more.")
@view_options
def relay(
    reader: Reader,
    nats: str | None,
    subject: str | None,
    name: str | None,
    after: int | None,
    once: bool,
    forget: str | None,
    settled: bool,
    **wants: Any,
) -> None:
    """Publish events and retractions to NATS JetStream, in order, until signalled.

    Its cursor is kept in the journal, and pruning waits for it until it is forgotten.
    """
    if forget:
        BookmarkCursor(reader.db, "relay", forget).forget()
        report({"forgotten": forget})
        return
    if nats is None:
        raise Refused("relay: no server was given; give --nats nats://HOST:4222")
    require_extra("relay", "nats", "nats")
    from reeflog.delivery.nats.relay import relay as publish

    channel: Channel = "settled" if settled else "events"
    subject = subject or f"reeflog.{reader.program or reader.journal_id}.{channel}"
    store = BookmarkCursor(reader.db, "relay", name or subject, channel)
    view, signals = view_of(reader.db, **wants), Signals()
    with store.alone():
        done = asyncio.run(publish(reader, view, store, after, nats, subject, once, signals, note))
    conclude(done, done.error if once else None)
