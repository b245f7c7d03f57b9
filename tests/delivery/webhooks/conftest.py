from contextlib import closing

import pytest

from tests.delivery.webhooks.support import Desk


@pytest.fixture
def hook(receiver):
    return receiver.hook()


@pytest.fixture
def desk(tmp_path, hook):
    """An empty journal, with `hook` as its one target."""
    with closing(Desk(tmp_path)) as desk:
        desk.configure(hook.target())
        yield desk
