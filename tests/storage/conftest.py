from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.storage.support")

from tests.storage.support import Shelf  # noqa: E402
from tests.webhooks.receiver import Receiver  # noqa: E402


@pytest.fixture
def shelf(tmp_path):
    with closing(Shelf(tmp_path / "reeflog.db")) as shelf:
        yield shelf


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    with Receiver(tmp_path_factory.mktemp("receiver")) as receiver:
        yield receiver
