import base64
import json

import pytest
from solders.rpc import responses

from reeflog.simnet import PROGRAM, Chain, Faults, Node, address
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

LIST = "getSignaturesForAddress"


def test_solders_reads_every_kind_of_reply(chain, traffic, node):
    txs = [chain.submit(traffic.next()) for _ in range(40)]
    txs.append(chain.submit(traffic.make(executed=False)))
    chain.finalize()
    txs += land(chain, traffic)
    signatures = [tx.signature for tx in [*txs, traffic.make()]]
    chain.close_account(address("closed"))
    calls = [
        ("getGenesisHash",),
        ("getSlot",),
        ("getHealth",),
        ("getVersion",),
        ("getFirstAvailableBlock",),
        ("getBlocks", 990, 1010),
        (LIST, PROGRAM, {"commitment": "confirmed"}),
        ("getSignatureStatuses", signatures),
        ("getMultipleAccounts", [PROGRAM, address("closed")]),
        *(("getTransaction", each, WHOLE) for each in signatures),
        *(
            ("getBlock", 1001, WHOLE | {"transactionDetails": details})
            for details in ("full", "signatures", "none")
        ),
    ]
    for method, *params in calls:
        kind = getattr(responses, f"G{method[1:]}Resp")
        body = post(node, request(method, *params)).body.decode()
        assert isinstance(kind.from_json(body), kind), body


@pytest.mark.parametrize(
    ("error", "name"),
    [(-32005, "NodeUnhealthy"), (-32016, "MinContextSlotNotReached"), (-32602, "InvalidParams")],
)
def test_solders_reads_errors(node, error, name):
    node.script("getSlot", None if error == -32016 else error)
    body = post(node, request("getSlot", {"minContextSlot": 10**6})).body.decode()
    assert type(responses.GetSlotResp.from_json(body)).__name__ == f"{name}Message"


def test_pages_run_newest_first_and_may_end_inside_a_slot(node, txs):
    pages = [listed(node, PROGRAM, limit=5)]
    while pages[-1]:
        pages.append(listed(node, PROGRAM, limit=5, before=pages[-1][-1]))
    assert [len(page) for page in pages] == [5, 5, 2, 0]
    assert [each for page in pages for each in page] == newest_first(txs)
    assert (node.calls[LIST], node.rows_listed) == (4, 12)


def test_anchors_are_exclusive_and_need_not_mention_the_address(node, txs):
    window = {"before": txs[7].signature, "until": txs[1].signature}
    assert listed(node, PROGRAM, **window) == newest_first(txs[2:7])
    assert listed(node, PROGRAM, before=txs[1].signature, until=txs[7].signature) == []
    filler, *rest = result(node, "getBlock", 1003, {"transactionDetails": "signatures"})[
        "signatures"
    ]
    assert rest == [tx.signature for tx in txs[6:9]]
    assert listed(node, PROGRAM, before=filler) == newest_first(txs[:6])


def test_an_unknown_anchor_in_both_dialects(chain, traffic, node, txs):
    [unfinalized] = land(chain, traffic)
    for unknown in (traffic.make().signature, unfinalized.signature):
        assert code(node, LIST, PROGRAM, {"before": unknown}) == -32020
        assert code(node, LIST, PROGRAM, {"until": unknown}) == -32020
        old = Node(chain, Faults(old_dialect=True))
        assert listed(old, PROGRAM, before=unknown) == []
        assert listed(old, PROGRAM, until=unknown) == newest_first(txs)


def test_the_old_dialect_has_no_index_and_ignores_a_floor_on_get_transaction(node, txs):
    fetch = "getTransaction", txs[0].signature, WHOLE | {"minContextSlot": 10**6}
    assert code(node, *fetch) == -32016
    assert result(node, LIST, PROGRAM)[0]["transactionIndex"] == 3
    node.faults.old_dialect = True
    assert "transactionIndex" not in result(node, *fetch)
    assert "transactionIndex" not in result(node, LIST, PROGRAM)[0]


def test_commitment_decides_what_is_seen(chain, traffic, node):
    [tx] = land(chain, traffic)
    confirmed = {"commitment": "confirmed"}
    assert result(node, "getSlot") == 1001 - 32
    assert result(node, "getSlot", confirmed) == 1001
    assert listed(node, PROGRAM) == []
    assert listed(node, PROGRAM, **confirmed) == [tx.signature]
    assert result(node, "getTransaction", tx.signature, WHOLE) is None
    assert result(node, "getTransaction", tx.signature, WHOLE | confirmed) == tx.result()
    assert node.fetched == {tx.signature: 2}
    assert code(node, "getBlock", 1001) == -32004
    assert status(node, tx)["confirmationStatus"] == "confirmed"
    chain.finalize()
    assert status(node, tx)["confirmationStatus"] == "finalized"


