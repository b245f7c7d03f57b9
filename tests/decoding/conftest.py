import json

import pytest


@pytest.fixture
def save(tmp_path):
    def save(document, name="idl.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return save
