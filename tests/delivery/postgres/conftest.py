import pytest

from tests.delivery.postgres.support import Tables
from tests.support import postgres


@pytest.fixture(scope="session")
def server():
    if not postgres.is_installed():
        pytest.skip(postgres.ABSENT)
    # A killed process loses nothing that it has handed to the kernel.
    with postgres.Postgres("fsync=off") as server:
        yield server


@pytest.fixture
def tables(server, tmp_path):
    return Tables(server.new_database(), tmp_path)