def test_old_statuses_need_the_history_search(chain, node, txs):
    assert status(node, txs[0], history=False)
    chain.advance(400)
    assert status(node, txs[0], history=False) is None
    assert status(node, txs[0])["slot"] == 1001


def test_blocks_link_to_their_parents_over_skipped_slots():
    node = Node(Chain(skip_rate=0.3, finality_lag=0))
    slots = result(node, "getBlocks", 950, 5000)
    assert slots == result(node, "getBlocks", 950, {"commitment": "finalized"})
    assert slots[-1] <= 1000
    blocks = [result(node, "getBlock", slot) for slot in slots]
    assert [block["parentSlot"] for block in blocks[1:]] == slots[:-1]
    assert blocks[1]["previousBlockhash"] == blocks[0]["blockhash"]
    assert {code(node, "getBlock", slot) for slot in {*range(950, 1001)} - {*slots}} == {-32007}


def test_a_version_must_be_asked_for(chain, traffic, node):
    legacy, v1, v2 = (chain.submit(traffic.make(version=each)) for each in ("legacy", 1, 2))
    chain.finalize()
    assert "version" not in result(node, "getTransaction", legacy.signature)
    assert code(node, "getTransaction", v1.signature) == -32015
    assert result(node, "getTransaction", v1.signature, WHOLE)["version"] == 1
    assert "(2)" in reply(node, "getTransaction", v2.signature, WHOLE)["error"]["message"]
    assert code(node, "getBlock", 1001, WHOLE) == -32015
    node.faults.max_version = 0
    assert code(node, "getTransaction", v1.signature, WHOLE) == -32015


def test_accounts_are_sliced_but_keep_their_size(chain, node):
    long, short, closed = map(address, ("long", "short", "closed"))
    chain.set_account(long, data=b"abcdef")
    chain.set_account(short, data=b"a")
    chain.close_account(closed)
    config = {"dataSlice": {"offset": 2, "length": 3}}
    *found, gone = result(node, "getMultipleAccounts", [long, short, closed], config)["value"]
    assert [(base64.b64decode(each["data"][0]), each["space"]) for each in found] == [
        (b"cde", 6),
        (b"", 1),
    ]
    assert gone is None


@pytest.mark.parametrize(
    ("expected", "call"),
    [
        (-32601, ["getWeather"]),
        (-32602, [LIST]),
        (-32602, [LIST, "not base58"]),
        (-32602, [LIST, PROGRAM, {"limit": 0}]),
        (-32602, [LIST, PROGRAM, {"limit": 1001}]),
        (-32602, [LIST, PROGRAM, {"before": PROGRAM}]),
        (-32602, [LIST, PROGRAM, {"commitment": "processed"}]),
        (-32016, [LIST, PROGRAM, {"minContextSlot": 1000}]),
        (-32602, ["getTransaction", 7]),
        (-32602, ["getTransaction", "1" * 64, {"encoding": "jsonParsed"}]),
        (-32602, ["getSignatureStatuses", ["1" * 64] * 257]),
        (-32602, ["getMultipleAccounts", [PROGRAM] * 101]),
        (-32602, ["getBlock", -1]),
    ],
)
def test_a_bad_call_is_refused(node, expected, call):
    assert code(node, *call) == expected


def test_a_span_of_blocks_is_limited(chain, node):
    chain.advance(600_000)
    assert code(node, "getBlocks", 0, 500_001) == -32602


def test_a_bad_request_is_refused(node):
    for body, expected in [(b"{", -32700), (b"{}", -32600), (b"7", -32600)]:
        assert json.loads(node.handle(body).body)["error"]["code"] == expected
    assert node.handle(b" " * 51_201).status == 413


def test_each_call_of_a_batch_has_its_own_answer(node):
    batch = [request("getSlot", id=7), request("getBlock", 5000, id="b"), request("getSlot", id=9)]
    answers = json.loads(post(node, batch).body)
    assert [(each["id"], "error" in each) for each in answers] == [
        (7, False),
        ("b", True),
        (9, False),
    ]
    assert node.calls == {"getSlot": 2, "getBlock": 1}
