from contextlib import closing

import pytest

from tests.api.support import serving
from tests.support.shelf import Shelf


@pytest.fixture
def api(shelf):
    with serving(shelf.path) as client:
        yield client


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    """One server for the tests that change nothing."""
    with closing(Shelf(tmp_path_factory.mktemp("quiet") / "reeflog.db")) as shelf:
        shelf.add_settled(3)
        with serving(shelf.path) as client:
            yield client
