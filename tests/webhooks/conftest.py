from contextlib import closing

import pytest

from tests.webhooks.receiver import Receiver
from tests.webhooks.support import Desk


@pytest.fixture(scope="session")
def receiver(tmp_path_factory):
    with Receiver(tmp_path_factory.mktemp("receiver")) as receiver:
        yield receiver


@pytest.fixture
def hook(receiver):
    return receiver.hook()


@pytest.fixture
def desk(tmp_path, hook):
    """An empty journal, with `hook` as its one target."""
    with closing(Desk(tmp_path)) as desk:
        desk.configure(hook.target())
        yield desk
