"""The OpenAPI file: what Litestar makes of the routes, and what it cannot see in their types."""

from collections.abc import Iterator
from dataclasses import replace

from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import (
    Components,
    OpenAPI,
    OpenAPIType,
    Operation,
    Parameter,
    PathItem,
    Schema,
    SecurityScheme,
)

from reeflog import __version__
from reeflog.api.addresses import Addition, Edit
from reeflog.api.consumers import Move

PATH = "/openapi.json"
CONFIG = OpenAPIConfig(
    title="reeflog",
    version=__version__,
    # Streams are no media type of their own here, or a typed client could not count on a page.
    description="A durable mailbox for Solana transactions. With `Accept: text/event-stream`, a "
    "feed sends each of its `items` as a server-sent event.",
    use_handler_docstrings=True,
    components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
    security=[{"token": []}],
    path="/",
    render_plugins=[JsonRenderPlugin(path=PATH)],
)


def complete(document: OpenAPI) -> None:
    for body in (Addition, Edit, Move):
        (document.components.schemas or {})[body.__name__].additional_properties = False
    for route in (document.paths or {}).values():
        for operation in operations(route).values():
            for parameter in parameters(operation):
                parameter.schema = _without_null(parameter.schema)


def operations(route: PathItem) -> dict[str, Operation]:
    return {key.upper(): each for key, each in vars(route).items() if isinstance(each, Operation)}


def parameters(operation: Operation) -> Iterator[Parameter]:
    return (each for each in operation.parameters or () if isinstance(each, Parameter))


def _without_null(schema: object) -> Schema:
    """A parameter that defaults to None may be left out, but a URL has no way to say null."""
    assert isinstance(schema, Schema)
    kinds = (each for each in schema.one_of or () if isinstance(each, Schema))
    kind = next((each for each in kinds if each.type != OpenAPIType.NULL), schema)
    return replace(schema, one_of=None, type=kind.type, items=kind.items)
