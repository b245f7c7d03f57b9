"""The kinds of value that flags take, and the flags that several commands share."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

import click

from reeflog.base import moments, urls
from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.base.settings import COUNT_MAX, DEFAULT_DB, HYDRATORS_MAX, SECONDS_MAX, Options
from reeflog.base.text import quote
from reeflog.journal.reader import Reader

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

LINE_END = "\r\n"  # A script saved on Windows leaves a CR on the last word of each line.


@dataclass
class Parsed(click.ParamType[T]):
    """`parse` raises ValueError with the rest of a sentence that begins with the flag's value."""

    name: str
    parse: Callable[[str], T]
    hide_secrets: Callable[[str], str] = urls.mask

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> T:
        text = str(value).rstrip(LINE_END)
        try:
            return self.parse(text)
        except ValueError as error:
            flag = param.opts[0] if isinstance(param, click.Option) else "argument"
            raise Refused(f"{flag} {quote(self.hide_secrets(text))} {error}") from None


def whole(least: int, most: int) -> Parsed[int]:
    def parse(text: str) -> int:
        if not (re.fullmatch("[0-9]{1,30}", text) and least <= int(text) <= most):
            raise ValueError(f"is not valid; give a whole number from {least} to {most}")
        return int(text)

    return Parsed("n", parse)


def url(schemes: tuple[str, ...]) -> Parsed[str]:
    def parse(text: str) -> str:
        try:
            return urls.check(text, schemes)
        except ValueError as error:
            raise ValueError(f"cannot be dialled: {error}") from None

    return Parsed("url", parse, urls.redact)


def _address(text: str) -> str:
    if not is_address(text.strip()):
        raise ValueError("is not an address; give 32 bytes in base58")
    return text.strip()


COUNT = whole(0, COUNT_MAX)
SECONDS = whole(0, SECONDS_MAX)
SLOT = whole(0, moments.SLOT_MAX)
MOMENT = Parsed("when", lambda text: moments.parse(text, time.time()))
TIME = Parsed("time", lambda text: moments.parse_time(text, time.time()))
ADDRESS = Parsed("address", _address)
AUDIT = click.Choice(["index", "blocks"], case_sensitive=False)
HTTP_URL = url(urls.HTTP)
WS_URL = url(urls.WEBSOCKET)


def start_of(since: moments.Moment | None, since_slot: int | None) -> moments.Moment | None:
    """For a command that takes both --since and --since-slot."""
    if since and since_slot is not None:
        raise Refused("--since and --since-slot both say where to start; keep one")
    require_past(since)
    return since if since_slot is None else moments.Slot(since_slot)


def require_past(since: moments.Moment | None) -> None:
    if isinstance(since, moments.Time) and since.seconds > time.time() + 1:
        raise Refused(f"--since {since} is in the future; a time with no zone is read as UTC")


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            option(command)
        return command

    return decorate


def _db(default: str | None) -> Callable[[F], F]:
    text = f"The journal (or REEFLOG_DB).  [default: {DEFAULT_DB}]"
    return click.option("--db", envvar="REEFLOG_DB", default=default, metavar="FILE", help=text)


def _setting(flag: str, kind: click.ParamType[Any], text: str) -> Callable[[F], F]:
    """It has no default here, so that the settings file shows through when it is not given."""
    default = getattr(Options(), flag.lstrip("-").replace("-", "_"))
    return click.option(flag, type=kind, help=f"{text}  [default: {default}]")


program_option = click.option(
    "--program", type=ADDRESS, help="Refuse unless the journal watches this address."
)
since_option = click.option(
    "--since", type=MOMENT, help="From this date or ISO time (UTC), age (2h, 7d) or slot."
)
until_option = click.option(
    "--until", type=MOMENT, help="Up to this moment, which is itself left out."
)
journal_option = together(_db(DEFAULT_DB))
db_option = together(journal_option, program_option)


def pass_reader(command: Callable[..., None]) -> Callable[..., None]:
    """Add --db and --program, and give the command that journal, open, as its first argument."""

    @db_option
    @wraps(command)
    def run(db: str, program: str | None, **flags: Any) -> None:
        _, _, name = click.get_current_context().command_path.partition(" ")
        with Reader(db) as reader:
            reader.db.require_watched(program, name)
            command(reader, **flags)

    return run


# These give keyword arguments for `load_settings`.
settings_option = click.option(
    "--settings",
    "path",
    envvar="REEFLOG_SETTINGS",
    metavar="FILE",
    help="A TOML file of endpoints and defaults (or REEFLOG_SETTINGS).",
)
settings_options = together(_db(None), settings_option)
rpc_options = together(
    settings_options,
    program_option,
    click.option("--rpc", type=HTTP_URL, help="The node.  [default: the daemon's, or mainnet]"),
)
content_options = together(
    click.option("--accounts", is_flag=True, help="Fetch every event's envelope."),
    click.option("--owners", is_flag=True, help="Also fetch the owner of each account."),
    click.option("--account-data", is_flag=True, help="Also fetch each account's bytes."),
)
start_options = together(
    rpc_options,
    click.option("--ws", type=WS_URL, help="The socket.  [default: derived from --rpc]"),
    click.option("--grpc", type=HTTP_URL, help="Yellowstone; token in REEFLOG_GRPC_TOKEN."),
    click.option("--seconds", type=SECONDS, help="Stop after this long.  [default: never]"),
    _setting("--drain-seconds", SECONDS, "How long a stop may wait for work in flight."),
    _setting("--audit", AUDIT, "What proves a slot."),
    _setting("--repair-every", SECONDS, "Seconds between audits of the live edge."),
    _setting("--repair-pages", COUNT, "Pages of one audit before it yields to newer slots."),
    _setting("--repair-lookback", COUNT, "Proven slots that each audit reads again."),
    _setting("--payload-limit", COUNT, "Payloads queued at once; 0 leaves them to `hydrate`."),
    _setting("--seal-every", SECONDS, "Seconds between passes of the sealer."),
    _setting("--reorg-every", SECONDS, "Seconds between checks for a rollback."),
    _setting("--reorg-limit", COUNT, "Events that one check asks about."),
    _setting("--reorg-lookback", COUNT, "Slots that one check looks back."),
    _setting("--hydrators", whole(0, HYDRATORS_MAX), "Hydrator processes."),
    content_options,
    click.option("--webhook-config", metavar="FILE", help="Push to these targets."),
    _setting("--webhook-every", SECONDS, "The longest wait between pushes, in seconds."),
    _setting("--webhook-limit", COUNT, "Items in one push to one target."),
    click.option("--event-log", metavar="FILE", help="[default: <db>.events.log]"),
    click.option("--listen", metavar="HOST:PORT", help="Serve /metrics and /healthz."),
)
