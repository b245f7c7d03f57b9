import json
from collections import Counter

import pytest

from reeflog.base.errors import Refused
from reeflog.simnet import PROGRAM, Faults, Node, address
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

SLOT = request("getSlot")


def heard(chain, txs, address=PROGRAM, **faults):
    notifications = Node(chain, Faults(**faults)).notifications(1, txs, address)
    return [each["value"]["signature"] for each in notifications]


def test_socket_faults(chain, traffic):
    tx = traffic.make()
    assert heard(chain, [tx, traffic.make(executed=False)]) == [tx.signature]
    assert heard(chain, [tx], address("other")) == []
    assert heard(chain, [tx], repeat=5) == [tx.signature] * 5
    assert heard(chain, [tx], null_signature_rate=1) == [tx.signature, "1" * 64]
    assert heard(chain, [tx], stall=True) == heard(chain, [tx], stall_logs=True) == []
    assert 700 < len(heard(chain, [tx] * 1000, drop_rate=0.25)) < 800


def test_a_young_transaction_is_null(chain, traffic, node):
    node.faults.null_for_slots = 3
    [tx] = land(chain, traffic)
    fetch = "getTransaction", tx.signature, WHOLE | {"commitment": "confirmed"}
    chain.advance(2)
    assert result(node, *fetch) is None
    assert status(node, tx)
    chain.advance()
    assert result(node, *fetch)


def test_an_archive_outage_nulls_both_look_ups(node, txs):
    node.faults.archive_down = True
    assert result(node, "getTransaction", txs[0].signature, WHOLE) is None
    assert status(node, txs[0]) is None
    assert listed(node, PROGRAM) == newest_first(txs)


def test_a_lagging_node_answers_a_share_of_calls(chain, node, txs):
    node.faults.lag_slots = 100
    assert status(node, txs[0]) is None
    assert listed(node, PROGRAM) == []
    assert code(node, "getSlot", {"minContextSlot": chain.finalized_slot}) == -32016
    node.faults.lag_rate = 0.25
    lags = Counter(chain.finalized_slot - result(node, "getSlot") for _ in range(200))
    assert set(lags) == {0, 100}
    assert 30 < lags[100] < 70


def test_pruning_shortens_a_page_without_an_error(node, txs):
    node.faults.first_available_slot = 1003
    assert listed(node, PROGRAM) == newest_first(txs[6:])
    assert result(node, "getFirstAvailableBlock") == 1003
    assert result(node, "getBlocks", 0, 1004) == [1003, 1004]
    assert code(node, "getBlock", 1002) == -32001
    assert code(node, "getSignaturesForAddress", PROGRAM, {"before": txs[5].signature}) == -32020
    assert result(node, "getTransaction", txs[5].signature, WHOLE) is None
    assert status(node, txs[5]) is None


def test_a_hidden_block_is_still_its_childs_parent(node, txs):
    node.faults.hidden_blocks = {1001: None, 1002: -32009}
    assert result(node, "getBlock", 1001) is None
    assert code(node, "getBlock", 1002) == -32009
    assert result(node, "getBlock", 1003, WHOLE)["parentSlot"] == 1002


@pytest.mark.parametrize("hole", [range(1002, 1004), (1002, 1003)])
def test_a_hole_lasts_for_so_many_of_the_pages_that_cross_it(node, txs, hole):
    node.faults.holes, node.faults.holes_times = [hole], 1
    assert listed(node, PROGRAM, limit=3) == newest_first(txs[9:])
    assert listed(node, PROGRAM) == newest_first(txs[:3] + txs[9:])
    assert listed(node, PROGRAM) == newest_first(txs)


def test_the_limit_is_a_sliding_window_for_each_method(chain):
    now = 0
    node = Node(chain, Faults(calls_per_10s=2, retry_after=3), clock=lambda: now)
    assert post(node, SLOT).status == 200
    now = 6
    assert post(node, [SLOT, SLOT]).status == 429
    assert post(node, SLOT).status == 200
    refusal = post(node, SLOT)
    assert (refusal.status, refusal.retry_after_s) == (429, 3)
    assert result(node, "getHealth") == "ok"
    now = 10
    assert [post(node, SLOT).status for _ in range(2)] == [200, 429]
    assert (node.calls["getSlot"], node.limited) == (7, {"getSlot": 4})


def test_a_limit_inside_200_refuses_single_calls(chain):
    node = Node(chain, Faults(calls_per_10s=1, limit_inside_200=True), clock=lambda: 0)
    response = post(node, [SLOT, SLOT])
    first, second = json.loads(response.body)
    assert (response.status, first["result"], second["error"]["code"]) == (200, 968, 429)


def test_a_share_of_requests_fails(node):
    node.faults.error_rate = 0.25
    assert 30 < sum(b"result" not in post(node, SLOT).body for _ in range(200)) < 70


def test_batches_can_be_refused(node):
    node.faults.no_batches = True
    assert json.loads(post(node, [SLOT, SLOT]).body)["error"]["code"] == -32600
    assert result(node, "getSlot") == 968


def test_a_script_plays_in_order_and_then_ends(node, txs):
    method = "getSignatureStatuses"
    call = method, [tx.signature for tx in txs]
    node.script(method, -32019, None, "short_list", "empty", "null")
    assert result(node, "getHealth") == "ok"
    assert code(node, *call) == -32019
    assert [len(result(node, *call)["value"]) for _ in range(3)] == [12, 11, 0]
    assert result(node, *call) is None

    node.script(method, "http_500", "http_429", "hang", "drip", "html", "cut")
    assert [post(node, request(*call)).status for _ in range(2)] == [500, 429]
    assert [post(node, request(*call)).manner for _ in range(2)] == ["hang", "drip"]
    for _ in range(2):
        with pytest.raises(json.JSONDecodeError):
            reply(node, *call)
    assert len(result(node, *call)["value"]) == 12


@pytest.mark.parametrize("script", [("getslot", -32005), ("getSlot", "hung")])
def test_a_misspelt_script_is_refused(node, script):
    with pytest.raises(Refused, match="choose from"):
        node.script(*script)
