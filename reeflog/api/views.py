"""The query's options and filters, made into the same View that `tail` reads with."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from litestar.di import NamedDependency
from litestar.params import QueryParameter

from reeflog.api.errors import ApiError
from reeflog.base.errors import Refused
from reeflog.base.text import quote
from reeflog.decoding import Decoder, load_idls
from reeflog.delivery.views import make_view
from reeflog.journal.reader import Reader, View

VALUES_MAX = 100
DECODERS_KEPT = 32
_OUTCOMES = ["succeeded", "failed"]


class Wants(msgspec.Struct, frozen=True):
    """The fields are arguments of `make_view`."""

    logs: bool = True
    with_accounts: bool = False
    transfers: bool = False
    idl: tuple[str, ...] = ()
    address: tuple[str, ...] = ()
    outcome: str | None = None
    invoked: str | None = None
    log_contains: str | None = None
    event: tuple[str, ...] = ()
    instruction: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    where: tuple[str, ...] = ()


class Views:
    """A client names an IDL by its file's stem, and can reach only those in the settings."""

    def __init__(self, idl_paths: Sequence[str], program: str | None) -> None:
        self._paths = {Path(path).stem: path for path in idl_paths}
        if len(self._paths) < len(idl_paths):
            raise Refused("serve: two files of api_idls have the same name; rename one")
        self._program = program
        self._decoder = lru_cache(DECODERS_KEPT)(self._load)
        for name in self._paths:  # A bad file stops the start, and not some later request.
            self._decoder((name,))

    def of(self, wants: Wants, reader: Reader) -> View:
        options = msgspec.structs.asdict(wants)
        names = tuple(sorted(set(options.pop("idl"))))
        return make_view(reader.db, decoder=self._decoder(names) if names else None, **options)

    def _load(self, names: tuple[str, ...]) -> Decoder:
        for name in names:
            if name not in self._paths:
                known = ", ".join(self._paths) or "none; list their files in api_idls"
                raise ApiError(
                    "not_found", f"there is no IDL {quote(name)}; the server has {known}"
                )
        return load_idls([self._paths[name] for name in names], self._program)


def limited(**constraints: Any) -> dict[str, Any]:
    """For an optional parameter, whose constraints Litestar checks but does not document."""
    return {**constraints, "schema_extra": constraints}


def _about(text: str) -> QueryParameter:
    return QueryParameter(description=text)


def _any_of(text: str) -> QueryParameter:
    return QueryParameter(description=f"{text} May be repeated.", **limited(max_items=VALUES_MAX))


async def of_any_address(
    logs: Annotated[bool, _about("False leaves out the logs, and does not wait for them.")] = True,
    with_accounts: Annotated[bool, _about("Wait for each event's envelope.")] = False,
    transfers: Annotated[bool, _about("Add `entries`, `transfers` and `memos`.")] = False,
    idl: Annotated[list[str] | None, _any_of("Add `decoded`, by the server's IDL.")] = None,
    outcome: Annotated[str | None, QueryParameter(schema_extra={"enum": _OUTCOMES})] = None,
    invoked: Annotated[str | None, _about("Only events in which this program ran.")] = None,
    log_contains: Annotated[str | None, _about("Only events with this in a log line.")] = None,
    event: Annotated[list[str] | None, _any_of("Only with this decoded event.")] = None,
    instruction: Annotated[list[str] | None, _any_of("Only with this instruction.")] = None,
    mentions: Annotated[list[str] | None, _any_of("Only with an item that names this.")] = None,
    where: Annotated[list[str] | None, _any_of("Only with an item whose field is so.")] = None,
) -> Wants:
    return Wants(
        logs=logs,
        with_accounts=with_accounts,
        transfers=transfers,
        idl=tuple(idl or ()),
        outcome=outcome,
        invoked=invoked,
        log_contains=log_contains,
        event=tuple(event or ()),
        instruction=tuple(instruction or ()),
        mentions=tuple(mentions or ()),
        where=tuple(where or ()),
    )


async def wants(
    of_any_address: NamedDependency[Wants],
    address: Annotated[list[str] | None, _any_of("Only events that matched this.")] = None,
) -> Wants:
    return msgspec.structs.replace(of_any_address, address=tuple(address or ()))
