import pytest


@pytest.fixture
def listed(make_stack):
    """Five events whose payloads are still owed, found by `repair` with no daemon."""
    stack = make_stack(since_slot=1001)
    stack.txs = stack.land(5)
    stack.chain.finalize()
    assert stack.run("repair", "--rpc", stack.rpc).json["filled"] == 5
    return stack


@pytest.fixture
def filled(listed):
    assert listed.run("hydrate", "--rpc", listed.rpc).code == 0
    return listed
