"""The kinds of value that flags take, and the flags that several commands share."""

import re
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, TypeVar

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


def _refuse(param: click.Parameter | None, shown: str, problem: str) -> NoReturn:
    name = param.opts[0] if isinstance(param, click.Option) else "argument"
    raise Refused(f"{name} {quote(shown)} {problem}")


class Whole(click.ParamType[int]):
    name = "n"

    def __init__(self, least: int, most: int) -> None:
        self._range = range(least, most + 1)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value).rstrip(LINE_END)
        if not re.fullmatch("[0-9]{1,30}", text) or int(text) not in self._range:
            bounds = f"from {self._range[0]} to {self._range[-1]}"
            _refuse(param, urls.mask(text), f"is not valid; give a whole number {bounds}")
        return int(text)


class _Address(click.ParamType[str]):
    name = "address"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not is_address(address := str(value).strip()):
            _refuse(param, urls.mask(value), "is not an address; give 32 bytes in base58")
        return address


class Url(click.ParamType[str]):
    name = "url"

    def __init__(self, schemes: tuple[str, ...]) -> None:
        self._schemes = schemes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return urls.check(value.rstrip(LINE_END), self._schemes)
        except ValueError as error:
            _refuse(param, urls.redact(value), f"cannot be dialled: {error}")


class _When(click.ParamType[T]):
    def __init__(self, name: str, parse: Callable[[str, float], T]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> T:
        try:
            return self._parse(value, time.time())
        except ValueError as error:
            _refuse(param, urls.mask(value), str(error))


COUNT = Whole(0, COUNT_MAX)
SECONDS = Whole(0, SECONDS_MAX)
SLOT = Whole(0, moments.SLOT_MAX)
MOMENT = _When("when", moments.parse)
TIME = _When("time", moments.parse_time)
ADDRESS = _Address()
HTTP_URL = Url(urls.HTTP)
WS_URL = Url(urls.WEBSOCKET)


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
settings_options = together(
    _db(None),
    click.option(
        "--settings",
        "path",
        envvar="REEFLOG_SETTINGS",
        metavar="FILE",
        help="A TOML file of endpoints and defaults (or REEFLOG_SETTINGS).",
    ),
)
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
    _setting("--audit", click.Choice(["index", "blocks"]), "What proves a slot."),
    _setting("--repair-every", SECONDS, "Seconds between audits of the live edge."),
    _setting("--repair-pages", COUNT, "Pages of one audit before it yields to newer slots."),
    _setting("--repair-lookback", COUNT, "Proven slots that each audit reads again."),
    _setting("--payload-limit", COUNT, "Payloads queued at once; 0 leaves them to `hydrate`."),
    _setting("--seal-every", SECONDS, "Seconds between passes of the sealer."),
    _setting("--reorg-every", SECONDS, "Seconds between checks for a rollback."),
    _setting("--reorg-limit", COUNT, "Events that one check asks about."),
    _setting("--reorg-lookback", COUNT, "Slots that one check looks back."),
    _setting("--hydrators", Whole(0, HYDRATORS_MAX), "Hydrator processes."),
    content_options,
    click.option("--webhook-config", metavar="FILE", help="Push to these targets."),
    _setting("--webhook-every", SECONDS, "The longest wait between pushes, in seconds."),
    _setting("--webhook-limit", COUNT, "Items in one push to one target."),
    click.option("--event-log", metavar="FILE", help="[default: <db>.events.log]"),
    click.option("--listen", metavar="HOST:PORT", help="Serve /metrics and /healthz."),
)
