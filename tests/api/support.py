"""The real server on loopback, in a thread of the test's process."""

import json
import socket
from contextlib import contextmanager
from threading import Thread

import pytest
import requests
from websockets.sync.client import connect

from reeflog.api.server import Server
from reeflog.base.settings import Settings
from tests.support.waiting import until

READ, WRITE = "read-0123456789abcdef", "write+0123456789/abcdef"
WAIT_S = 60


class Client:
    def __init__(self, url, server=None):
        self.url, self.server = url, server

    def call(self, method, path, body=None, token=WRITE, headers=None, stream=False, **query):
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        options = {"params": query, "json": body, "headers": headers, "stream": stream}
        return requests.request(method, self.url + path, timeout=WAIT_S, **options)

    def ok(self, method, path, body=None, **query):
        reply = self.call(method, path, body, **query)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def get(self, path, **query):
        return self.ok("GET", path, **query)

    def refusal(self, method, path, body=None, **query):
        reply = self.call(method, path, body, **query)
        assert not reply.ok and reply.headers["content-type"] == "application/json", reply.text
        return reply.json() | {"status": reply.status_code}

    @contextmanager
    def stream(self, path, last_id=None, **query):
        """Its messages, each as a dict of its fields."""
        headers = {"Accept": "text/event-stream", "Last-Event-ID": last_id}
        with self.call("GET", path, headers=headers, stream=True, **query) as reply:
            assert reply.headers["content-type"].startswith("text/event-stream"), reply.text
            yield _messages(reply)

    def socket_url(self, query=f"token={WRITE}"):
        return f"ws{self.url.removeprefix('http')}/v1/solana?{query}"

    def socket(self, query=f"token={WRITE}", **options):
        return connect(self.socket_url(query), proxy=None, **options)


def _messages(reply):
    fields = {}
    for line in reply.iter_lines():
        if line:
            fields.update([line.decode().split(": ", 1)])
        else:
            yield fields | {"data": json.loads(fields["data"])}
            fields = {}


def settings_for(db, **options):
    tokens = {"api_read_tokens": (READ,), "api_write_tokens": (WRITE,)}
    return Settings(db=db, endpoints=(), **{"api_listen": "127.0.0.1:0", **tokens, **options})


@contextmanager
def serving(db, **options):
    server = Server(settings_for(db, **options))
    thread = Thread(target=server.run_until_stopped)
    thread.start()
    try:
        yield Client(server.url, server)
    finally:
        server.should_exit = True
        thread.join()


def start_with_api(stack, **options):
    """The daemon, with the server as one of its children."""
    listen = free_address()
    stack.start(api_listen=listen, api_write_tokens=[WRITE], **options)
    client = Client(f"http://{listen}")
    stack.until(lambda: answers(client))
    until(lambda: stack.chain.advance() or stack.status()["origin_slot"])
    return client


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def answers(client):
    try:
        return client.call("GET", "/v1/status").ok
    except requests.ConnectionError:
        return False


def require_npm_packages(project):
    if not (project / "node_modules").is_dir():
        pytest.skip(f"{project.name} has no node_modules; run .ci/install-clients")
