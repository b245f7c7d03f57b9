"""A consumer of server-sent events. It prints each with its id, and resumes from the last id.

Run as `api_client.py URL TOKEN LAST_ID`.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

RECONNECT_S = 0.1


def messages(url: str, token: str, last_id: str) -> Iterator[dict[str, str]]:
    headers = {"Authorization": f"Bearer {token}", "Accept": "text/event-stream"}
    if last_id:
        headers["Last-Event-ID"] = last_id
    fields: dict[str, str] = {}
    with suppress(OSError, HTTPException):
        try:
            stream = urlopen(Request(url, headers=headers))
        except HTTPError as refusal:
            sys.exit(f"the server answered {refusal.code}: {refusal.read().decode()}")
        with stream:
            for line in stream:
                if line == b"\n":
                    yield fields
                    fields = {}
                else:
                    name, _, value = line.decode().removesuffix("\n").partition(": ")
                    fields[name] = value


def follow(url: str, token: str, last_id: str) -> None:
    while True:
        for message in messages(url, token, last_id):
            if message.get("event") == "problem":
                sys.exit(f"the stream ended: {message['data']}")
            last_id, row = message["id"], None if "event" in message else message["data"]
            print(json.dumps({"id": last_id, "row": row and json.loads(row)}), flush=True)
        time.sleep(RECONNECT_S)


if __name__ == "__main__":
    follow(*sys.argv[1:])
