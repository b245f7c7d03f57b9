import pytest

from reeflog.base.settings import Endpoint
from reeflog.runtime.endpoints import EndpointState
from reeflog.solana.failures import Failure, classify


@pytest.mark.parametrize(
    ("method", "rests"), [("getGenesisHash", True), ("getSlot", True), ("getBlock", False)]
)
def test_a_call_without_a_key_rests_whatever_its_error_code(method, rests):
    node, cost = EndpointState(Endpoint(rpc="http://node.test")), {method: 1}
    failure = Failure(classify(-32001, "unauthorized"), "", node.name, method)
    node.settle(cost, cost, failure, sent_at=0, now=1)
    assert (node.rested_at(cost) > 1) == rests
