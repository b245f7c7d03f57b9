from contextlib import ExitStack
from itertools import count

import pytest

from tests.simulation.world import World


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
