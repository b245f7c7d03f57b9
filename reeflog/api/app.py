"""The routes, put together."""

from collections.abc import Sequence

from litestar import Litestar
from litestar.datastructures import CacheControlHeader
from litestar.di import Provide

from reeflog.api import addresses, consumers, errors, feeds, lookups, openapi, solana, views
from reeflog.api.access import Access
from reeflog.api.gate import Gate
from reeflog.api.served import ServedJournal

BODY_MAX_BYTES = 2**20


def build_app(journal: ServedJournal, access: Access, idl_paths: Sequence[str]) -> Litestar:
    app = Litestar(
        [
            route
            for module in (feeds, consumers, addresses, lookups, solana)
            for route in module.ROUTES
        ],
        dependencies={
            "journal": _always(journal),
            "cursors": _always(consumers.CursorStore(journal)),
            "views": _always(views.Views(idl_paths, journal.program)),
            "of_any_address": Provide(views.of_any_address),
            "wants": Provide(views.wants),
            "pager": Provide(feeds.pager),
        },
        middleware=[Gate(access)],
        exception_handlers={Exception: errors.respond},
        cache_control=CacheControlHeader(no_store=True),
        request_max_body_size=BODY_MAX_BYTES,
        openapi_config=openapi.CONFIG,
        logging_config=None,
        debug=False,
    )
    openapi.complete(app.openapi_schema)
    return app


def _always(value: object) -> Provide:
    return Provide(lambda: value, sync_to_thread=False)
