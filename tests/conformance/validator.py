"""Agave's solana-test-validator, and a client for it that shares no code with reeflog."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import requests
from solders.keypair import Keypair

from tests.support.waiting import until

MODES = {"tower": ["--ticks-per-slot", "8"], "alpenglow": ["--alpenglow"]}
BATCH_CALLS = 20  # The node takes 50 KiB a request.
WAIT_S = 180


class NodeError(Exception):
    pass


class Validator:
    """One ledger. Each run has a network of its own, so the default ports are free."""

    rpc = "http://127.0.0.1:8899"
    ws = "ws://127.0.0.1:8900"

    def __init__(self, directory, mode):
        interfaces = [name for _, name in socket.if_nameindex()]
        assert interfaces == ["lo"], (
            "the validator listens on every interface: use ./dev conformance"
        )
        self.mode = mode
        self.treasury = Keypair()  # It has nearly all the lamports.
        self.process = None
        self._directory = directory
        self._ledger = directory / "ledger"
        self._http = requests.Session()
        self._http.trust_env = False

    def start(self, *flags):
        """Go on from the ledger, if there is one. It returns once a new block is finalized."""
        command = [os.environ["REEFLOG_VALIDATOR"], "--quiet", "--ledger", self._ledger]
        command += ["--mint", self.treasury.pubkey(), *MODES[self.mode], *flags]
        # With this environment it finds no Solana config of the user's, and no metrics host.
        env = {"HOME": str(self._directory), "RUST_LOG": "warn"}
        with (self._directory / "validator.out").open("ab") as out:
            self.process = subprocess.Popen(map(str, command), env=env, stdout=out, stderr=out)
        self.until(self.answers)
        self.finalize(self.slot("processed") + 1)
        # This thread spins on a whole core even when it has no transaction to schedule.
        for name in Path(f"/proc/{self.process.pid}/task").glob("*/comm"):
            with suppress(OSError):
                if name.read_text().startswith("solBnkTxSched"):
                    os.setpriority(os.PRIO_PROCESS, int(name.parent.name), 10)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self, *flags):
        """SIGKILL it, and wait until it is past where it was."""
        last_slot = self.slot("processed")
        self.kill()
        self.start(*flags)
        self.finalize(last_slot + 1)

    def reset(self, *flags):
        """Begin another chain, with another genesis hash."""
        self.kill()
        self.start("--reset", *flags)

    @contextmanager
    def warped(self, slot):
        """Another chain, which begins at a slot. Agave cannot restart on it, so it ends here."""
        try:
            self.reset("--warp-slot", slot)
            yield
        finally:
            self.kill()

    def prune(self, through_slot):
        """Purge old blocks as the size limit would. The node sees to it within 10 s."""
        self.finalize(through_slot + 2)
        order = {"jsonrpc": "2.0", "id": 1, "method": "blockstorePurge", "params": [through_slot]}
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self._ledger / "admin.rpc"))
            admin.sendall(json.dumps(order).encode())
            assert "result" in (reply := json.loads(admin.makefile().readline())), reply
        self.until(lambda: self.call("getFirstAvailableBlock") > through_slot)
        return self.call("getFirstAvailableBlock")

    def post(self, body):
        return self._http.post(
            self.rpc, body, headers={"Content-Type": "application/json"}, timeout=WAIT_S
        )

    def replies(self, method, calls):
        """The whole reply to each list of parameters."""
        replies = []
        for start in range(0, len(calls), BATCH_CALLS):
            batch = [
                {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
                for number, params in enumerate(calls[start : start + BATCH_CALLS])
            ]
            replies += sorted(self.post(json.dumps(batch)).json(), key=lambda reply: reply["id"])
        return replies

    def results(self, method, calls):
        replies = self.replies(method, calls)
        if errors := [reply["error"] for reply in replies if "error" in reply]:
            raise NodeError(method, errors[0])
        return [reply["result"] for reply in replies]

    def call(self, method, *params):
        return self.results(method, [params])[0]

    def slot(self, commitment="finalized"):
        return self.call("getSlot", {"commitment": commitment})

    def finalize(self, slot=None):
        """Wait until a slot, or all that has happened, is finalized and stored. Returns the tip."""
        slot = slot or self.slot("processed")

        def stored_tip():
            if (tip := self.slot()) < slot:
                return None
            [reply] = self.replies("getBlock", [[tip, {"transactionDetails": "none"}]])
            return reply.get("result") and tip

        return self.until(stored_tip)

    def until(self, condition):
        def checked():
            assert self.process.poll() is None, self._output()
            return condition()

        return until(checked, self._output, WAIT_S, every_s=0.1)

    def answers(self):
        with suppress(requests.ConnectionError):
            return self.call("getVersion")

    def _output(self):
        paths = [self._directory / "validator.out", self._ledger / "validator.log"]
        return "\n".join(path.read_text()[-2000:] for path in paths if path.exists())
