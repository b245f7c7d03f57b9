"""Pay a rebate to whoever paid the fee of each settled, successful transaction, and never twice.

    pip install solders
    python payout_bot.py reeflog.db STATE_DIRECTORY RPC_URL KEYPAIR.json [--follow]

It can be killed at any point. The cursor brings the event back, and the fence says how far it got.
"""

import base64
import json
import sqlite3
import sys
import time
import urllib.request
from itertools import count
from pathlib import Path
from typing import Any

from solders.hash import Hash
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.system_program import transfer
from solders.transaction import Transaction

from reeflog import Filter, Mailbox
from reeflog.fence import Fence, Outcome, Record

REBATE_LAMPORTS = 1_000_000
MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
FINALIZED = {"commitment": "finalized"}
POLL_S = 1.0

SCHEMA = """
PRAGMA synchronous = EXTRA;
CREATE TABLE IF NOT EXISTS attempts (id TEXT PRIMARY KEY, last_valid_height INTEGER, outcome TEXT);
"""


class Bot:
    def __init__(self, state: Path, url: str, signer: Keypair) -> None:
        self.url, self.signer = url, signer
        self.fence = Fence(state / "fence.db", f"{self.rpc('getGenesisHash')}:{signer.pubkey()}")
        self.ledger = sqlite3.connect(state / "payouts.db", isolation_level=None)
        self.ledger.executescript(SCHEMA)

    def pay(self, reason: str, to: str) -> None:
        """Each try is a record of its own. Only one that can never land is followed by another."""
        for attempt in count(1):
            id = f"{reason}:{attempt}"
            self.fence.reserve(id, {"to": to, "lamports": REBATE_LAMPORTS})
            # The cursor's lock keeps a second bot out, so an unfinished record is ours to resume.
            if self.see_through(id).receipt["err"] != "expired":
                return

    def see_through(self, id: str) -> Record:
        record = self.fence.fetch(id)
        assert record and record.owner
        owner = record.owner
        if record.phase == "preparing":
            record = self.fence.prepare(id, owner, self.sign(record))
        if record.phase == "prepared":
            record = self.fence.dispatch(id, owner)
            self.send(record)
        if record.phase == "dispatched":
            record = self.fence.finish(id, owner, *self.await_outcome(record))
        self.ledger.execute("UPDATE attempts SET outcome = ? WHERE id = ?", (record.phase, id))
        return self.fence.acknowledge(id, owner)

    def sign(self, record: Record) -> bytes:
        recent = self.rpc("getLatestBlockhash", FINALIZED)["value"]
        attempt = (record.id, recent["lastValidBlockHeight"])
        self.ledger.execute("INSERT OR REPLACE INTO attempts VALUES (?, ?, NULL)", attempt)
        payer, to = self.signer.pubkey(), Pubkey.from_string(record.intent["to"])
        lamports = record.intent["lamports"]
        steps = [
            transfer({"from_pubkey": payer, "to_pubkey": to, "lamports": lamports}),
            # Without it, two rebates to one address could be one and the same transaction.
            Instruction(MEMO, record.id.encode(), []),
        ]
        blockhash = Hash.from_string(recent["blockhash"])
        return bytes(Transaction.new_signed_with_payer(steps, payer, [self.signer], blockhash))

    def send(self, record: Record) -> None:
        assert record.raw
        encoded = base64.b64encode(record.raw).decode()
        try:
            self.rpc("sendTransaction", encoded, {"encoding": "base64"})
        except OSError as error:
            print(f"{record.id}: may or may not be sent: {error}", file=sys.stderr)

    def await_outcome(self, record: Record) -> tuple[Outcome, dict[str, Any]]:
        assert record.raw
        signature = str(Transaction.from_bytes(record.raw).signatures[0])
        query = "SELECT last_valid_height FROM attempts WHERE id = ?"
        [last_valid_height] = self.ledger.execute(query, (record.id,)).fetchone()
        while True:
            # The height first: an absence proves something only if it is seen after the expiry.
            final = self.rpc("getEpochInfo", FINALIZED)
            seen = self.rpc("getSignatureStatuses", [signature], {"searchTransactionHistory": True})
            [status] = seen["value"]
            if status and status["confirmationStatus"] == "finalized":
                receipt = {"signature": signature, "slot": status["slot"], "err": status["err"]}
                return "confirmed" if status["err"] is None else "reverted", receipt
            expired = final["blockHeight"] > last_valid_height
            if not status and expired and seen["context"]["slot"] >= final["absoluteSlot"]:
                return "reverted", {"signature": signature, "err": "expired"}
            time.sleep(POLL_S)

    def rpc(self, method: str, *params: Any) -> Any:
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=10) as response:
            reply = json.load(response)
        if "error" in reply:
            raise OSError(f"{method}: {reply['error']}")
        return reply["result"]


def main(db: str, state: str, url: str, keypair: str, *flags: str) -> None:
    bot = Bot(Path(state), url, Keypair.from_json(Path(keypair).read_text()))
    for batch in Mailbox(db, cursors=state).settled(
        "payouts",
        with_accounts=True,
        filter=Filter(outcome="succeeded"),
        follow="--follow" in flags,
    ):
        for event in batch:
            if event.accounts and event.accounts.accounts:
                bot.pay(event.signature, event.accounts.accounts[0].address)
            else:
                print(f"seq {event.seq} is not paid: its fee payer is unknown", file=sys.stderr)
        for skip in batch.skipped:
            print(f"seq {skip.seq} is not paid: its accounts are {skip.state}", file=sys.stderr)
        if batch.hold:
            print(batch.hold, file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
