"""Reading a webhook config. Whatever is wrong with it is refused before any connection."""

import base64
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta

from reeflog.base import urls
from reeflog.base.configfile import read_json, to_struct
from reeflog.base.errors import Refused
from reeflog.base.settings import COUNT_MAX, Count, Text
from reeflog.base.text import quote
from reeflog.delivery.views import make_filter, make_view, several
from reeflog.journal.database import Database
from reeflog.journal.reader import PAGE_ROWS_MAX, PRUNED, View
from reeflog.journal.webhooks import deliveries
from reeflog.messages.webhooks import Enrol, Start, Target

TARGETS_MAX = 50  # Each costs the pusher some open files, of the 1,024 that a process often has.
ID_MAX_CHARS = 200
STANDARD_PREFIX = "whsec_"

_SECRET_KEYS = ("secret", "previous_secret")


class _File(msgspec.Struct):
    targets: list[Any]


class _Target(msgspec.Struct):
    id: str
    url: str
    secret: str
    timeout_ms: Annotated[int, Meta(ge=1, le=3_600_000)] = 5000
    dead_letter_after: Count = 5
    batch: Annotated[int, Meta(ge=1, le=PAGE_ROWS_MAX)] | None = None
    settled: bool = False
    start: str | Annotated[int, Meta(ge=1, le=COUNT_MAX)] = "earliest"
    with_accounts: bool = False
    transfers: bool = False
    filter: dict[str, Any] = {}
    idl: Text | tuple[Text, ...] = ()
    standard_webhooks: bool = False
    previous_secret: str | None = None


class _Filter(msgspec.Struct):
    address: str | tuple[str, ...] = ()
    outcome: str | None = None
    invoked: str | None = None
    log_contains: str | None = None
    event: str | tuple[str, ...] = ()
    instruction: str | tuple[str, ...] = ()
    mentions: str | tuple[str, ...] = ()
    where: str | tuple[str, ...] = ()


def load_targets(path: str, db: Database) -> list[Target]:
    return read_targets(path, db.fact("program"), db)


def read_targets(path: str, program: str | None, db: Database | None = None) -> list[Target]:
    """Without a journal, no target has a cursor to be checked against."""
    where = f"webhook config {path}"
    tables = to_struct(read_json(path, "webhook config"), _File, where, ["targets"]).targets
    if len(tables) > TARGETS_MAX:
        raise Refused(f"{where} has {len(tables)} targets; the most is {TARGETS_MAX}")
    targets: list[Target] = []
    for number, table in enumerate(tables, start=1):
        here = f"{where}, target {number}"
        # An id is read unstripped, as a secret is, so that a leading space can be refused.
        given = to_struct(table, _Target, here, ["id", *_SECRET_KEYS])
        try:
            target = _checked(given, Path(path).absolute().parent)
            _check_beside(target, targets)
            if db is not None:
                check_binding(target, db)
            view_of(target, db, program)
        except Refused as error:
            raise Refused(f"{here}: {error}") from None
        targets.append(target)
    return targets


def view_of(target: Target, db: Database | None, program: str | None) -> View:
    view = make_view(
        db,
        program=program,
        with_accounts=target.with_accounts,
        transfers=target.transfers,
        idl=target.idl,
        **msgspec.structs.asdict(target.filter),
    )
    return replace(view, reverted=False, skips=False)


def check_binding(target: Target, db: Database) -> None:
    """A cursor says what one receiver has had of one channel, and means nothing for another."""
    known = deliveries.enrolled_url(db, target.id)
    at = deliveries.cursor(db, target.id, "event")
    made = f"the cursor of id {quote(target.id)} was made for"
    if known is None or at is None:
        edge = db.fact(PRUNED[target.channel]) or 0
        if isinstance(target.start, int) and target.start <= edge:
            raise Refused(f"start = {target.start} is pruned; the earliest kept is {edge + 1}")
    elif known[1] != urls.fingerprint(target.url):
        url = urls.redact(target.url)
        hidden = " (they differ in a part that is not shown)" if url == known[0] else ""
        raise Refused(f"{made} url {known[0]}, not {url}{hidden}; give the new URL a new id")
    elif at.channel != target.channel:
        raise Refused(f"{made} the {at.channel} channel, not {target.channel}; use a new id")


def enrolment(target: Target) -> Enrol:
    url = target.url
    return Enrol(target.id, urls.redact(url), urls.fingerprint(url), target.channel, target.start)


def _checked(given: _Target, directory: Path) -> Target:
    if not given.secret.strip():
        raise Refused("secret is empty; give the one that the receiver checks")
    wanted = to_struct(given.filter, _Filter, "filter", ["log_contains"])  # Outer spaces count.
    return Target(
        id=_id(given.id),
        url=_url(given.url),
        secret=given.secret,
        timeout_ms=given.timeout_ms,
        dead_letter_after=given.dead_letter_after,
        batch=given.batch,
        channel="settled" if given.settled else "events",
        start=_start(given.start),
        with_accounts=given.with_accounts,
        transfers=given.transfers,
        filter=make_filter(**msgspec.structs.asdict(wanted)),
        idl=tuple(str(directory / each) for each in several(given.idl)),
        standard_keys=_standard_keys(given),
    )


def _id(text: str) -> str:
    if not re.fullmatch(r"[!-~][\t -~]*", text) or len(text) > ID_MAX_CHARS:
        raise Refused(
            f"id {quote(urls.mask(text))} cannot go in a header; use 1 to {ID_MAX_CHARS} "
            "printable ASCII characters, and no white space at the start"
        )
    return text.rstrip()


def _url(text: str) -> str:
    try:
        if not text.isascii():
            raise ValueError("it is not ASCII; percent-encode it, with the host in punycode")
        return urls.check(text, urls.HTTP)
    except ValueError as error:
        raise Refused(f"url {quote(urls.redact(text))} cannot be dialled: {error}") from None


def _start(given: str | int) -> Start:
    if isinstance(given, str) and (given := given.lower()) not in ("earliest", "latest"):
        raise Refused(
            f'start = {quote(urls.mask(given))} is not valid; give "earliest", "latest" or a number'
        )
    return cast(Start, given)


def _standard_keys(given: _Target) -> tuple[bytes, ...]:
    secrets = {key: value for key in _SECRET_KEYS if (value := getattr(given, key)) is not None}
    if given.standard_webhooks:
        return tuple(_standard_key(key, secret) for key, secret in secrets.items())
    if given.previous_secret is not None:
        raise Refused("previous_secret signs only Standard Webhooks; set standard_webhooks: true")
    return ()


def _standard_key(name: str, secret: str) -> bytes:
    encoded = secret.removeprefix(STANDARD_PREFIX).rstrip("=")
    if not re.fullmatch("[A-Za-z0-9+/]+", encoded) or len(encoded) % 4 == 1:
        raise Refused(
            f"with standard_webhooks, {name} must be {STANDARD_PREFIX} and then base64; "
            "`openssl rand -base64 32` makes the second part"
        )
    return base64.b64decode(f"{encoded}==")


def _check_beside(target: Target, others: list[Target]) -> None:
    for other in others:
        if other.id == target.id:
            raise Refused(f"id {quote(target.id)} is given twice; rename one")
        shared = other.secret == target.secret or {*other.standard_keys} & {*target.standard_keys}
        if shared and other.url != target.url:
            raise Refused(
                f"ids {quote(other.id)} and {quote(target.id)} have one secret for two URLs, so "
                "either receiver could forge requests to the other; give each its own secret"
            )
