"""Results that come twice or late, pruning, counts across a hole, and the planner's rests."""

from collections import Counter

import pytest

from reeflog.base.settings import Settings
from reeflog.delivery.webhooks import plan as pushing
from reeflog.journal import retention
from reeflog.journal.reader import HOLE_MIN_IDS
from reeflog.journal.webhooks import deliveries
from reeflog.messages.commands import Prune
from reeflog.messages.webhooks import Bounced, Delivered, Enrol, Freeze, FrozenRow, Replayed
from reeflog.messages.wire import Outcome
from reeflog.runtime.planner import Context
from reeflog.solana.failures import Failure
from tests.delivery.webhooks.support import events, pick
from tests.support.journals import ORIGIN, notified, whole

ENROL = Enrol("t", "http://127.0.0.1", "hash", "events", "earliest")
EVERYTHING = Prune(before_ms=2**62, max_bytes=None)


def freeze(after, *seqs):
    return Freeze("t", "event", after, after, [FrozenRow(seq, seq, b"%d" % seq) for seq in seqs])


def state(desk):
    tables = ("targets", "cursors", "outbox", "receipts", "letters")
    return [desk.db.rows(f"SELECT * FROM webhook_{table}") for table in tables]


def test_no_result_changes_anything_when_it_comes_again_however_late(desk):
    desk.fill(6)
    story = [
        ENROL,
        freeze(0, 1, 2, 3),
        Bounced("t", "event", 1, 3, 1, None, "reset", "retry"),
        Bounced("t", "event", 1, 3, 2, 400, "HTTP 400", "narrow"),
        Delivered("t", "event", 2, 2, "a"),
        Bounced("t", "event", 3, 1, 1, 400, "HTTP 400", "count"),
        Bounced("t", "event", 3, 1, 2, 400, "HTTP 400", "quarantine"),
        Freeze("t", "event", 3, 4, []),
        freeze(4, 5),
        Replayed("t", 3, 3, 503, "HTTP 503", "b"),
        Replayed("t", 3, 4, 204, None, "b"),
        Delivered("t", "event", 5, 1, "c"),
    ]
    for count, result in enumerate(story, start=1):
        before = state(desk)
        desk.commit(result)
        after = state(desk)
        assert after != before
        for repeat in story[:count]:
            desk.commit(repeat)
            assert state(desk) == after, (result, repeat)
    [now] = deliveries.overview(desk.db)
    assert (now.next_seq, now.delivered, now.failed_attempts, now.pending_events) == (5, 4, 5, 1)


def test_the_first_freeze_wins_and_leaves_out_what_was_retracted_meanwhile(desk):
    desk.fill(2)
    desk.retract(1)
    desk.commit(ENROL, freeze(0, 1, 2), Freeze("t", "event", 0, 0, [FrozenRow(2, 2, b"other")]))
    assert [item.body for item in deliveries.outbox(desk.db, "t", "event", 9)] == [b"2"]


def test_pending_counts_do_not_include_the_holes_that_restore_leaves(desk, hook):
    for hole in (0, 1_800_000_000_000_000, HOLE_MIN_IDS):
        desk.db.add_to_counter("seq", hole)
        desk.db.add_to_counter("reorg_id", hole)
        desk.hear(*(notified(f"s{hole}-{number}", ORIGIN) for number in range(3)))
        desk.retract(desk.db.counter("seq"))
    assert pick(desk.status(), "pending_events", "pending_retractions") == (9, 3)
    assert desk.push("--limit", 2)["remaining_behind_cursor"] == 7 + 1
    desk.db.add_to_counter("seq", 10**9)
    assert pick(desk.push(), "delivered", "remaining_behind_cursor") == (4, 0)


def test_pruning_waits_for_a_target_and_its_letters_until_it_is_forgotten(desk, hook):
    def prune():
        desk.commit(EVERYTHING)
        return desk.db.fact("pruned_events"), retention.next_step(desk.db, EVERYTHING).held_by

    copies = [notified(f"s{seq}", ORIGIN + seq) for seq in range(1, 6)]
    desk.hear(*copies)
    desk.settle(*copies)
    desk.db.run("DELETE FROM relistings")
    desk.configure(hook.target(dead_letter_after=1))
    hook.answer(503, times=1)
    desk.push(code=3)
    assert prune() == (None, f"seq 1 is still owed to webhook target {hook.name}")

    hook.answer(403, times=1, only=("event", 2))
    desk.push("--limit", 3, code=3)
    assert prune() == (1, f"seq 2 is still owed to a dead letter of {hook.name}")
    desk.expect(0, "dlq", "replay")
    assert prune()[0] == 3
    assert state(desk)[-2:] == [[], []]  # Its receipts and its closed letter went too.
    assert hook.accepted() == events(1, 3, 2)

    desk.configure()
    assert prune()[0] == 3
    desk.expect(0, "forget", "--target", hook.name)
    assert prune() == (5, None)
    desk.configure(hook.target(start=5))
    assert "start = 5 is pruned; the earliest kept is 6" in desk.run("push").err


class Clock:
    at = 0.0

    def now(self):
        return self.at

    def wall_ms(self):
        return int(self.at * 1000)


def planner_of(desk, **options):
    settings = Settings(endpoints=(), webhook_config=str(desk.config), **options)
    [planner] = pushing.planners(Context(settings, desk.db, Clock(), None, Counter()))
    desk.commit(*planner.context.post)
    return planner


def rest_after(planner, failure):
    """The seconds until the next try."""
    clock = planner.context.clock
    planner.closed(planner.next_task(), Outcome(failure=failure))
    [rest] = (each for each in planner._rests.values() if each.strikes)
    started, clock.at = clock.at, max(rest.until, rest.asked_until) - 0.001
    assert planner.next_task() is None
    clock.at += 0.002
    return clock.at - started


def test_rests_double_with_jitter_up_to_the_cadence_unless_the_receiver_asks_for_more(desk):
    desk.fill(1)
    planner = planner_of(desk, webhook_every=4)
    longest = [0.25, 0.5, 1, 2, 4, 4, 4]
    rests = [rest_after(planner, Failure("timeout")) for _ in longest]
    assert all(top / 2 <= rest <= top + 0.002 for rest, top in zip(rests, longest, strict=True))
    assert len(set(rests[-3:])) == 3
    limited = Failure("rate_limited", retry_after_s=60)
    assert rest_after(planner, limited) == pytest.approx(60, abs=0.01)
    planner.closed(planner.next_task(), Outcome(failure=limited))
    planner.hurry()
    assert planner.next_task() is None

    desk.retract(1)
    assert planner.next_task().task.what == "reorg"


def test_a_refusal_rests_for_the_cadence_from_the_first(desk):
    desk.fill(1)
    assert rest_after(planner_of(desk, webhook_every=60), Failure("refused")) >= 30


def test_no_task_is_made_for_a_held_target_until_its_payload_is_committed(desk):
    planner = planner_of(desk)
    assert planner.next_task() is None
    desk.hear(notified("s1", ORIGIN, None))
    assert planner.next_task() is None
    desk.hydrate(whole("s1", ORIGIN))
    assert planner.next_task().task.what == "event"
    assert planner.next_task() is None


def test_with_the_pass_off_a_target_is_still_enrolled(desk, hook):
    desk.fill(1)
    assert planner_of(desk, webhook_every=0).role is None
    assert [each.target for each in deliveries.overview(desk.db)] == [hook.name]
    assert planner_of(desk, webhook_limit=0).next_task() is None
