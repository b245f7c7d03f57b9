"""The order of events and retractions in one loop."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from reeflog import Event, Filter, Retraction
from reeflog.delivery.cursor import CursorFile
from reeflog.messages.hydrate import GiveUp
from tests.support.journals import notified, rows, whole
from tests.support.stack import run


def labels(rows):
    return " ".join(f"{'+' if isinstance(row, Event) else '-'}{row.seq}" for row in rows)


@pytest.mark.parametrize("limit", [1, 1000])
def test_a_retraction_lies_between_its_event_and_the_replacement(journal, limit):
    journal.fill(2)
    assert labels(rows(journal.mailbox.changes("live", limit=limit))) == "+1 +2"
    journal.retract(1, whole("s1", 150))
    assert labels(rows(journal.mailbox.changes("live", limit=limit))) == "-1 +3"
    assert labels(rows(journal.mailbox.changes("late", limit=limit))) == "+1 -1 +2 +3"


def test_a_dropped_signature_comes_back_only_after_its_retraction(journal):
    journal.fill(1)
    journal.retract(1)
    journal.hear(notified("s1", 150))
    retraction, back = rows(journal.mailbox.changes(after=(1, 0)))
    assert (retraction.replaced_by, back.replaces, back.signature) == (None, None, "s1")


def test_a_replacement_that_already_stood_waits_though_the_retractions_are_crossed(journal):
    journal.fill(1)
    journal.age(1)
    journal.hear(notified("s1", 150), notified("other", 151))
    journal.retract(3)
    journal.retract(1, whole("s1", 150))
    seen = rows(journal.mailbox.changes(limit=1))
    assert (labels(seen), seen[1].replaced_by) == ("+1 -1 +2 +3 -3", 2)


def test_a_replacement_that_was_delivered_before_the_verdict_is_not_repeated(journal):
    journal.fill(1)
    journal.age(1)
    journal.hear(notified("s1", 150))
    assert labels(rows(journal.mailbox.changes("a"))) == "+1 +2"
    journal.retract(1, whole("s1", 150))
    assert labels(rows(journal.mailbox.changes("a"))) == "-1"


def test_a_hold_stops_only_the_retractions_of_events_behind_it(journal):
    journal.hear(notified("a", 101), notified("b", 102, logs=None), notified("c", 103))
    assert labels(rows(journal.mailbox.changes("a"))) == "+1"
    journal.retract(3)
    journal.retract(1)
    [batch] = journal.mailbox.changes("a")
    assert (labels(batch), batch.hold.seq) == ("-1", 2)
    journal.hydrate(whole("b", 102))
    assert labels(rows(journal.mailbox.changes("a"))) == "+2 +3 -3"


def test_a_filter_that_no_longer_passes_an_event_does_not_hide_its_retraction(journal):
    wanted = Filter(log_contains="swap")
    journal.hear(notified("a", 101, logs=None))
    journal.commit(GiveUp(1))
    assert labels(next(iter(journal.mailbox.changes("a", filter=wanted)))) == "+1"
    journal.hydrate(whole("a", 101))
    journal.retract(1)
    assert labels(rows(journal.mailbox.changes("a", filter=wanted))) == "-1"


class Crash(Exception):
    pass


def stir(journal, rng):
    """One thing that can happen to a journal. Signatures are few, so that they come back."""
    standing = journal.db.rows("SELECT seq, signature, slot FROM events WHERE reorg_id = 0")
    fresh_slot = 200 + journal.db.counter("seq")
    action = rng.choice(
        ["hear", "hear", "hear", "drop", "move", "hydrate"] if standing else ["hear"]
    )
    if action == "hear":
        logs = rng.choice([["swap"], ["swap"], ["other"], None])
        journal.hear(notified(f"s{rng.randrange(12)}", fresh_slot, logs))
        return
    seq, signature, slot = rng.choice(standing)
    if action == "hydrate":
        journal.hydrate(whole(signature, slot))
    else:
        journal.retract(seq, whole(signature, fresh_slot) if action == "move" else None)


def finish_stirring(journal):
    journal.commit(*map(GiveUp, journal.db.column("SELECT seq FROM events")))


def check_order(seen, journal, wanted):
    """Each row once, each retraction after its event, and one standing event to a signature."""
    assert len(set(labels(seen).split())) == len(seen)
    standing, retracted = {}, set()
    for row in seen:
        if isinstance(row, Event):
            assert row.signature not in standing and row.seq not in retracted
            standing[row.signature] = row.seq
        else:
            retracted.add(row.seq)
            assert standing.pop(row.signature, row.seq if wanted else None) == row.seq
    assert retracted == set(journal.db.column("SELECT seq FROM retractions"))
    matching = rows(journal.mailbox.events(filter=wanted))
    assert {row.seq for row in matching} - retracted <= set(standing.values())


@pytest.mark.parametrize("seed", range(16))
def test_a_position_in_the_consumers_transaction_gives_each_change_once(journal, seed):
    rng, wanted = random.Random(seed), Filter(log_contains="swap" if seed % 2 else None)
    seen, position = [], None
    for _ in range(20):
        for _ in range(rng.randrange(8)):
            stir(journal, rng)
        for batch in journal.mailbox.changes(
            after=position, limit=rng.randint(1, 4), filter=wanted
        ):
            if rng.random() < 0.3:
                break
            seen, position = [*seen, *batch], batch.position
            stir(journal, rng)
    finish_stirring(journal)
    seen += rows(journal.mailbox.changes(after=position, filter=wanted))
    assert Counter(map(type, seen))[Retraction] > 5
    check_order(seen, journal, wanted)


@pytest.mark.parametrize("seed", range(16))
def test_a_crash_at_either_cursor_write_repeats_rows_in_order(journal, seed, monkeypatch):
    rng, write = random.Random(seed), CursorFile.write

    def flaky_write(cursor, value):
        if rng.random() < 0.3:
            raise Crash
        write(cursor, value)

    monkeypatch.setattr(CursorFile, "write", flaky_write)
    monkeypatch.setattr("os.fsync", lambda _: None)
    seen = []
    for _ in range(20):
        for _ in range(rng.randrange(8)):
            stir(journal, rng)
        with suppress(Crash):
            for batch in journal.mailbox.changes("a", limit=rng.randint(1, 4)):
                seen += batch
    monkeypatch.undo()
    finish_stirring(journal)
    seen += rows(journal.mailbox.changes("a"))

    names = labels(seen).split()
    assert len(set(names)) < len(names)
    check_order([seen[names.index(name)] for name in dict.fromkeys(names)], journal, Filter())
    # Repeats too: whoever applies every row blindly, by signature, ends with what stands.
    state = {row.signature: row.seq if isinstance(row, Event) else None for row in seen}
    stands = journal.db.rows("SELECT signature, seq FROM events WHERE reorg_id = 0")
    assert {signature: seq for signature, seq in state.items() if seq} == dict(stands)


@pytest.mark.parametrize("way", ["client", "tail"])
def test_a_settled_consumer_hears_of_every_settled_event_that_is_taken_back(journal, way):
    def read():
        if way == "client":
            return labels(rows(journal.mailbox.changes("a", settled=True)))
        flags = ("--changes", "--settled", "--cursor", f"{journal.path}.cursor")
        found = run("tail", "--db", journal.path, *flags).rows
        return " ".join(
            {"event": "+", "reorg": "-"}[row["type"]] + str(row["seq"]) for row in found
        )

    first, second = notified("first", 101), notified("second", 102)
    journal.hear(notified("phantom", 500), second, first)
    journal.retract(1)
    journal.settle(first, second)
    assert read() == "+3 +2"
    journal.retract(2)
    assert (read(), read()) == ("-2", "")
    assert labels(rows(journal.mailbox.changes("a"))) == "+1 -1 +2 -2 +3"


def test_tail_prints_changes_from_where_its_cursor_stood(journal):
    def tail(*flags):
        return run("tail", "--db", journal.path, "--cursor", f"{journal.path}.cursor", *flags).rows

    journal.fill(2)
    assert "type" not in tail()[0]
    journal.retract(1, whole("s1", 150))
    assert [(row["type"], row["seq"]) for row in tail("--changes")] == [("reorg", 1), ("event", 3)]
    assert tail("--changes") == []
