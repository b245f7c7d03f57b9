"""A webhook receiver in a process of its own. It checks signatures with none of reeflog's code.

    with Receiver(directory) as receiver:
        hook = receiver.hook("orders")       # `hook.target()` is its entry in a config.
        hook.answer(503, times=2)            # After that, 204 again.
        ...
        assert hook.accepted() == [("event", 1), ("event", 2)]

A request is written down before it is answered, so whatever a pusher knows of is in `requests()`.
"""

import hashlib
import hmac
import json
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import NamedTuple

CONTROL = "/control"


class Request(NamedTuple):
    hook: str
    headers: dict  # With names in lower case.
    body: str
    status: int | str  # Or "hang", "drip", "flood" or "close".
    at: float  # On the monotonic clock.

    @property
    def items(self):
        return items_of(self.body)

    @property
    def ids(self):
        return [id_of(item) for item in self.items]


def items_of(body):
    value = json.loads(body)
    return value["items"] if value["type"] == "batch" else [value]


def id_of(item):
    return item["type"], item["reorg_id" if item["type"] == "reorg" else "seq"]


class Receiver:
    def __init__(self, directory):
        self._log = Path(directory) / "requests.jsonl"
        self._log.write_text("")
        self._file = self._log.open("rb")
        self._seen = []
        self._names = (f"hook{number}" for number in count(1))
        # It exits when its stdin closes, so it cannot outlive the test.
        command = [sys.executable, "-I", __file__, str(self._log)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.port = int(self._process.stdout.readline())

    def hook(self, name=None, secret=None):
        name = name or next(self._names)
        return Hook(self, name, secret or f"secret-of-{name}")

    def requests(self):
        while (line := self._file.readline()).endswith(b"\n"):
            self._seen.append(Request(*json.loads(line)))
        self._file.seek(-len(line), 1)
        return self._seen

    def control(self, **order):
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", CONTROL, json.dumps(order))
        assert connection.getresponse().status == 204
        connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self._file.close()
        self._process.__exit__(*details)


class Hook:
    """One URL of a receiver. A wrong signature gets 401, and a right one 204 unless told."""

    def __init__(self, receiver, name, secret):
        self.name = name
        self.secret = secret
        self.url = f"http://127.0.0.1:{receiver.port}/{name}"
        self._receiver = receiver
        self.accept()

    def target(self, **options):
        return {"id": self.name, "url": self.url, "secret": self.secret, **options}

    def answer(self, status, times=-1, only=None, headers=None):
        """Add a rule. `only` is a type, or an id such as ("event", 3), that a request must hold."""
        rule = {"status": status, "times": times, "only": only, "headers": headers or {}}
        self._receiver.control(hook=self.name, rule=rule)

    def accept(self):
        """Drop every rule, and answer 204 to the requests that hang."""
        self._receiver.control(hook=self.name, secret=self.secret)

    def requests(self):
        return [each for each in self._receiver.requests() if each.hook == self.name]

    def tried(self):
        return [name for each in self.requests() for name in each.ids]

    def items(self):
        """What was answered with a 2xx at once, repeats included."""
        good = (each for each in self.requests() if each.status in range(200, 300))
        return [item for each in good for item in each.items]

    def accepted(self):
        return [id_of(item) for item in self.items()]


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, log):
        super().__init__(("127.0.0.1", 0), Handler)
        self.log = log
        self.lock = threading.Lock()
        self.secrets, self.rules, self.released = {}, {}, {}

    def obey(self, hook, secret=None, rule=None):
        if rule:
            self.rules[hook].append(rule)
            return
        if hook in self.released:
            self.released[hook].set()
        self.secrets[hook], self.rules[hook], self.released[hook] = secret, [], threading.Event()

    def decide(self, hook, headers, body):
        expected = hmac.new(self.secrets[hook].encode(), body, hashlib.sha256).hexdigest()
        if not hmac.compare_digest(f"sha256={expected}", headers.get("x-reeflog-signature", "")):
            return 401, {}
        for rule in self.rules[hook]:
            ids = [list(id_of(item)) for item in items_of(body)]
            if rule["times"] and rule["only"] in (None, *ids, ids[0][0]):
                rule["times"] -= 1
                return rule["status"], rule["headers"]
        return 204, {}


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            while self.serve_one():
                pass

    def serve_one(self):
        head = []
        while line := self.rfile.readline().decode("latin-1").rstrip("\r\n"):
            head.append(line)
        pairs = (line.partition(": ") for line in head[1:])
        headers = {name.lower(): value for name, _, value in pairs}
        length = int(headers.get("content-length", 0))
        if not length or len(body := self.rfile.read(length)) < length:
            return False  # The sender has gone.
        path, server = head[0].split()[1], self.server
        with server.lock:
            if path == CONTROL:
                server.obey(**json.loads(body))
                return self.reply(204, {})
            hook = path[1:].partition("?")[0]
            status, extra = server.decide(hook, headers, body)
            released = server.released[hook]
            entry = [hook, headers, body.decode(), status, time.monotonic()]
            print(json.dumps(entry), file=server.log, flush=True)
        if status == "hang":
            released.wait()
            return self.reply(204, {})
        if status == "drip":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not released.wait(0.02):
                self.wfile.write(b".")
        if status == "flood":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                self.wfile.write(bytes(65536))
        return isinstance(status, int) and self.reply(status, extra)

    def reply(self, status, headers):
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} Said\r\nContent-Length: 0\r\n{lines}\r\n".encode())
        return True


if __name__ == "__main__":
    with Path(sys.argv[1]).open("a") as log:
        server = Server(log)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(server.server_address[1], flush=True)
        sys.stdin.read()
