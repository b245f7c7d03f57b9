import pytest

from tests.consumers.journals import Journal


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path / "reeflog.db")
    yield journal
    journal.close()
