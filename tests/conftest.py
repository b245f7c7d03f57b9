import os
from contextlib import ExitStack, closing
from itertools import count

import pytest

pytest.register_assert_rewrite("tests.support")
# A child here forks only to exec. grpcio would restart its threads in it, and they can crash it.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from tests.simulation.world import World  # noqa: E402
from tests.support.journals import Journal  # noqa: E402
from tests.support.receiver import Receiver  # noqa: E402
from tests.support.shelf import Shelf  # noqa: E402
from tests.support.stack import Stack  # noqa: E402


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """A developer's own journal and endpoints must never be reached from a test."""
    for name in (
        "REEFLOG_DB",
        "REEFLOG_SETTINGS",
        "REEFLOG_GRPC_TOKEN",
        "REEFLOG_SINK_URL",
        "REEFLOG_API_TOKEN",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setitem(os.environ, "no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def make_stack(tmp_path):
    stacks = []

    def make(**options):
        directory = tmp_path / f"stack{len(stacks)}"
        directory.mkdir()
        stacks.append(Stack(directory, **options))
        return stacks[-1]

    yield make
    for stack in stacks:
        stack.cleanup.close()


@pytest.fixture
def stack(make_stack):
    return make_stack()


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


@pytest.fixture
def make_world(tmp_path):
    """A world whose journal is not yet started. Only one may run at a time."""
    numbers = count()
    with ExitStack() as worlds:

        def make(**options):
            directory = tmp_path / f"world{next(numbers)}"
            directory.mkdir()
            return worlds.enter_context(World(directory, **options))

        yield make


@pytest.fixture
def world(make_world):
    return make_world().start()


@pytest.fixture
def pair(make_world):
    """A world with two endpoints."""
    return make_world(endpoints=["primary", "backup"]).start()


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "reeflog.db")) as journal:
        yield journal


@pytest.fixture
def shelf(tmp_path):
    with closing(Shelf(tmp_path / "reeflog.db")) as shelf:
        yield shelf


@pytest.fixture(scope="session")
def receiver(tmp_path_factory):
    with Receiver(tmp_path_factory.mktemp("receiver")) as receiver:
        yield receiver
