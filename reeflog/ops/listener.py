"""`--listen`: /metrics and /healthz, served by threads of the journal process.

A request reads the journal as any other reader does, through a connection of its own. So it never
waits for the journal's loop, nor the loop for it, and it is answered when the loop is stuck.
"""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

import msgspec
from prometheus_client import Metric, generate_latest

from reeflog.base.clock import Clock
from reeflog.base.errors import ReeflogError, Refused
from reeflog.base.eventlog import off_event, on_event
from reeflog.base.settings import parse_listen
from reeflog.base.text import quote
from reeflog.journal.database import open_to_read
from reeflog.ops import health, metrics
from reeflog.ops.facts import Facts, gather

CLIENT_TIMEOUT_S = 5
CLIENTS_MAX = 32
STOP_WITHIN_S = 0.1

TEXT = "text/plain; charset=utf-8"
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class Reply(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@contextmanager
def serving(listen: str, db_path: str) -> Iterator[str]:
    """Gives the address that was bound, which tells the port if 0 was asked for."""
    server = _bind(listen, db_path)
    threading.Thread(target=server.serve_forever, args=[STOP_WITHIN_S], daemon=True).start()
    on_event(server.events)
    try:
        host, port, *_ = server.socket.getsockname()
        yield f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    finally:
        off_event(server.events)
        server.shutdown()
        server.server_close()


def require_free(listen: str, db_path: str) -> None:
    _bind(listen, db_path).server_close()


def _bind(listen: str, db_path: str) -> "_Server":
    try:
        return _Server(*parse_listen(listen), db_path)
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "that is no host name"
        raise Refused(
            f"cannot listen on {quote(listen)}: {why}; give --listen a free port of this machine"
        ) from None


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = CLIENTS_MAX

    def __init__(self, host: str, port: int, db_path: str) -> None:
        self.events = metrics.EventMetrics()
        self._db_path = db_path
        self._reading = threading.Lock()  # Many scrapers take no more of the loop's CPU than one.
        self._places = threading.Semaphore(CLIENTS_MAX)
        self.address_family, *_, address = socket.getaddrinfo(host, port)[0]
        super().__init__(address, _Handler)  # type: ignore[arg-type]

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError):
                super().finish_request(request, client_address)
        finally:
            self._places.release()

    def answer(self, path: str) -> Reply:
        page = {"/metrics": self._metrics, "/healthz": _healthz}.get(path.partition("?")[0])
        if page is None:
            return Reply(HTTPStatus.NOT_FOUND, TEXT, b"try /metrics or /healthz\n")
        try:
            with self._reading, closing(open_to_read(self._db_path)) as db:
                return page(gather(db, Clock().wall_ms()))
        except (ReeflogError, OSError) as error:
            return Reply(
                HTTPStatus.SERVICE_UNAVAILABLE, TEXT, f"{error}\n".encode(errors="replace")
            )

    def _metrics(self, facts: Facts) -> Reply:
        collected = _Collected([*metrics.families(facts), *self.events.families()])
        return Reply(HTTPStatus.OK, EXPOSITION, generate_latest(collected))


def _healthz(facts: Facts) -> Reply:
    causes = health.judge(facts)
    body = json.dumps(msgspec.to_builtins(health.report(facts, causes)), sort_keys=True) + "\n"
    status = HTTPStatus.SERVICE_UNAVAILABLE if causes else HTTPStatus.OK
    return Reply(status, "application/json", body.encode())


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = CLIENT_TIMEOUT_S

    def do_HEAD(self) -> None:
        self._send_head(self.server.answer(self.path))

    def do_GET(self) -> None:
        reply = self.server.answer(self.path)
        self._send_head(reply)
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape is no news."""

    def _send_head(self, reply: Reply) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
