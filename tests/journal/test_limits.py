"""Frames and replies past the stated limits are refused by name, and hold nothing up."""

import json

import msgspec
import pytest

from reeflog.solana.pubsub import FRAME_MAX_BYTES
from reeflog.solana.rpc import REPLY_MAX_BYTES
from reeflog.solana.transaction import ERR_DEPTH_MAX, Meta
from tests.support.shelf import column


def nested(depth):
    return b"[" * depth + b"]" * depth


def test_an_error_may_nest_up_to_the_limit():
    def meta(depth):
        text = b'{"err":%b,"fee":0,"preBalances":[],"postBalances":[]}' % nested(depth)
        return msgspec.json.decode(text, type=Meta)

    assert meta(ERR_DEPTH_MAX).err == json.loads(nested(ERR_DEPTH_MAX))
    with pytest.raises(msgspec.ValidationError, match=f"deeper than {ERR_DEPTH_MAX}"):
        meta(ERR_DEPTH_MAX + 1)


def test_the_pipeline_goes_on_past_oversized_and_deeply_nested_messages(stack):
    answer, hear = stack.node.handle, stack.node.notifications
    heavy, deep = (stack.traffic.make(stack.program) for _ in range(2))
    depths = [1_000_000, 900]  # Past what the parser takes, and just within it.

    def handle(body):
        response = answer(body)
        if b"getTransaction" in body and heavy.signature.encode() in body:
            return response._replace(body=response.body + b" " * REPLY_MAX_BYTES)
        if b"getTransaction" in body and deep.signature.encode() in body and depths:
            err = b'"err":%b' % nested(depths.pop())
            return response._replace(body=response.body.replace(b'"err":null', err))
        return response

    def notifications(slot, txs, address):
        results = hear(slot, txs, address)
        for value in (result["value"] for result in results):
            if value["logs"][0].isdigit():
                value["err"] = msgspec.Raw(nested(int(value["logs"][0])))
        return results

    stack.node.handle, stack.node.notifications = handle, notifications
    stack.start()
    first_ingestor = stack.pids("ingestor")
    landed = [tx for depth in ("900", "1000000") for tx in stack.land(logs=[depth])]
    stack.until(lambda: stack.snapshot().streams and stack.snapshot().streams[0].discarded == 2)
    landed += stack.land(logs=["x" * FRAME_MAX_BYTES])
    stack.until(lambda: "too_large" in column(stack.log("stream.failed"), "reason"))
    landed += [stack.chain.submit(tx, notify=False) for tx in (heavy, deep)]
    landed += stack.land()
    stack.settle()

    rows = stack.rows("settled")
    assert column(rows, "signature") == [tx.signature for tx in landed]
    assert column(rows, "payload_state") == ["held"] * 3 + ["unavailable"] + ["held"] * 2
    assert rows[2]["logs"] == landed[2].logs
    assert column(stack.log("event.unavailable"), "reason") == ["too_large: past 64 MiB"]
    details = [line["detail"] for line in stack.log("task.failed") if line["reason"] == "bad_reply"]
    assert any("deeper than 64" in detail for detail in details)
    assert any("recursion" in detail for detail in details)
    assert stack.pids("ingestor") == first_ingestor
    assert "Traceback" not in stack.stderr()
