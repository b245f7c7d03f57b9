"""The index by signature gives what a search of every event would, however far it has got."""

import pytest

from reeflog.journal import signatures
from reeflog.messages.commands import Prune
from reeflog.messages.signatures import IndexSignatures
from tests.support.journals import ORIGIN, notified


@pytest.fixture(autouse=True)
def _small_bands(monkeypatch):
    monkeypatch.setattr(signatures, "BAND_BITS", 3)


def assert_finds_each(db):
    for seq, signature in db.rows("SELECT seq, signature FROM events"):
        assert signatures.seqs_of(db, signature) == [seq]
    assert signatures.seqs_of(db, "absent") == []


def test_each_event_is_found_once_at_every_step(journal):
    journal.fill(23)
    for through in (5, 10, 15, 20, 20):
        journal.commit(IndexSignatures(5))
        assert signatures.indexed_through(journal.db) == through
        assert_finds_each(journal.db)


def test_signatures_that_share_a_key_are_told_apart(journal):
    journal.hear(notified("a-same-end", ORIGIN), notified("b-same-end", ORIGIN))
    journal.commit(IndexSignatures(2))
    assert_finds_each(journal.db)


def test_a_signature_that_came_back_has_both_events(journal):
    journal.hear(notified("again", ORIGIN))
    journal.commit(IndexSignatures(1))
    journal.retract(1, notified("again", ORIGIN + 1))
    assert signatures.seqs_of(journal.db, "again") == [1, 2]


def test_it_steps_over_the_jump_in_seq_that_a_restore_leaves(journal):
    journal.fill(3)
    journal.db.add_to_counter("seq", 10**15)
    journal.hear(*(notified(f"t{n}", ORIGIN + 9) for n in range(3)))
    journal.commit(IndexSignatures(5))
    assert signatures.indexed_through(journal.db) == 10**15 + 5
    assert_finds_each(journal.db)


def test_bands_go_with_their_events(journal):
    old = [notified(f"old{n}", ORIGIN + n) for n in range(17)]
    journal.hear(*old)
    journal.settle(*old)
    journal.db.run("DELETE FROM relistings")
    journal.hear(*(notified(f"new{n}", ORIGIN + 50) for n in range(8)))
    journal.commit(IndexSignatures(25), Prune(before_ms=2_000, max_bytes=None))
    assert journal.db.fact("pruned_events") == 17
    assert journal.db.value("SELECT min(seq) FROM signatures") == 16
    assert signatures.seqs_of(journal.db, "old16") == []
    assert_finds_each(journal.db)


def test_the_daemon_catches_up_with_what_it_finds_unindexed(make_world, monkeypatch):
    world = make_world().start()
    world.land(13)
    world.settle()
    assert signatures.indexed_through(world.db) == 0
    monkeypatch.setattr(signatures, "EVENTS_PER_STEP", 4)
    world.until(lambda: signatures.indexed_through(world.db) == 12)
    assert_finds_each(world.db)
