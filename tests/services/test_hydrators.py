"""Content as continuous work under `start`."""

import json

from reeflog.simnet import Replay
from tests.support import recorded


def test_the_daemon_fetches_everything_once_and_a_slow_call_delays_only_itself(stack):
    stack.endpoints[0]["batch"] = 10
    stack.start("--owners", "--account-data", hydrators=2, block_threshold=30, timeout_seconds=3600)
    stack.node.script("getTransaction", "hang")
    [slow] = stack.land()
    stack.until(lambda: stack.node.calls["getTransaction"])

    batched = stack.land(20, notify=False)
    crowded = stack.land(40, notify=False)
    stack.land(5)
    stack.settle()
    stack.until(lambda: stack.status()["owners_held"] == stack.status()["account_data_held"] == 65)

    rows = {row["signature"]: row for row in stack.rows()}
    assert rows.pop(slow.signature)["accounts"] is None
    assert all(row["accounts"]["account_owners"]["owners"] for row in rows.values())
    assert set(stack.node.fetched.values()) == {1}
    assert all(stack.node.fetched[tx.signature] for tx in batched)
    assert not any(stack.node.fetched[tx.signature] for tx in crowded)
    sizes = [int(line["count"]) for line in stack.log("task.enqueued") if line["task"] == "hydrate"]
    assert sizes.count(10) == 2


def test_payload_limit_0_appends_at_once_and_leaves_the_payload_to_hydrate(stack):
    stack.start(payload_limit=0)
    stack.land(3, notify=False)
    stack.settle()
    assert stack.run("tail").code == 3
    assert stack.node.calls["getTransaction"] == 0

    assert stack.run("hydrate", "--rpc", stack.rpc).json["hydrated"] == 3
    stack.assert_matches_chain()


def test_events_in_inner_instructions_decode_though_the_logs_were_cut(make_stack):
    idl = recorded.path("idl/pump_swap.json")
    program = json.loads(idl.read_text())["address"]
    original = next(
        result
        for result in recorded.transactions()
        if result["meta"]["err"] is None
        and f"Program {program} invoke [1]" in (result["meta"]["logMessages"] or ())
        and "Program log: Instruction: Sell" in result["meta"]["logMessages"]
    )
    logs = original["meta"]["logMessages"]
    cut = {
        **original,
        "meta": {**original["meta"], "logMessages": [logs[0], "Log truncated", "ok"]},
    }
    stack = make_stack(program=program)
    stack.start("--accounts")
    stack.chain.submit(Replay([cut], program).next())
    stack.chain.advance()
    stack.until(lambda: stack.status()["accounts_held"])

    [row] = stack.run("tail", "--with-accounts", "--idl", idl, "--event", "SellEvent").rows
    assert row["logs_truncated"]
    assert [event["name"] for event in row["decoded"]["events"]] == ["SellEvent"]
