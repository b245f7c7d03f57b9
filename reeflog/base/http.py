"""HTTP POST with a limit on the whole exchange.

The timeout of requests restarts at every byte, so a peer that drips its reply could hold a call
for ever. Here every read from the socket gets only the time that is left.
"""

import email.utils
import http.client
import io
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import requests
import urllib3

from reeflog import __version__

RETRY_AFTER_MAX_S = 3600

_deadline: ContextVar[float] = ContextVar("deadline")


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after_s: float = 0
    cut: bool = False  # The body went on past the caller's limit.


class NoReply(Exception):
    """The exchange failed. The message never holds the URL."""

    def __init__(self, reason: Literal["timeout", "transport_error"], detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Poster:
    """Posts JSON to one URL over a kept-alive connection. Follows no redirect. One per thread."""

    def __init__(self, url: str, timeout_s: float, body_max_bytes: int) -> None:
        self._timeout_s = timeout_s
        self._body_max_bytes = body_max_bytes
        self._adapter = _DeadlineAdapter()
        # Proxies and the CA bundle are read from the environment once, not on every call.
        with requests.Session() as session:
            self._options: Any = session.merge_environment_settings(url, {}, True, None, None)
        headers = {
            "Content-Type": "application/json",
            "Accept-Encoding": "gzip",
            "User-Agent": f"reeflog/{__version__}",
        }
        self._template = requests.Request("POST", url, headers).prepare()
        self._headers: dict[str, Any] = dict(self._template.headers)

    def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> Reply:
        headers = {**self._headers, **(headers or {}), "Content-Length": str(len(body))}
        deadline = time.monotonic() + self._timeout_s
        _deadline.set(deadline)
        try:
            with self._send(body=body, headers=headers) as response:
                data = response.read(self._body_max_bytes + 1)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            if time.monotonic() >= deadline:
                raise NoReply("timeout", f"no whole reply in {self._timeout_s:g} s") from None
            raise NoReply("transport_error", _root_cause(error)) from None
        wait_s = parse_retry_after(response.headers.get("Retry-After", ""), time.time())
        return Reply(response.status, data, wait_s, cut=len(data) > self._body_max_bytes)

    def close(self) -> None:
        self._adapter.close()

    @cached_property
    def _send(self) -> Callable[..., urllib3.BaseHTTPResponse]:
        """The adapter's own `send` works all this out again for every request."""
        request = self._template
        adapter: Any = self._adapter
        verify, proxies = self._options["verify"], self._options["proxies"]
        pool = adapter.get_connection_with_tls_context(request, verify, proxies)
        adapter.cert_verify(pool, request.url, verify, None)
        return partial(
            pool.urlopen,
            "POST",
            adapter.request_url(request, proxies),
            timeout=self._timeout_s,
            retries=adapter.max_retries,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
        )


def parse_retry_after(value: str, now: float) -> float:
    """The seconds that a Retry-After header asks for, or 0 if it says nothing usable."""
    wait_s = 0.0
    with suppress(ValueError, OverflowError):
        if value.replace(".", "", 1).isdecimal():
            wait_s = float(value)
        else:
            date = email.utils.parsedate_to_datetime(value)
            wait_s = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    return min(max(wait_s, 0), RETRY_AFTER_MAX_S)


def _root_cause(error: BaseException) -> str:
    # The outer exceptions quote the URL, and with it the API key.
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__


class _DeadlineReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, raw: io.RawIOBase) -> None:
        self._sock = sock
        self._raw = raw

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        left_s = _deadline.get() - time.monotonic()
        if left_s <= 0:
            raise TimeoutError
        self._sock.settimeout(left_s)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        raw: Any = self.fp.detach()
        self.fp = io.BufferedReader(_DeadlineReader(sock, raw))


class _PlainConnection(urllib3.connection.HTTPConnection):
    response_class = _DeadlineResponse


class _TlsConnection(urllib3.connection.HTTPSConnection):
    response_class = _DeadlineResponse


class _DeadlineAdapter(requests.adapters.HTTPAdapter):
    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _TlsConnection if pool.scheme == "https" else _PlainConnection
        return pool
