"""Several endpoints: fail over, bench, come back; and two sockets into one journal."""

import pytest

from reeflog.simnet import Faults

TROUBLE = {
    "errors": Faults(error_rate=1),
    "lag": Faults(lag_slots=100),
    "rate limit": Faults(calls_per_10s=0, retry_after=2),
}


def endpoint(world, name):
    return next(each for each in world.status()["endpoints"] if each["name"] == name)


@pytest.mark.parametrize("trouble", [*TROUBLE, "unreachable"])
def test_a_bad_endpoint_is_benched_and_the_preferred_one_is_returned_to(pair, trouble):
    primary, backup = pair.nodes.values()
    primary.faults.stall = backup.faults.stall = True  # So that every event needs a call.
    pair.run(12, per_turn=1)
    assert primary.fetched and not backup.fetched

    primary.http_down = trouble == "unreachable"
    primary.faults = TROUBLE.get(trouble, Faults())
    pair.run(30)
    pair.land(3, notify=False)
    pair.settle()
    assert backup.fetched.total() >= 3
    assert [each["endpoint"] for each in pair.log("endpoint.benched")] == ["primary"]
    assert endpoint(pair, "primary")["benched"]

    primary.http_down, primary.faults = False, Faults()
    pair.until(lambda: pair.log("endpoint.restored"), limit_s=90)
    fetched = backup.fetched.total()
    recovered = pair.land(3, notify=False)
    pair.settle()
    assert all(primary.fetched[tx.signature] for tx in recovered)
    assert backup.fetched.total() == fetched
    assert endpoint(pair, "primary")["benched"] is None
    pair.assert_matches_chain()


def test_two_sockets_feed_one_journal_and_status_tells_them_apart(pair):
    primary, backup = pair.nodes.values()
    pair.run(3)
    for deaf, count in ((primary, 3), (backup, 5)):
        deaf.faults.drop_rate = 1
        pair.land(count)
        deaf.faults.drop_rate = 0
    pair.land(4)
    primary.script("getSignaturesForAddress", -32603)
    pair.settle()
    pair.assert_matches_chain()
    assert [row["source"] for row in pair.rows()] == ["ws"] * 12

    pair.engine.stop(10)
    pair.run(3)
    shown = [(e["calls"], e["errors"], e["socket_missed"]) for e in pair.status()["endpoints"]]
    assert shown == [(primary.calls.total(), 1, 3), (backup.calls.total(), 0, 5)]
    assert pair.db.counter("ws_dupes") == 4


def test_one_socket_down_of_two_is_no_gap(pair):
    pair.settle()
    gaps = pair.status()["gaps"]
    pair.node.socket_down = True
    pair.run(10, per_turn=1)
    pair.settle()

    assert (pair.status()["gaps"], pair.status()["backfilled"]) == (gaps, 0)
    pair.assert_matches_chain()
