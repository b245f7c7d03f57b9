"""A long listing is committed in short steps, and proves nothing until the last."""

import pytest

from reeflog.base.errors import StorageError
from reeflog.journal import writer
from reeflog.messages.audit import ListingChunk
from reeflog.runtime.staging import CHUNK_ROWS

BLOCKS = 12
HEARD = BLOCKS * CHUNK_ROWS


@pytest.fixture
def half_sealed(world):
    """In the middle of one listing, which also names a transaction that the socket missed."""
    world.chain.finality_lag = 1000
    [missed] = world.land(notify=False)
    for _ in range(BLOCKS):
        world.land(CHUNK_ROWS)
    world.run(2)
    world.chain.finality_lag = 8
    world.chain.finalize()
    world.until(lambda: world.status()["finalized"])
    assert world.status()["confirmed"] and world.watermark < missed.slot
    return world


def test_its_task_and_the_counters_count_every_event_once(half_sealed):
    world = half_sealed
    world.settle()
    world.assert_matches_chain()
    assert sum(each.get("seal_promoted", 0) for each in world.log("task.succeeded")) == HEARD
    assert world.db.counter("missed.primary/ws") == 1


def test_a_crash_between_its_steps_loses_nothing(half_sealed):
    world = half_sealed
    world.kill_journal()
    world.start_journal()
    world.settle()
    world.assert_matches_chain()


def test_a_stop_between_its_steps_ends_its_task(half_sealed):
    world, engine = half_sealed, half_sealed.engine
    [staged] = engine.staged
    world.close_journal()
    reasons = {each["id"]: each["reason"] for each in world.log("task.failed")}
    assert reasons[staged.sent.token] == "shutdown"
    assert engine.counter.in_flight == 0


def test_a_failed_write_ends_its_task_and_the_slots_are_listed_again(half_sealed, monkeypatch):
    def fail(change, chunk):
        raise StorageError("the disk is full")

    world = half_sealed
    with monkeypatch.context() as patch:
        patch.setitem(writer.APPLY, ListingChunk, fail)
        world.until(lambda: world.log("journal.unwritable"))
    assert [each["reason"] for each in world.log("task.failed")] == ["storage_error"]
    world.settle()
    world.assert_matches_chain()
