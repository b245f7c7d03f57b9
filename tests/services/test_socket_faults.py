"""What a socket can do wrong, against the real daemon and a simulated node."""

import pytest

from reeflog.base.keys import NULL_SIGNATURE
from reeflog.simnet import Chain, Faults


def gaps_closed(stack):
    return stack.until(lambda: stack.status()["gaps_open"] == 0 and stack.status())


def stream(stack):
    return stack.status()["endpoints"][0]["streams"][0]


def test_dropped_repeated_and_unsigned_notifications_give_each_event_once(make_stack):
    stack = make_stack(faults=Faults(drop_rate=0.25, repeat=5, null_signature_rate=0.5))
    stack.start()
    for _ in range(10):
        stack.land(8)
    through_lookup = stack.land(4, via_lookup=True)
    [never_ran] = stack.land(executed=False)
    stack.settle()
    stack.until(lambda: stream(stack)["discarded"] > 0)
    report = stack.stop()

    stack.assert_matches_chain()
    rows = {row["signature"]: row for row in stack.run("tail").rows}
    assert NULL_SIGNATURE not in rows
    assert report["ws_dupes"] >= report["ws_new"] > 0
    assert report["journal"]["backfilled"] > 1
    assert report["journal"]["reverted"] == 0
    assert all(tx.signature in rows for tx in through_lookup)
    assert rows[never_ran.signature]["logs"] is None
    assert rows[never_ran.signature]["payload_state"] == "held"

    # A notification repeated across a restart is still one event.
    stack.faults.drop_rate = 0
    stack.start()
    for tx in stack.truth()[:20]:
        stack.chain.phantom(tx, slot=tx.slot)
    stack.land()
    stack.settle()
    assert stack.stop()["ws_dupes"] >= 20
    assert len(stack.rows()) == len(rows) + 1
    stack.assert_matches_chain()


@pytest.mark.parametrize("fault", ["stall", "stall_logs"])
def test_a_stalled_socket_is_noticed_and_is_one_gap(stack, fault):
    stack.start(stall_seconds=2)
    ticker = stack.tick(per_slot=1)
    stack.until(lambda: stack.status()["events"] > 5)
    gaps_before = gaps_closed(stack)["gaps"]

    setattr(stack.faults, fault, True)
    stack.until(lambda: len(stack.log("stream.stalled")) >= 2)
    setattr(stack.faults, fault, False)
    heard = sum(row["source"] == "ws" for row in stack.rows())
    stack.until(lambda: sum(row["source"] == "ws" for row in stack.rows()) > heard)
    ticker.per_slot = 0
    stack.settle()
    stack.settle()

    assert gaps_closed(stack)["gaps"] <= gaps_before + 1
    assert "stalled" in {line.get("cause") for line in stack.log()}
    assert stack.stop()["reconnects"] >= 1
    stack.assert_matches_chain()


def test_a_quiet_program_is_proven_and_causes_no_reconnects(stack):
    stack.tick()
    stack.start(stall_seconds=3)
    probes = len(stack.log("task.dispatched"))
    stack.until(
        lambda: sum(line["task"] == "probe" for line in stack.log("task.dispatched")[probes:]) > 6
    )
    stack.settle()
    assert gaps_closed(stack)["events"] == 0
    assert stack.server.connections == 1
    assert stack.stop()["disconnects"] == 0


def test_a_refused_subscription_is_shown_and_the_audit_alone_delivers(make_stack):
    stack = make_stack(faults=Faults(refuse_subscription="plan limit\nreached"))
    stack.start(wait=False)
    stack.until(lambda: stack.log("stream.failed"))
    stack.land(5)
    stack.settle()
    stack.assert_matches_chain()
    assert r"plan limit\nreached" in stack.stderr()
    assert {row["source"] for row in stack.rows()} == {"backfill"}

    stack.faults.close_at_once, stack.faults.refuse_subscription = True, None
    stack.until(lambda: any(line["reason"] == "closed" for line in stack.log("stream.failed")))
    assert not stack.log("stream.connected")
    assert (stack.status()["gaps"], stack.status()["gaps_open"]) == (1, 1)

    stack.faults.close_at_once = False
    stack.tick()
    assert gaps_closed(stack)["gaps"] == 1


def test_a_node_of_another_cluster_is_refused_before_a_row_is_written(stack):
    stack.start()
    stack.stop()
    elsewhere = Chain(seed=99)
    foreign = stack.add_node(chain=elsewhere)
    elsewhere.submit(stack.traffic.make(stack.program))
    elsewhere.finalize()
    stack.endpoints = [{"rpc": foreign.rpc_url, "ws": foreign.ws_url}]
    before = stack.status()["finalized_slot"]

    assert stack.start(wait=False).wait() == 1
    [line] = stack.stderr().splitlines()
    assert line.startswith("reeflog: error: ")
    assert elsewhere.genesis_hash in line
    assert stack.chain.genesis_hash in line
    assert foreign.connections == 0
    assert (stack.status()["events"], stack.status()["finalized_slot"]) == (0, before)
    for command in ("verify", "repair"):
        refused = stack.run(command, "--rpc", foreign.rpc_url)
        assert (refused.code, refused.out) == (1, "")


def test_a_socket_of_another_cluster_delivers_nothing(stack):
    elsewhere = Chain(seed=99, first_slot=400_000_000)
    stack.endpoints[0]["ws"] = stack.add_node(chain=elsewhere).ws_url
    stack.start(wait=False)

    def refused():
        elsewhere.submit(stack.traffic.make(stack.program))
        elsewhere.advance()
        return stack.log("stream.failed")

    assert stack.until(refused)[0]["reason"] == "wrong_cluster"
    assert stack.status()["events"] == 0


def test_a_socket_is_not_heard_while_its_rpc_node_is_of_another_cluster(stack):
    stack.start()
    stack.node.impostor = Chain(seed=99)
    stack.until(lambda: stack.chain.advance() or stack.log("stream.failed"))
    failures = len(stack.log("stream.failed"))
    stack.until(lambda: stack.land() and len(stack.log("stream.failed")) > failures)
    assert {line["reason"] for line in stack.log("stream.failed")} == {"wrong_cluster"}
    assert stack.status()["events"] == 0

    stack.node.impostor = None
    stack.settle()
    stack.until(lambda: stack.chain.advance() or stream(stack)["live"])
    stack.assert_matches_chain()
