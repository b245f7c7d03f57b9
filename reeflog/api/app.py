"""The routes, put together, and the OpenAPI file that describes them."""

from collections.abc import Sequence

from litestar import Litestar
from litestar.datastructures import CacheControlHeader
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from reeflog import __version__
from reeflog.api import addresses, consumers, errors, feeds, lookups, solana, views
from reeflog.api.access import Access
from reeflog.api.gate import PUBLIC_PATH, Gate
from reeflog.api.served import ServedJournal

BODY_MAX_BYTES = 2**20

_OPENAPI = OpenAPIConfig(
    title="reeflog",
    version=__version__,
    description="A durable mailbox for Solana transactions. With `Accept: text/event-stream`, "
    "a feed sends each of its `items` as a server-sent event.",
    use_handler_docstrings=True,
    components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
    security=[{"token": []}],
    path="/",
    render_plugins=[JsonRenderPlugin(path=PUBLIC_PATH)],
)


def build_app(journal: ServedJournal, access: Access, idl_paths: Sequence[str]) -> Litestar:
    return Litestar(
        [
            route
            for module in (feeds, consumers, addresses, lookups, solana)
            for route in module.ROUTES
        ],
        dependencies={
            "journal": _always(journal),
            "cursors": _always(consumers.CursorStore(journal)),
            "views": _always(views.Views(idl_paths, journal.program)),
            "content": Provide(views.content),
            "wants": Provide(views.filtered),
            "pager": Provide(feeds.pager),
        },
        middleware=[Gate(access)],
        exception_handlers={Exception: errors.respond},
        cache_control=CacheControlHeader(no_store=True),
        request_max_body_size=BODY_MAX_BYTES,
        openapi_config=_OPENAPI,
        logging_config=None,
        debug=False,
    )


def _always(value: object) -> Provide:
    return Provide(lambda: value, sync_to_thread=False)
