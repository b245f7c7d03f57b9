"""Settings: defaults, then the settings file, then flags."""

import importlib.util
import os
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from reeflog.base import urls
from reeflog.base.configfile import plain_key, read_toml, to_struct
from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.base.text import quote

MAINNET_RPC = "https://api.mainnet-beta.solana.com"
DEFAULT_DB = "reeflog.db"
DEFAULT_API_LISTEN = "127.0.0.1:8420"
COUNT_MAX = 2**63 - 1
SECONDS_MAX = 2**31 - 1
HYDRATORS_MAX = 64

Count = Annotated[int, Meta(ge=0, le=COUNT_MAX)]
Seconds = Annotated[int, Meta(ge=0, le=SECONDS_MAX)]
Text = Annotated[str, Meta(min_length=1)]

_ENDPOINT_KEYS = ("rpc", "ws", "grpc", "token")
_SCHEMES = {"rpc": urls.HTTP, "ws": urls.WEBSOCKET, "grpc": urls.HTTP}


class Endpoint(msgspec.Struct, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=64)] = "default"
    rpc: str
    ws: str | None = None
    grpc: str | None = None
    token: Text | None = None
    calls_per_second: Annotated[float, Meta(ge=0.01, le=1e6)] | None = None
    batch: Annotated[int, Meta(ge=1, le=100)] = 1

    def scrub(self, text: str) -> str:
        return urls.scrub(text, filter(None, (self.rpc, self.ws, self.grpc)), self.token)

    def __repr__(self) -> str:
        return f"Endpoint({self.name}, {urls.redact(self.rpc)})"


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """Everything but the endpoints. Cadences are in seconds and lookbacks in slots."""

    db: Text = DEFAULT_DB
    program: str | None = None
    audit: Literal["index", "blocks"] = "index"
    seconds: Seconds | None = None
    drain_seconds: Seconds = 10
    seal_every: Seconds = 15
    reorg_every: Seconds = 60
    reorg_limit: Count = 200
    reorg_lookback: Count = 300
    repair_every: Seconds = 5
    repair_pages: Count = 40
    repair_lookback: Count = 0
    payload_limit: Count = 500
    webhook_config: Text | None = None
    webhook_every: Seconds = 5
    webhook_limit: Count = 500
    hydrators: Annotated[int, Meta(ge=0, le=HYDRATORS_MAX)] = 1
    accounts: bool = False
    owners: bool = False
    account_data: bool = False
    event_log: Text | None = None
    listen: Text | None = None
    stall_seconds: Annotated[int, Meta(ge=1, le=SECONDS_MAX)] = 30
    timeout_seconds: Annotated[int, Meta(ge=1, le=3600)] = 10
    hydrator_calls: Annotated[int, Meta(ge=1, le=256)] = 16
    block_threshold: Count = 0
    accounts_batch: Annotated[int, Meta(ge=1, le=100)] = 100
    retain_days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
    retain_megabytes: Annotated[int, Meta(ge=1, le=2**40)] | None = None
    api_listen: Text | None = None
    api_read_tokens: tuple[str, ...] = ()
    api_write_tokens: tuple[str, ...] = ()
    api_no_token: bool = False
    api_tls_certificate: Text | None = None
    api_tls_key: Text | None = None
    api_idls: tuple[Text, ...] = ()

    @property
    def wants_envelopes(self) -> bool:
        return self.accounts or self.owners or self.account_data


class Settings(Options, frozen=True, kw_only=True):
    endpoints: tuple[Endpoint, ...]  # In order of preference.
    names_no_endpoint: bool = False  # So `endpoints` is the public one.


class _File(Options, frozen=True, kw_only=True):
    rpc: str | None = None
    ws: str | None = None
    grpc: str | None = None
    token: Text | None = None
    endpoint: tuple[Any, ...] = ()


