"""The listening socket, TLS, and the server's start and stop."""

import logging
import resource
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import closing

import uvicorn

from reeflog.api.access import Access
from reeflog.api.app import build_app
from reeflog.api.gate import CONNECTIONS_MAX
from reeflog.api.pings import PingingProtocol
from reeflog.api.served import ServedJournal
from reeflog.base.errors import Refused
from reeflog.base.settings import DEFAULT_API_LISTEN, Settings, parse_listen
from reeflog.base.signals import Signals

MESSAGE_MAX_BYTES = 2**14
KEEP_ALIVE_S = 75  # Above a client's own, so that it is the client that closes.
STALLED_S = 60
STOP_WAIT_S = 1
SOCKETS_MAX = 4 * CONNECTIONS_MAX  # With those that are idle between requests.


class Server(uvicorn.Server):
    """It listens from the moment that it is made."""

    def __init__(self, settings: Settings, stops: Callable[[], bool] = lambda: False) -> None:
        self._stops = stops
        host, port = parse_listen(settings.api_listen or DEFAULT_API_LISTEN)
        access, tls = Access(settings, host), _tls(settings)
        self._journal = ServedJournal(settings.db)
        self.app = build_app(self._journal, access, settings.api_idls)
        self._listener = _listen(host, port)
        shown = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{shown}:{self._listener.getsockname()[1]}"
        super().__init__(
            uvicorn.Config(
                self.app,
                http="h11",
                ws=PingingProtocol,
                ws_max_size=MESSAGE_MAX_BYTES,
                ws_ping_interval=None,
                ws_per_message_deflate=False,
                lifespan="off",
                # Below this level uvicorn logs each socket's URL, and with it the token.
                log_level=logging.ERROR,
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                limit_concurrency=SOCKETS_MAX,
                timeout_keep_alive=KEEP_ALIVE_S,
                timeout_graceful_shutdown=STOP_WAIT_S,
                ssl_context_factory=(lambda *_: tls) if tls else None,
            )
        )

    def run_until_stopped(self) -> None:
        with closing(self._journal), self._listener:
            self.run([self._listener])
        if self._journal.watcher.failure:
            raise self._journal.watcher.failure

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._journal.watcher.start()
        await super().startup(sockets)

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._journal.watcher.is_stopped or self._stops()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._journal.watcher.stop()
        await super().shutdown(sockets)


def serve(settings: Settings, say: Callable[[str], None]) -> None:
    # For a signal that comes before uvicorn listens for it, and the one it raises on its way out.
    signals = Signals()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2 * SOCKETS_MAX, hard)), hard))
    server = Server(settings, lambda: signals.stopping)
    say(f"serving {settings.db} at {server.url}")
    server.run_until_stopped()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise Refused(
            f"serve: cannot listen on {host}:{port}: {error.strerror}; give another --listen"
        ) from None
    # Connections inherit these. The last two drop a client that has vanished or stopped reading.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_S * 1000)
    return listener


def _tls(settings: Settings) -> ssl.SSLContext | None:
    certificate, key = settings.api_tls_certificate, settings.api_tls_key
    if not (certificate and key):
        if certificate or key:
            raise Refused("serve: TLS needs both --tls-certificate and --tls-key; give the other")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise Refused(
            f"serve: cannot use the certificate {certificate} with the key {key}: "
            f"{error.strerror}; give PEM files that belong together, with no passphrase"
        ) from None
    return context
