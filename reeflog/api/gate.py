"""What every request passes before its route: the token, the limit of connections, its query."""

from collections import Counter
from typing import Any

import msgspec
from litestar import Litestar
from litestar.connection import ASGIConnection
from litestar.enums import ScopeType
from litestar.exceptions import MethodNotAllowedException, NotFoundException
from litestar.middleware import ASGIMiddleware
from litestar.openapi.spec import Schema
from litestar.types import ASGIApp, Receive, Scope, Send

from reeflog.api import openapi, solana
from reeflog.api.access import Access, Connection
from reeflog.api.errors import STATUS, ApiError
from reeflog.base.text import quote, suggest

CONNECTIONS_MAX = 1000
_READS = ("GET", "OPTIONS")


class Gate(ASGIMiddleware):
    """It goes by the method, so a new route is guarded without asking to be."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._connections = 0

    async def handle(self, scope: Scope, receive: Receive, send: Send, next_app: ASGIApp) -> None:
        try:
            if scope["path_template"] != openapi.PATH:
                self._admit(ASGIConnection(scope))
        except ApiError as refusal:
            if scope["type"] == ScopeType.HTTP:
                raise
            return await _refuse_upgrade(send, refusal)
        self._connections += 1
        try:
            return await next_app(scope, receive, send)
        finally:
            self._connections -= 1

    def _admit(self, connection: Connection) -> None:
        scope, query = connection.scope, connection.query_params
        if scope["type"] == ScopeType.WEBSOCKET:
            self._access.require(connection, "write" if "consumer" in query else "read")
            solana.check_query(dict(query))
        else:
            self._access.require(connection, "read" if scope["method"] in _READS else "write")
            takes = _query_of(connection.app, scope["path_template"], scope["method"])
            _check_query(Counter(key for key, _ in query.multi_items()), takes)
        if self._connections >= CONNECTIONS_MAX:
            raise ApiError("busy", f"{CONNECTIONS_MAX} requests are under way; try again shortly")


def _query_of(app: Litestar, path: str, method: str) -> dict[str, bool]:
    """The keys that a route documents, and whether each may be repeated."""
    if not (route := (app.openapi_schema.paths or {}).get(path)):
        raise NotFoundException  # Or Litestar's route for any other path would answer, in HTML.
    known = openapi.operations(route)
    if method not in known:  # OPTIONS, which Litestar would answer with only some of them.
        raise MethodNotAllowedException(headers={"Allow": ", ".join(known)})
    return {
        each.name: isinstance(each.schema, Schema) and each.schema.items is not None
        for each in openapi.parameters(known[method])
        if each.param_in == "query"
    }


def _check_query(given: Counter[str], takes: dict[str, bool]) -> None:
    """A mistyped filter or cursor must not quietly give other rows."""
    for key, times in given.items():
        if key not in takes:
            near = suggest(key, takes)
            fix = f"did you mean {near}?" if near else f"it takes {', '.join(takes) or 'none'}"
            raise ApiError("invalid", f"{quote(key)} is no parameter of this route; {fix}")
        if times > 1 and not takes[key]:
            raise ApiError("invalid", f"{key} is given {times} times; give it once")


async def _refuse_upgrade(send: Any, refusal: ApiError) -> None:
    status, headers = STATUS[refusal.problem.cause], [(b"content-type", b"application/json")]
    await send({"type": "websocket.http.response.start", "status": status, "headers": headers})
    await send(
        {"type": "websocket.http.response.body", "body": msgspec.json.encode(refusal.problem)}
    )
