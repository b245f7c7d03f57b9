"""Token payments between watched wallets, for a journal with no daemon."""

import struct

import based58
import msgspec

from reeflog.journal import addresses
from reeflog.messages.blocks import Link, Scanned
from reeflog.messages.commands import UseAudit, Watch
from reeflog.messages.probe import Probed
from reeflog.messages.wallets import Watchlist
from reeflog.pipeline.records import of_transaction
from reeflog.solana.transaction import Transaction
from reeflog.solana.transfers.instructions import TOKEN
from tests.support.content import address, header
from tests.support.recorded import RAYDIUM

ALICE, BOB, ALICES, BOBS, USDC = map(address, range(20, 25))
MEMO = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr"


def watch_wallets(journal, label="cust-42"):
    journal.commit(Watch([ALICE, BOB], wallet=True, labels={BOB: label}))


def payment(signature, slot, amount=1_500_000, memo="inv-7", decimals=6, index=None, watched=None):
    """Alice pays Bob, and a fee of 5,000 lamports. Only she is among the keys."""

    def call(program, data, *accounts):
        data = based58.b58encode(data).decode()
        return {"programIdIndex": program, "accounts": accounts, "data": data}

    def balances(*amounts):
        return [
            {"accountIndex": place, "mint": USDC, "owner": owner, "programId": TOKEN}
            | {"uiTokenAmount": {"amount": str(held), "decimals": decimals}}
            for place, owner, held in zip((1, 2), (ALICE, BOB), amounts, strict=True)
        ]

    message = {
        "accountKeys": [ALICE, ALICES, BOBS, TOKEN, MEMO, RAYDIUM],
        "header": header(readonly_others=3),
        "instructions": [call(3, struct.pack("<BQ", 3, amount), 1, 2, 0), call(4, memo.encode())],
    }
    meta = {
        "err": None,
        "fee": 5000,
        "preBalances": [9000, 1, 1, 1, 1, 1],
        "postBalances": [4000, 1, 1, 1, 1, 1],
        "preTokenBalances": balances(amount, 0),
        "postTokenBalances": balances(0, amount),
        "innerInstructions": [],
        "logMessages": [],
    }
    result = {"slot": slot, "blockTime": 1_700_000_000 + slot, "transactionIndex": index}
    result |= {"transaction": {"signatures": [signature], "message": message}, "meta": meta}
    watched = watched or Watchlist({RAYDIUM}, {ALICE, BOB})
    return of_transaction(msgspec.convert(result, Transaction), watched)


def settle(journal, *copies):
    """Append and prove them, as the block audit does."""
    first, last = journal.db.fact("complete_through_slot") + 1, copies[-1].slot
    journal.commit(UseAudit("blocks"), Probed(last, "genesis", block_time=1_700_000_000 + last))
    chain = [Link(slot, f"hash {slot}") for slot in (first - 1, last)]
    version, voids = addresses.version(journal.db), journal.db.counter("proofs_voided")
    journal.commit(Scanned(first, last, chain, list(copies), "node", version, voids, is_tied=True))
