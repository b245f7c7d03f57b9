"""The control: a bare subscriber that prints each notification, and connects again when cut off.

Run as `control.py WS_URL PROGRAM`.
"""

import json
import sys
import time
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

RECONNECT_S = 0.1


def listen(url: str, program: str) -> None:
    params = [{"mentions": [program]}, {"commitment": "confirmed"}]
    request = {"jsonrpc": "2.0", "id": 1, "method": "logsSubscribe", "params": params}
    with suppress(ConnectionClosed), connect(url, proxy=None, open_timeout=None) as socket:
        socket.send(json.dumps(request))
        if "error" in json.loads(socket.recv()):
            return
        for frame in socket:
            result = json.loads(frame)["params"]["result"]
            heard = {key: result["value"][key] for key in ("signature", "err")}
            print(json.dumps(heard | result["context"]), flush=True)


if __name__ == "__main__":
    while True:
        listen(*sys.argv[1:])
        time.sleep(RECONNECT_S)
