import os

import pytest

pytest.register_assert_rewrite("tests.stack")

from tests.stack import Stack  # noqa: E402


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """A developer's own journal and endpoints must never be reached from a test."""
    for name in ("REEFLOG_DB", "REEFLOG_SETTINGS", "REEFLOG_GRPC_TOKEN"):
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
