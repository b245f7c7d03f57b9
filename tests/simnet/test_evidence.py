"""Faults that make a node's answers poor evidence."""

import json

import pytest

from reeflog.base.errors import Refused
from reeflog.simnet import PROGRAM, Chain, address
from reeflog.simnet.keys import SYSTEM_PROGRAM, signature
from tests.simnet.support import (
    WHOLE,
    code,
    land,
    listed,
    newest_first,
    post,
    reply,
    request,
    result,
    status,
)

SIGNATURES = {"transactionDetails": "signatures"}


def fetch(node, tx):
    return result(node, "getTransaction", tx.signature, WHOLE)


def test_a_snapshot_jump_loses_everything_of_its_slots_and_says_nothing(node, txs):
    node.faults.lost_slots = [range(1002, 1004)]
    assert code(node, "getBlock", 1002, WHOLE) == -32007
    assert result(node, "getBlocks", 1001, 1004) == [1001, 1004]
    assert listed(node, PROGRAM) == newest_first(txs[:3] + txs[9:])
    assert (status(node, txs[3]), fetch(node, txs[3])) == (None, None)
    assert result(node, "getFirstAvailableBlock") == 0
    assert result(node, "getBlock", 1004, WHOLE)["parentSlot"] == 1003


def test_only_get_block_admits_that_the_index_lags(node, chain, txs):
    node.faults.index_lag_slots = chain.finalized_slot - 1002
    assert code(node, "getBlock", 1003, WHOLE) == -32014
    assert result(node, "getBlock", 1002, WHOLE)
    assert listed(node, PROGRAM, minContextSlot=chain.finalized_slot) == newest_first(txs[:6])
    assert fetch(node, txs[6]) is None
    assert result(node, "getSlot") == chain.finalized_slot
    assert result(node, "getBlocks", 1003, 1004) == [1003, 1004]


@pytest.mark.parametrize("fault", ["ignores_min_context_slot", "old_faithful"])
def test_min_context_slot_can_be_ignored(node, txs, fault):
    setattr(node.faults, fault, True)
    assert listed(node, PROGRAM, minContextSlot=10**9) == newest_first(txs)


def test_old_faithful_has_its_own_dialect(node, chain, txs):
    filler = chain.block(1003)[0].signature
    assert listed(node, PROGRAM, before=filler) == newest_first(txs[:6])
    node.faults.old_faithful = True
    assert listed(node, PROGRAM, before=filler) == []
    assert listed(node, PROGRAM, before=txs[6].signature) == newest_first(txs[:6])
    assert code(node, "getTransaction", signature("unknown"), WHOLE) == -32009
    assert result(node, "getBlocks", 5000, 5001) is None


def test_an_archive_tier_serves_all_but_the_rows_of_reserved_keys(node, chain, txs):
    node.faults.local_from_slot = 1003
    skipped = next(slot for slot in range(1000) if not chain.has_block(slot))
    assert result(node, "minimumLedgerSlot") == 1003
    assert listed(node, SYSTEM_PROGRAM) == newest_first(txs[6:])
    assert listed(node, PROGRAM) == newest_first(txs)
    assert fetch(node, txs[0])["slot"] == 1001
    assert result(node, "getBlock", 1001, WHOLE)
    assert code(node, "getBlock", skipped) == -32009
    node.faults.first_available_slot = 1004
    assert result(node, "minimumLedgerSlot") == 1003


def test_an_impostor_answers_until_it_is_unset(node, txs):
    node.impostor = other = Chain(seed=7, first_slot=20_000_000)
    assert result(node, "getGenesisHash") == other.genesis_hash
    assert result(node, "getSlot") == other.finalized_slot
    assert status(node, txs[0]) is None
    node.impostor = None
    assert status(node, txs[0])["slot"] == 1001


def test_one_wild_reply_is_wrong_and_the_next_is_right(node, txs):
    def wild_and_true(method, *params):
        node.script(method, "wild")
        return result(node, method, *params), result(node, method, *params)

    for method in "getSlot", "getFirstAvailableBlock":
        wild, true = wild_and_true(method)
        assert wild == true + 5_000_000
    wild, true = wild_and_true("getGenesisHash")
    assert wild != true
    wild, true = wild_and_true("getBlock", 1001, WHOLE)
    assert wild["blockhash"] != true["blockhash"]
    assert wild == true | {"blockhash": wild["blockhash"], "transactions": []}
    wild, true = wild_and_true("getTransaction", txs[0].signature, WHOLE)
    assert wild == true | {"slot": 1004} != true
    wild, true = wild_and_true("getSignatureStatuses", [txs[0].signature, signature("unknown")])
    assert wild["value"] == [true["value"][0] | {"slot": 1004}, None]
    for span in (800, 1000), (1001, 1004), (5000, 5001):
        wild, true = wild_and_true("getBlocks", *span)
        assert set(wild) > set(true)


def test_a_repeated_signature_is_in_two_blocks_and_looks_up_as_the_later(node, chain, txs):
    first = txs[0]
    again = chain.repeat_as_failed(first)
    chain.finalize()
    for slot in first.slot, again.slot:
        assert first.signature in result(node, "getBlock", slot, SIGNATURES)["signatures"]
    assert listed(node, PROGRAM) == newest_first([*txs, again])
    assert fetch(node, first)["slot"] == status(node, first)["slot"] == again.slot
    assert fetch(node, first)["meta"]["err"] == status(node, first)["err"] == "AlreadyProcessed"
    assert chain.truth(PROGRAM) == chain.truth() == txs
    with pytest.raises(Refused, match="landed just once"):
        chain.repeat_as_failed(first)


def test_a_fork_takes_a_repeat_away_for_good(node, chain, traffic, txs):
    [unsettled] = land(chain, traffic)
    chain.repeat_as_failed(txs[0])
    chain.advance()
    chain.repeat_as_failed(unsettled)
    assert chain.fork(reland=1) == [unsettled]
    chain.finalize()
    assert listed(node, PROGRAM) == newest_first([*txs, unsettled])
    assert status(node, txs[0])["slot"] == 1001


def test_an_unlisted_transaction_is_only_in_its_block(node, txs):
    node.faults.unlisted = {txs[0].signature}
    assert listed(node, PROGRAM) == newest_first(txs[1:])
    assert len(node.notifications(1001, txs[:3], PROGRAM)) == 2
    assert txs[0].signature in result(node, "getBlock", 1001, SIGNATURES)["signatures"]


def test_a_rate_limit_can_pose_as_a_skipped_slot(node, txs):
    node.faults.limit_as_skipped, node.faults.calls_per_10s = True, 1
    assert result(node, "getBlock", 1001, WHOLE)
    error = {"code": -32007, "message": "15/second request limit reached"}
    assert reply(node, "getBlock", 1001, WHOLE)["error"] == error


def test_too_many_accounts_get_413_with_the_limit(node):
    node.faults.accounts_max = 5
    assert len(result(node, "getMultipleAccounts", [address("a")] * 5)["value"]) == 5
    response = post(node, request("getMultipleAccounts", [address("a")] * 6))
    assert response.status == 413
    assert "limited to 5 keys" in json.loads(response.body)["error"]["message"]
