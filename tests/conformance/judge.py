"""What consumers must hold, going by the validator's own blocks and balances.

It reads whole blocks, never the address index that reeflog relies on, and imports none of reeflog.
"""

import json
from collections import Counter
from typing import Any, NamedTuple

WHOLE = {"encoding": "json", "maxSupportedTransactionVersion": 1, "rewards": False}


class Fact(NamedTuple):
    signature: str
    slot: int
    err: Any
    logs: list | None

    @classmethod
    def of(cls, row):
        return cls(row["signature"], row["slot"], json.loads(row["err"] or "null"), row["logs"])


class Landed(NamedTuple):
    fact: Fact
    keys: list
    version: int | str
    meta: dict

    @classmethod
    def of(cls, slot, entry):
        meta, transaction = entry["meta"], entry["transaction"]
        loaded = meta["loadedAddresses"]
        keys = transaction["message"]["accountKeys"] + loaded["writable"] + loaded["readonly"]
        fact = Fact(transaction["signatures"][0], slot, meta["err"], meta["logMessages"])
        return cls(fact, keys, entry["version"], meta)


class Judge:
    """It remembers the blocks that it has read, so call `read` before the validator prunes them."""

    def __init__(self, validator, first_slot):
        self.validator = validator
        self.ledger = []  # Every transaction from the first slot on, in chain order.
        self.read_through = first_slot - 1

    def read(self):
        """Wait until all that has happened is finalized, and read it."""
        tip = self.validator.finalize()
        slots = self.validator.call("getBlocks", self.read_through + 1, tip)
        blocks = self.validator.results("getBlock", [[slot, WHOLE] for slot in slots])
        for slot, block in zip(slots, blocks, strict=True):
            self.ledger += [Landed.of(slot, entry) for entry in block["transactions"]]
        self.read_through = tip

    def mentioning(self, *addresses, since_slot=0):
        wanted = set(map(str, addresses))
        return [
            landed
            for landed in self.ledger
            if landed.fact.slot >= since_slot and not wanted.isdisjoint(landed.keys)
        ]

    def check(self, deployment, *addresses):
        """Wait for the proof and for every consumer, then compare. Returns the transactions."""
        self.read()
        deployment.until(
            lambda: (deployment.status()["complete_through_slot"] or 0) >= self.read_through
        )
        truth = self.mentioning(*addresses, since_slot=deployment.status()["origin_slot"])
        self.check_events(deployment, truth)
        self.check_settled(deployment, truth)
        return truth

    def check_events(self, deployment, truth):
        """What was delivered and not retracted is the truth, once each, in any order."""
        status = deployment.status()
        deployment.until(lambda: len(deployment.tailed("events")) >= status["max_seq"])
        deployment.until(lambda: len(deployment.tailed("reorgs")) >= status["max_reorg_id"])
        events, retractions = deployment.tailed("events"), deployment.tailed("reorgs")
        assert [row["seq"] for row in events] == list(range(1, len(events) + 1))
        facts = {landed.fact.signature: landed.fact for landed in truth}
        _assert_standing(events, retractions, facts)
        for retraction in retractions:
            taken_back = Fact.of(events[retraction["seq"] - 1])
            assert taken_back[:3] != facts.get(taken_back.signature, ())[:3], retraction

        deployment.until(
            lambda: (
                {fact[:2] for fact in _standing(*deployment.posted("events"))}
                == {fact[:2] for fact in facts.values()}
            )
        )
        _assert_standing(*deployment.posted("events"), facts)
        assert "Traceback" not in deployment.stderr()
        assert not deployment.log("loop.crashed")

    def check_settled(self, deployment, truth):
        """The settled channel is the truth in chain order, and its envelopes match the blocks."""
        assert deployment.status()["max_position"] == len(truth)
        deployment.until(lambda: len(deployment.tailed("settled")) >= len(truth))
        deployment.until(lambda: len(deployment.posted("settled")[0]) >= len(truth))
        posted, retractions = deployment.posted("settled")
        assert not retractions
        for rows in (deployment.tailed("settled"), posted):
            assert [Fact.of(row) for row in rows] == [landed.fact for landed in truth]
            assert [row["position"] for row in rows] == list(range(1, len(truth) + 1))
            assert not any(row["late"] for row in rows)
        for row, landed in zip(posted, truth, strict=True):
            _assert_envelope(row, landed)

    def check_balances(self, deployment, wallet, token_accounts):
        """The changes that the settled webhook got add up to what the accounts hold.

        The journal must go back to before the accounts were opened.
        """
        lamports, tokens = Counter(), Counter()
        for row in deployment.posted("settled")[0]:
            for totals, key in ((lamports, "lamport_changes"), (tokens, "token_changes")):
                for change in row["accounts"][key]:
                    totals[change["address"]] += int(change["delta"])
        assert lamports[str(wallet)] == self.validator.call("getBalance", str(wallet))["value"] > 0
        for account in map(str, token_accounts):
            held = self.validator.call("getTokenAccountBalance", account)["value"]["amount"]
            assert tokens[account] == int(held) > 0


def _standing(events, retractions):
    retracted = {row["seq"] for row in retractions}
    return [Fact.of(row) for row in events if row["seq"] not in retracted]


def _assert_standing(events, retractions, facts):
    standing = _standing(events, retractions)
    assert {fact.signature: fact for fact in standing} == facts
    assert len(standing) == len(facts)


def _assert_envelope(row, landed):
    envelope, meta = row["accounts"], landed.meta
    assert [account["address"] for account in envelope["accounts"]] == landed.keys
    assert (envelope["version"], envelope["fee"]) == (landed.version, meta["fee"])
    assert row["logs_truncated"] == ("Log truncated" in (landed.fact.logs or ()))
    balances = zip(landed.keys, meta["preBalances"], meta["postBalances"], strict=True)
    assert [(c["address"], c["before"], c["after"]) for c in envelope["lamport_changes"]] == [
        (key, before, after) for key, before, after in balances if before != after
    ]
