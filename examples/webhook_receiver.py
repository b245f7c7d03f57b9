"""Receive reeflog's webhooks into an SQLite inbox, each item once.

    WEBHOOK_SECRET=... python webhook_receiver.py inbox.db 8080

It listens on loopback. Put a proxy that speaks TLS in front of it.
"""

import hmac
import json
import os
import sqlite3
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

BODY_BYTES_MAX = 32 * 2**20


def accept(
    inbox: sqlite3.Connection, secret: bytes, body: bytes, signature: str, event_id: str
) -> HTTPStatus:
    # Over the bytes as they came, before anything parses them, and in constant time.
    expected = "sha256=" + hmac.new(secret, body, "sha256").hexdigest()
    if not hmac.compare_digest(expected.encode(), signature.encode()):
        return HTTPStatus.UNAUTHORIZED
    item = json.loads(body)
    if item["type"] == "batch":
        return HTTPStatus.NOT_IMPLEMENTED  # After a 5xx, reeflog keeps the events.
    # The signature covers only the body, so the id must agree with it.
    number = item["seq" if item["type"] == "event" else "reorg_id"]
    if not event_id.endswith(f":{item['type']}:{number}"):
        return HTTPStatus.BAD_REQUEST
    # Stored before the answer, since reeflog never sends again what got a 2xx. Nor is the target's
    # name signed, so the key leaves it out: give each target an inbox of its own.
    with inbox:
        row = (f"{item['type']}:{number}", body.decode())
        inbox.execute("INSERT OR IGNORE INTO inbox VALUES (?, ?)", row)
    return HTTPStatus.NO_CONTENT


def main(inbox_path: str, port: str) -> None:
    secret = os.environb.get(b"WEBHOOK_SECRET") or sys.exit("set WEBHOOK_SECRET")
    inbox = sqlite3.connect(inbox_path)
    inbox.execute("CREATE TABLE IF NOT EXISTS inbox (id TEXT PRIMARY KEY, body TEXT NOT NULL)")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal():
                status = HTTPStatus.LENGTH_REQUIRED
            elif len(length) > 10 or int(length) > BODY_BYTES_MAX:
                status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            else:
                signature = self.headers.get("X-Reeflog-Signature", "")
                event_id = self.headers.get("X-Reeflog-Event-Id", "")
                status = accept(inbox, secret, self.rfile.read(int(length)), signature, event_id)
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", int(port)), Handler) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
