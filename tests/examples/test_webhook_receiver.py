import hmac
import sqlite3
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

from tests.support.journals import EXAMPLES

EVENT = b'{"seq":7,"signature":"s","type":"event"}'
REORG = b'{"reorg_id":7,"seq":3,"type":"reorg"}'


def sign(body, secret=b"sesame"):
    return "sha256=" + hmac.new(secret, body, "sha256").hexdigest()


def test_it_stores_signed_items_once_and_nothing_else(tmp_path):
    inbox = tmp_path / "inbox.db"
    command = [sys.executable, EXAMPLES / "webhook_receiver.py", inbox, "0"]
    receiver = subprocess.Popen(command, env={"WEBHOOK_SECRET": "sesame"}, stdout=subprocess.PIPE)

    def post(body, signature, event_id, **headers):
        headers |= {"X-Reeflog-Signature": signature, "X-Reeflog-Event-Id": event_id}
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/", body, headers)
            return connection.getresponse().status

    def stored():
        with closing(sqlite3.connect(inbox)) as db:
            return [body.encode() for [body] in db.execute("SELECT body FROM inbox ORDER BY id")]

    try:
        port = int(receiver.stdout.readline().rsplit(b":", 1)[1])
        for signature in ("", "sha256=é", sign(EVENT, b"guess"), sign(REORG)):
            assert post(EVENT, signature, "shop:event:7") == 401
        assert post(EVENT, sign(EVENT), "shop:event:8") == 400
        assert post(b"", "", "", **{"Content-Length": str(2**30)}) == 413
        batch = b'{"items":[%s],"type":"batch"}' % EVENT
        assert post(batch, sign(batch), "shop:batch:7-7") == 501
        assert stored() == []
        for _ in range(2):
            assert post(EVENT, sign(EVENT), "shop:event:7") == 204
            assert post(REORG, sign(REORG), "shop:reorg:7") == 204
        assert stored() == [EVENT, REORG]
    finally:
        receiver.kill()
        receiver.communicate()
