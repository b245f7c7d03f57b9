import pytest

from reeflog.simnet import Chain, Node, Traffic
from tests.simnet.support import land


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def traffic():
    return Traffic()


@pytest.fixture
def node(chain):
    return Node(chain)


@pytest.fixture
def txs(chain, traffic):
    """Three finalized transactions in each of slots 1001 to 1004."""
    landed = land(chain, traffic, blocks=4, per_block=3)
    chain.finalize()
    return landed
