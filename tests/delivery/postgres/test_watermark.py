"""The slot through which a reader has had everything."""

import random

from reeflog.journal import progress
from reeflog.messages.history import AskHistory
from reeflog.simnet import PROGRAM
from tests.support.journals import ORIGIN, notified


def test_it_stops_below_the_lowest_unread_slot_in_any_order_of_arrival(journal, monkeypatch):
    monkeypatch.setattr(progress, "RUN_ROWS", 4)
    luck = random.Random(1)
    slots = sorted(range(ORIGIN + 1, ORIGIN + 41), key=lambda slot: slot + luck.randrange(15))
    journal.hear(*(notified(f"s{slot}", slot) for slot in slots))
    journal.settle(*(notified(f"s{slot}", slot) for slot in sorted(slots)))
    for step in (1, 3, 9):
        watermark = progress.Watermark(journal.db, "events")
        for after in range(0, 41, step):
            expected = min(slots[after:], default=ORIGIN + 41) - 1
            assert watermark.at(after, 0, None) == (ORIGIN, expected)


def test_it_falls_below_an_event_that_turns_up_late_and_one_that_is_retracted(journal):
    copies = [notified("a", ORIGIN + 1), notified("b", ORIGIN + 9)]
    journal.hear(*copies)
    journal.settle(*copies)
    watermark = progress.Watermark(journal.db, "events")
    assert watermark.at(2, 0, ORIGIN)[1] == ORIGIN + 9
    journal.hear(notified("phantom", ORIGIN + 5))
    assert [watermark.at(after, 0, ORIGIN)[1] for after in (2, 3)] == [ORIGIN + 4] * 2
    journal.retract(3)
    assert [watermark.at(3, heard, ORIGIN)[1] for heard in (0, 1)] == [ORIGIN + 4, ORIGIN + 9]


def test_it_starts_lower_once_a_history_is_proven_and_read(make_world):
    world = make_world()
    old = world.land(2) + world.land(1)
    world.chain.finalize()
    world.start().settle()
    origin, watermark = world.db.fact("origin_slot"), progress.Watermark(world.db, "settled")
    world.submit(AskHistory([PROGRAM], old[0].slot))
    assert watermark.at(0, 0, origin)[0] == origin
    world.until(lambda: len(world.rows("settled")) == 3)
    world.settle()
    slots = [watermark.at(after, 0, origin) for after in (0, 2, 3)]
    assert slots == [(first, world.watermark) for first in (origin, origin, old[0].slot)]
