"""The payout bot against solders' LiteSVM, which checks signatures and really moves lamports."""

import base64
import json
import signal
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

import pytest
from solders.keypair import Keypair
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.transaction import Transaction
from solders.transaction_metadata import TransactionMetadata

from tests.support.journals import EXAMPLES, ORIGIN, whole

REBATE = 1_000_000


class Chain(HTTPServer):
    """Just enough JSON-RPC around LiteSVM. A blockhash lasts for one block."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.svm, self.height = LiteSVM(), 1
        self.sent, self.landed = Counter(), set()

    def next_block(self):
        self.svm.expire_blockhash()
        self.height += 1

    def answer(self, method, params):
        match method:
            case "getGenesisHash":
                return "litesvm"
            case "getLatestBlockhash":
                blockhash = str(self.svm.latest_blockhash())
                return {"value": {"blockhash": blockhash, "lastValidBlockHeight": self.height}}
            case "getEpochInfo":
                return {"blockHeight": self.height, "absoluteSlot": self.height}
            case "sendTransaction":
                transaction = Transaction.from_bytes(base64.b64decode(params[0]))
                signature = str(transaction.signatures[0])
                self.sent[signature] += 1
                if isinstance(self.svm.send_transaction(transaction), TransactionMetadata):
                    self.landed.add(signature)
                return signature
            case "getSignatureStatuses":
                status = {"confirmationStatus": "finalized", "slot": self.height, "err": None}
                if params[0][0] not in self.landed:
                    status = None
                    self.next_block()  # Time passes only while the bot waits.
                return {"context": {"slot": self.height}, "value": [status]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = self.server.answer(request["method"], request["params"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"result": result}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def chain():
    with Chain() as chain:
        threading.Thread(target=chain.serve_forever, args=[0.02], daemon=True).start()
        yield chain
        chain.shutdown()


@pytest.fixture
def run_bot(journal, chain, tmp_path):
    signer = Keypair.from_seed(bytes(32))
    chain.svm.airdrop(signer.pubkey(), 10**10)
    (tmp_path / "key.json").write_text(signer.to_json())
    scripts = [Path(__file__).with_name("mortal_bot.py"), EXAMPLES / "payout_bot.py"]
    url = f"http://127.0.0.1:{chain.server_port}"
    command = [sys.executable, *scripts, journal.path, tmp_path, url, tmp_path / "key.json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={"no_proxy": "*"}, **pipes) as launcher:

        def run_bot(killed_at=0):
            print(killed_at, file=launcher.stdin, flush=True)
            return int(launcher.stdout.readline())

        yield run_bot


@pytest.mark.parametrize("long_outage", [False, True])
def test_killed_between_every_two_steps_it_pays_each_rebate_once(
    journal, chain, run_bot, long_outage
):
    users = []
    for point in count(1):
        users.append(Pubkey.new_unique())
        copy = whole(f"s{point}", ORIGIN + point, payer=str(users[-1]))
        journal.hear(copy)
        journal.settle(copy)
        code = run_bot(killed_at=point)
        if long_outage:
            chain.next_block()
        assert run_bot() == 0
        assert [chain.svm.get_balance(user) for user in users] == [REBATE] * point
        if code != -signal.SIGKILL:
            break
    assert (code, point - 1) == (0, 22)  # Around five steps, five calls and the cursor's write.
    assert set(chain.sent.values()) == {1}
    assert (len(chain.sent) > len(chain.landed)) == long_outage


def test_it_pays_only_settled_successes_and_a_lost_cursor_repeats_none(
    journal, chain, run_bot, tmp_path
):
    user = Pubkey.new_unique()
    copies = [
        whole(f"s{slot}", slot, str(user), err)
        for slot, err in [(101, None), (102, None), (103, "Boom"), (104, None)]
    ]
    journal.hear(*copies)
    journal.settle(*copies[:3])
    assert run_bot() == 0
    (tmp_path / "payouts.settled").unlink()
    assert run_bot() == 0
    assert (chain.svm.get_balance(user), chain.sent.total()) == (2 * REBATE, 2)
