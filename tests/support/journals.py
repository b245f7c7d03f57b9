"""Journals built by handing results to the real writer, with no daemon."""

from pathlib import Path

import msgspec

from reeflog import Mailbox
from reeflog.journal import database
from reeflog.journal.events import recent
from reeflog.journal.writer import Writer
from reeflog.messages.audit import Entry, Listed
from reeflog.messages.hydrate import Fetched
from reeflog.messages.ingest import Notified
from reeflog.messages.probe import Probed
from reeflog.messages.reorg import Falls
from reeflog.pipeline.records import of_notification, of_transaction
from reeflog.solana.transaction import Transaction
from tests.support.recorded import RAYDIUM

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ORIGIN = 100


def notified(signature, slot, logs=("Program log: hello",), err=None):
    return of_notification(signature, slot, err, logs and list(logs), (RAYDIUM,))


def fetched(result):
    return of_transaction(msgspec.convert(result, Transaction), [RAYDIUM])


def whole(signature, slot, payer="payer", err=None):
    message = {
        "accountKeys": [payer, RAYDIUM],
        "header": {
            "numRequiredSignatures": 1,
            "numReadonlySignedAccounts": 0,
            "numReadonlyUnsignedAccounts": 1,
        },
        "instructions": [{"programIdIndex": 1, "accounts": [0], "data": ""}],
    }
    meta = {"err": err, "fee": 5, "preBalances": [9, 1], "postBalances": [4, 1], "logMessages": []}
    signed = {"signatures": [signature], "message": message}
    return fetched({"slot": slot, "transaction": signed, "meta": meta})


class Journal:
    def __init__(self, path):
        self.path = str(path)
        database.create(self.path, RAYDIUM)
        self.writer = Writer(self.path)
        self.db = self.writer.db
        self.db.pragma("synchronous", "off")
        self.mailbox = Mailbox(path)
        self.commit(Probed(ORIGIN - 1, "genesis"))

    def commit(self, *results):
        self.writer.commit([results], now_ms=1_000)

    def hear(self, *copies):
        self.commit(Notified("socket", "ws", list(copies)))

    def fill(self, count):
        first = self.db.counter("seq") + 1
        self.hear(*(notified(f"s{seq}", ORIGIN + seq) for seq in range(first, first + count)))

    def hydrate(self, *copies):
        self.commit(Fetched(list(copies), []))

    def retract(self, seq, truth=None):
        self.commit(Falls(seq, "moved" if truth else "dropped", "a test", "node", truth))

    def age(self, seq):
        """As if so many events had settled since that the writer no longer looks this one up."""
        recent.forget(self.db, "seq = ?", seq)

    def settle(self, *copies):
        entries = [Entry(copy.signature, copy.slot, copy.err, None) for copy in copies]
        first, last = self.db.fact("complete_through_slot") + 1, copies[-1].slot
        self.commit(Probed(last, "genesis"), Listed(RAYDIUM, first, last, entries, "node", last))

    def close(self):
        self.writer.close()


def rows(feed):
    return [row for batch in feed for row in batch]


def seqs(feed):
    return [row.seq for row in rows(feed)]
