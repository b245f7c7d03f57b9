"""Transfers of real transactions, against the node's raw balances and its own parse."""

import copy
import json
import struct
from functools import cache

import pytest
from based58 import b58decode, b58encode

from reeflog.solana.envelope import decode_envelope
from reeflog.solana.transfers import Watched, entries, memos
from tests.support import recorded
from tests.support.transfers import (
    assert_add_up,
    assert_agree,
    node_changes,
    node_memos,
    parsed_instructions,
    stored,
    transfers_of,
)


def read(pattern):
    folder = recorded.path("..") / "transfers"
    if not folder.is_dir():
        pytest.skip("the recorded transfers (../shared/transfers) are absent")
    results = []
    for path in sorted(folder.glob(pattern)):
        reply = json.loads(path.read_text())
        result = reply.get("result", reply)
        results += result.get("transactions", [result])
    return results


def signature(result):
    return result["transaction"]["signatures"][0]


@cache
def raw():
    results = recorded.transactions() + read("pairs/*.json.json") + read("token2022-local/*")
    return [(result, transfers_of(result)) for result in results]


def parsed():
    return recorded.results("parsed.jsonl.gz") + read("pairs/*Parsed.json") + read("parsed/*")


def with_bytes(result):
    """A result in `jsonParsed`, with the bytes put back that the node replaced by its reading."""
    result = copy.deepcopy(result)
    for _, _, each in parsed_instructions(result):
        if each.get("program") == "spl-memo":
            each["data"] = b58encode(each["parsed"].encode()).decode()
        elif each.get("program") in ("system", "spl-token") and (call := encoded(**each["parsed"])):
            each["data"] = b58encode(call[0]).decode()
            each["accounts"] = [each["parsed"]["info"][name] for name in call[1].split()]
    return result


def encoded(type, info):
    stated = info | info.get("tokenAmount", {})
    amount = struct.pack("<Q", int(stated.get("lamports", stated.get("amount", 0))))
    space, seed = struct.pack("<Q", info.get("space", 0)), bytes(40)
    if "lamports" in info:
        return {
            "transfer": (b"\2\0\0\0" + amount, "source destination"),
            "transferWithSeed": (b"\13\0\0\0" + amount, "source sourceBase destination"),
            "createAccount": (b"\0\0\0\0" + amount + space, "source newAccount"),
            "createAccountWithSeed": (b"\3\0\0\0" + seed + amount + space, "source newAccount"),
        }.get(type)
    checked = amount + bytes([stated.get("decimals", 0)])
    return {
        "transfer": (b"\3" + amount, "source destination"),
        "transferChecked": (b"\14" + checked, "source mint destination"),
        "mintTo": (b"\7" + amount, "mint account"),
        "burn": (b"\10" + amount, "account mint"),
        "closeAccount": (b"\11", "account destination"),
        "syncNative": (b"\21", "account"),
        "initializeAccount": (b"\1", "account mint owner"),
        "initializeAccount3": (b"\22" + b58decode(info.get("owner", "").encode()), "account mint"),
    }.get(type)


def test_transfers_add_up_for_every_account_and_every_owner():
    for result, items in raw():
        assert_add_up(items, result)
        held = result["meta"].get("postTokenBalances") or ()
        if all("owner" in each for each in held):
            assert_add_up(items, result, by="owner")


def test_under_one_token_movement_in_a_hundred_is_unexplained():
    kinds = [item["kind"] for _, items in raw() for item in items if item["mint"]]
    assert len(kinds) > 900
    assert kinds.count("other") < len(kinds) / 100


def test_a_failed_transaction_has_only_its_fee():
    failed = [items for result, items in raw() if result["meta"]["err"]]
    assert {tuple(item["kind"] for item in items) for items in failed} == {("fee",)}


def test_transfers_and_memos_agree_with_the_nodes_parse_of_the_same_transaction():
    twins = {signature(result): (result, items) for result, items in raw()}
    agreed = 0
    for theirs in parsed():
        if signature(theirs) in twins:
            result, items = twins[signature(theirs)]
            agreed += assert_agree(items, theirs)
            assert memos(decode_envelope(stored(result))) == node_memos(theirs)
    assert agreed >= 20


def test_transactions_recorded_only_as_parsed_add_up_with_or_without_their_bytes():
    for theirs in parsed():
        assert_add_up(transfers_of(theirs), theirs)
        restored = with_bytes(theirs)
        items = transfers_of(restored)
        assert_add_up(items, theirs)
        assert_agree(items, theirs)
        assert memos(decode_envelope(stored(restored))) == node_memos(theirs)


def test_envelopes_of_release_1_0_say_less_and_nothing_else():
    for result, items in raw():
        old = transfers_of(result, old=True)
        for item in old:
            said = {(key, value) for key, value in item.items() if value is not None}
            assert item["kind"] == "other" or any(said <= twin.items() for twin in items)
        assert_add_up(old, result)


@pytest.mark.parametrize("old", [False, True])
def test_entries_are_the_nodes_changes_by_owner(old):
    for result, _ in raw()[::3]:
        if all("owner" in each for each in result["meta"].get("postTokenBalances") or ()):
            changes = node_changes(result, by="owner")
            tokens = {account for account, mint in node_changes(result) if mint}
            changes = {key: str(delta) for key, delta in changes.items() if key[0] not in tokens}
            wallets = [Watched(address, wallet=True) for address, _ in changes]
            found = entries(decode_envelope(stored(result, old)), "", wallets)
            assert {(each.address, each.mint): each.delta for each in found} == changes