def load_settings(path: str | None = None, **flags: Any) -> Settings:
    """A flag that is None, or a switch that is off, leaves the file's value."""
    where = f"settings file {path}"
    table = read_toml(path, "settings file") if path else {}
    if path and not table:  # Its defaults would quietly put the daemon on the public endpoint.
        raise Refused(f"{where} sets nothing; add an [[endpoint]], or do without --settings")
    if any(plain_key(key) == "endpoint" and isinstance(table[key], dict) for key in table):
        raise Refused(f"{where}: [endpoint] has single brackets; write [[endpoint]]")
    file = to_struct(table, _File, where, ["token", "api_read_tokens", "api_write_tokens"])
    given = {key: value for key, value in flags.items() if value is not None and value is not False}
    if file.program is not None and not is_address(file.program):
        raise Refused(f"{where}: program {quote(file.program)} is not 32 bytes of base58")
    merged = replace(file, **given)
    for listen in filter(None, (merged.listen, merged.api_listen)):
        parse_listen(listen)
    return Settings(
        endpoints=_with_a_stream(_endpoints(file, given, where)),
        names_no_endpoint=not ("rpc" in given or file.rpc or file.endpoint),
        **{key: getattr(merged, key) for key in Options.__struct_fields__},
    )


def require_extra(needed_by: str, extra: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise Refused(
            f"{needed_by} needs an extra that is not installed; run: pip install 'reeflog[{extra}]'"
        )


def require_transports(settings: Settings) -> None:
    if any(endpoint.grpc for endpoint in settings.endpoints):
        require_extra("gRPC", "grpc", "grpc")


def require_api() -> None:
    require_extra("serve", "api", "litestar", "uvicorn")


def parse_listen(text: str) -> tuple[str, int]:
    """HOST:PORT, where a missing host means loopback."""
    match = re.fullmatch(r"(?:(?:\[([0-9a-fA-F:]+)\]|([A-Za-z0-9.-]*)):)?([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise Refused(f"--listen {quote(text)} is not HOST:PORT; try 127.0.0.1:9464")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def _endpoints(file: _File, flags: dict[str, Any], where: str) -> list[Endpoint]:
    loose = {key: getattr(file, key) for key in _ENDPOINT_KEYS if getattr(file, key) is not None}
    if loose and file.endpoint:
        raise Refused(f"{where}: {', '.join(loose)} stands beside [[endpoint]]; move it into one")
    listed = [
        _read_endpoint(table, number, where) for number, table in enumerate(file.endpoint, start=1)
    ]
    names = [endpoint.name for endpoint in listed]
    if len(set(names)) < len(names):
        raise Refused(f"{where}: two endpoints are named {max(names, key=names.count)}; rename one")
    if not listed:
        listed = [_checked(Endpoint(**{"rpc": MAINNET_RPC, **loose}), where)]
    if "rpc" in flags:  # The file's streams and token belong to the file's node.
        listed = [Endpoint(rpc=flags["rpc"])]
    first = replace(listed[0], **{key: flags[key] for key in ("ws", "grpc") if key in flags})
    if first.grpc and first.token is None:
        first = _checked(replace(first, token=os.environ.get("REEFLOG_GRPC_TOKEN")), "--grpc")
    return [first, *listed[1:]]


def _read_endpoint(table: Any, number: int, file: str) -> Endpoint:
    where = f"{file}, endpoint {number}"
    for key in map(plain_key, table if isinstance(table, dict) else ()):
        if key in Options.__struct_fields__:
            raise Refused(
                f"{where}: {key} is a setting of the whole file, but stands below [[endpoint]]; "
                "move it above the first [[endpoint]]"
            )
    endpoint = to_struct(table, Endpoint, where, ["token"])
    if endpoint.name == "default" and number > 1:
        endpoint = replace(endpoint, name=f"endpoint-{number}")
    return _checked(endpoint, where)


def _checked(endpoint: Endpoint, where: str) -> Endpoint:
    clean = {}
    for key, schemes in _SCHEMES.items():
        if (url := getattr(endpoint, key)) is not None:
            try:
                clean[key] = urls.check(url, schemes)
            except ValueError as error:
                raise Refused(f"{where}: {key} {quote(urls.redact(url))}: {error}") from None
    token = (endpoint.token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Refused(f"{where}: the token cannot go in a header; it must be printable ASCII")
    return replace(endpoint, token=token or None, **clean)


def _with_a_stream(endpoints: list[Endpoint]) -> tuple[Endpoint, ...]:
    first, *others = endpoints
    if not any(endpoint.ws or endpoint.grpc for endpoint in endpoints):
        first = replace(first, ws=urls.socket_for(first.rpc))
    return (first, *others)
