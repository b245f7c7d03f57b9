"""What an RPC node can do wrong, against the real daemon and a simulated node."""

import pytest

from reeflog.simnet import Faults
from tests.support.stack import assert_each_task_ended_once

LIST = "getSignaturesForAddress"


def failures(stack, task):
    return [line for line in stack.log("task.failed") if line["task"] == task]


def sealed(stack):
    return [row for row in stack.rows() if row["seal"] == "finalized"]


def test_a_newer_version_is_unavailable_and_a_late_answer_is_owed_then_held(make_stack):
    stack = make_stack(faults=Faults(max_version=0))
    stack.start(accounts=True)
    [too_new] = stack.land(notify=False, version=1)
    stack.land(2, notify=False)
    stack.settle()

    rows = {row["signature"]: row for row in stack.run("tail").rows}
    assert len(rows) == 3
    assert rows[too_new.signature]["payload_state"] == "unavailable"
    assert rows[too_new.signature]["logs"] is None
    assert "unsupported_version" in stack.log("event.unavailable")[0]["reason"]
    assert stack.status()["reverted"] == 0

    stack.faults.max_version = None
    stack.run("hydrate", "--retry", "--rpc", stack.rpc)
    stack.until(lambda: stack.status()["accounts_held"] == 3)
    stack.assert_matches_chain()

    stack.faults.null_for_slots = 5
    [fresh] = stack.land()
    stack.until(lambda: stack.node.fetched[fresh.signature] >= 2)
    held = stack.run("tail", "--with-accounts")
    assert (held.code, len(held.rows)) == (3, 3)
    assert f"HELD at seq 4 {fresh.signature}:" in held.err
    stack.chain.advance(6)
    stack.until(lambda: stack.status()["accounts_held"] == 4)
    assert stack.status()["payload_unavailable"] == stack.status()["accounts_unreachable"] == 0


@pytest.mark.parametrize("unknown_anchor", ["empty", -32020])
def test_a_long_backlog_survives_failed_pages_and_lost_anchors(make_stack, unknown_anchor):
    stack = make_stack(faults=Faults(old_dialect=unknown_anchor == "empty"), since_slot=1002)
    stack.land()  # Below the origin.
    for count in (400, 400, 1200, 500):
        stack.land(count)
    stack.chain.finalize()
    # Page two fails. Later, the node forgets an anchor that it has just given.
    stack.node.script(LIST, None, "http_500", None, unknown_anchor)
    stack.endpoints[0]["batch"] = 100
    stack.start(wait=False, repair_every=3600)

    def proven_only_when_whole():
        found = stack.status()
        below = [tx for tx in stack.truth() if tx.slot <= found["complete_through_slot"]]
        assert found["events"] >= len(below)
        return len(below) == 2500

    stack.until(proven_only_when_whole)
    stack.assert_matches_chain()
    assert [line["reason"] for line in failures(stack, "audit")] == ["http_error"]
    # It never started over: three pages and two failures, and each row was listed once.
    assert stack.node.calls[LIST] == 5
    assert sum(int(line.get("listed", 0)) for line in stack.log("task.succeeded")) == 2500
    assert set(stack.node.fetched.values()) == {1}


@pytest.mark.parametrize(
    "manner", [{"retry_after": 2}, {"limit_inside_200": True}], ids=["retry-after", "inside-200"]
)
def test_one_budget_serves_all_hydrators_and_the_audit_goes_on(make_stack, manner):
    stack = make_stack(faults=Faults(calls_per_10s=10, **manner))
    stack.start(hydrators=2, hydrator_calls=2, repair_every=2, seal_every=0)
    stack.land(200, notify=False)
    stack.chain.finalize()
    stack.until(lambda: failures(stack, "hydrate"))
    [heard] = stack.land()
    stack.chain.finalize()
    stack.until(lambda: any(r["signature"] == heard.signature for r in sealed(stack)))
    stack.until(lambda: "getTransaction" in stack.status()["endpoints"][0]["calls_per_second"])

    found = stack.status()
    assert {line["reason"] for line in failures(stack, "hydrate")} == {"rate_limited"}
    assert stack.node.limited["getTransaction"] < 40  # Workers on their own would ask for all 190.
    assert found["payload_pending"] > 100
    assert found["backlog"]["owed"] > 100
    assert found["backlog"]["short_by_per_second"] > 0
    assert found["complete_through_slot"] < heard.slot


def test_a_node_that_hangs_drips_or_babbles_gives_named_failures(stack):
    stack.start(timeout_seconds=1)
    stack.node.script(LIST, "hang", "html", "cut")
    stack.node.script("getTransaction", "drip")
    stack.node.script("getSignatureStatuses", "short_list")
    stack.land(notify=False)
    stack.land()
    stack.until(lambda: any("answers for" in line.get("detail", "") for line in stack.log()))
    stack.settle()
    stack.stop()

    stack.assert_matches_chain()
    assert [line["reason"] for line in failures(stack, "audit")][:3] == [
        "timeout",
        "bad_reply",
        "bad_reply",
    ]
    assert failures(stack, "hydrate")[0]["reason"] == "timeout"
    assert_each_task_ended_once(stack.log())
