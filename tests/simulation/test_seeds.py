"""Run more with REEFLOG_SEEDS=5000, a range with REEFLOG_SEEDS=1000-1999, or one with 42-42."""

import os

import pytest

from reeflog.runtime import staging
from tests.simulation.chaos import play

FOUND_STALLS = (244, 885, 4004, 4942)


def seeds():
    if "REEFLOG_SEEDS" not in os.environ:
        return [*range(200), *FOUND_STALLS]
    first, _, last = os.environ["REEFLOG_SEEDS"].partition("-")
    return range(int(first), int(last) + 1) if last else range(int(first))


@pytest.mark.parametrize("seed", seeds())
def test_the_journal_converges_on_the_chain(tmp_path, monkeypatch, seed):
    if seed % 2:  # No listing here is long enough to be staged otherwise.
        monkeypatch.setattr(staging, "CHUNK_ROWS", 2)
    play(tmp_path, seed)


def test_a_seed_plays_the_same_way_twice(tmp_path_factory):
    def story():
        log = play(tmp_path_factory.mktemp("seed"), 11)
        return [{**task, "id": None} for task in log["task.enqueued"]], log["event.retracted"]

    assert story() == story()
