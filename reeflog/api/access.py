"""Who may read, and who may write."""

import hashlib
import hmac
import ipaddress
import os
import re
from typing import Any, Literal
from urllib.parse import urlsplit

from litestar.connection import ASGIConnection
from litestar.enums import ScopeType

from reeflog.api.errors import ApiError
from reeflog.base.errors import Refused
from reeflog.base.settings import Settings

Right = Literal["read", "write"]
Connection = ASGIConnection[Any, Any, Any, Any]

TOKEN_MIN_CHARS = 16
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]+")


class Access:
    def __init__(self, settings: Settings, host: str) -> None:
        shared = os.environ.get("REEFLOG_API_TOKEN")
        sources: list[tuple[str, Right, tuple[str, ...]]] = [
            ("api_read_tokens", "read", settings.api_read_tokens),
            ("api_write_tokens", "write", settings.api_write_tokens),
            ("REEFLOG_API_TOKEN", "write", (shared,) if shared else ()),
        ]
        self._digests = [
            (_digest(_checked(token.strip(), source)), right)
            for source, right, tokens in sources
            for token in tokens
        ]
        self._is_open = settings.api_no_token
        if self._is_open and self._digests:
            raise Refused("serve: --no-token was given, and so was a token; keep one")
        if self._is_open and not _is_loopback(host):
            raise Refused(f"serve: --no-token is for loopback only, and {host} is not; set a token")
        if not (self._is_open or self._digests):
            raise Refused(
                "serve: no token is set; export REEFLOG_API_TOKEN=$(openssl rand -hex 24), set "
                "api_read_tokens or api_write_tokens, or give --no-token on loopback"
            )

    def require(self, connection: Connection, right: Right) -> None:
        if self._is_open:
            return _require_local(connection)
        # Digests have one length, and all are compared, so the time taken says nothing of a token.
        given = _digest(_token_of(connection))
        rights = {its for digest, its in self._digests if hmac.compare_digest(digest, given)}
        if not rights:
            raise ApiError(
                "unauthorized",
                "the token is missing or unknown; send `Authorization: Bearer TOKEN`",
            )
        if right == "write" and right not in rights:
            raise ApiError("forbidden", "this token may only read; use one that may write")
        return None


def _token_of(connection: Connection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    # Solana's clients take a URL and no headers. A query reads `+` as a space.
    if connection.scope["type"] == ScopeType.WEBSOCKET:
        return str(connection.query_params.get("token", "")).replace(" ", "+")
    return ""


def _require_local(connection: Connection) -> None:
    """Otherwise any web page could reach loopback, through the browser of someone on this box."""
    headers = connection.headers
    try:
        urls = (f"//{headers.get('host', '')}", headers.get("origin", "//localhost"))
        is_local = all(_is_loopback(urlsplit(url).hostname or "") for url in urls)
    except ValueError:
        is_local = False
    if not is_local:
        raise ApiError("forbidden", "with no token, Host and Origin must be loopback; set a token")


def _checked(token: str, source: str) -> str:
    if len(token) < TOKEN_MIN_CHARS or not _TOKEN.fullmatch(token):
        raise Refused(
            f"serve: a token in {source} is not valid; give at least {TOKEN_MIN_CHARS} letters, "
            "digits and ._~+/=-, such as the output of `openssl rand -hex 24`"
        )
    return token


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
