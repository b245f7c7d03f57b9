from collections import Counter
from contextlib import closing

import msgspec
import pytest

from reeflog.base.clock import Clock
from reeflog.base.settings import load_settings
from reeflog.journal.locks import daemon_lock
from reeflog.journal.losses import Rollbacks, Unavailable, Unreachable
from reeflog.journal.proof.breaks import Break
from reeflog.journal.proof.coverage import Span
from reeflog.journal.snapshot import Backlog, Oldest, Shortfall, Stalled
from reeflog.journal.snapshot import read as read_snapshot
from reeflog.messages import audit
from reeflog.messages.balances import Holding
from reeflog.messages.commands import Note
from reeflog.messages.hydrate import Fetched, GiveUp, Miss
from reeflog.messages.ingest import Refusal, StreamsDown, StreamState
from reeflog.messages.probe import Probed
from reeflog.messages.wire import Heartbeat, Role
from reeflog.ops import health
from reeflog.ops.facts import Disk, Target, gather
from reeflog.runtime.engine import Engine
from reeflog.runtime.stopwatches import TIPS_KEPT, Flapping, ProofLag, Stopwatch
from tests.ops.looks import GIB, NOW, endpoint, facts, seen, snapshot, stream
from tests.support.journals import ORIGIN, RAYDIUM, Journal, notified
from tests.support.stack import run

LIMITED = {"benched": "rate_limited", "last_error": "rate_limited: HTTP 429"}
LONG_BREAK = Break(Holding("W", "W", ""), Span(1, 5000), 10, 15, "too_long")
DOWN = {"live": False, "reason": "stalled", "detail": "nothing for 30 s"}

# The cause, words that it must say, and facts with that one thing wrong.
FAULTS = [
    ("daemon_down", "reeflog start --db 'my journal.db'", facts(daemon_since=None, snapshot=None)),
    ("journal_stalled", "nothing for 21 s", seen(at=NOW - 21_000, absent_s={"sealer": 99})),
    ("journal_stalled", "nothing for 30 s", facts(daemon_since=NOW - 30_000, snapshot=None)),
    ("disk_low", "4.0 GiB free of 100.0 GiB", facts(disk=Disk(4 * GIB, 100 * GIB, GIB))),
    ("service_missing", "reeflog service sealer", seen(absent_s={"sealer": 60})),
    (
        "service_missing",
        "no ingestor",
        seen(absent_s={"ingestor": 70}, streams=[stream(**DOWN, down_s=70)]),
    ),
    (
        "endpoint_refused",
        "another cluster",
        seen(endpoints=[endpoint(benched="wrong_cluster")], streams=[stream(**DOWN, down_s=70)]),
    ),
    ("endpoint_benched", "calls_per_second", seen(endpoints=[endpoint(**LIMITED, benched_s=120)])),
    ("stream_stalled", "stalled: nothing for 30 s", seen(streams=[stream(**DOWN, down_s=60)])),
    ("stream_stalled", "kept failing for 62 s", seen(streams=[stream(flapping_s=62)])),
    ("tip_stalled", "has not moved", seen(tip_still_s=131)),
    (
        "tip_stalled",
        "no endpoint has answered",
        seen(tip_still_s=131, endpoints=[endpoint(finalized_slot=None)]),
    ),
    ("gap_unreachable", "gap 7, from slot 12", facts(unreachable=[Unreachable(7, 12, "pruned")])),
    ("suspect_undecided", "seq 5 has", seen(first_suspect=Oldest(5, 131, "no block"))),
    ("proof_lagging", "10 min and 4 slots", seen(proof_lag_s=600)),
    ("backlog_growing", "12.5 more", seen(backlog=Backlog(5000, 40, 12.5, 121))),
    ("payload_stuck", "--give-up 9", seen(first_owed=Oldest(9, 121, "the node answered null"))),
    (
        "payload_unavailable",
        "2 events: 2 of 'pruned'",
        facts(unavailable=Unavailable(2, 0, 8, Counter(pruned=2))),
    ),
    ("target_blocked", "HTTP 503", facts(targets=[Target("a", 0, 3, 0, "HTTP 503", 60)])),
    ("history_unreachable", "of A: pruned", facts(unreachable_history="A: pruned")),
    ("journal_ahead", "reeflog mend --db", facts(slots_ahead=20_000_000)),
    ("wal_growing", "140.0 MiB", facts(disk=Disk(50 * GIB, 100 * GIB, GIB, 140 * 2**20))),
    ("node_unreachable", "proven for 70 s", seen(unanswered_s=70, proof_still_s=70)),
    (
        "endpoint_refused",
        "again by itself",
        seen(unanswered_s=70, endpoints=[endpoint(benched="other_chain", benched_s=200)]),
    ),
    ("budget_short", "100 calls a second", seen(shortfall=Shortfall(500, 100, 10, 60))),
    ("stream_refused", "such as B (no)", seen(streams=[stream(refused=Refusal(("A", "B"), "no"))])),
    ("payload_stuck", "hydrate --accounts", seen(first_envelope=Oldest(9, 121, None))),
    ("rollback", "--accept-rollbacks 4", facts(rollbacks=Rollbacks(2, 1500, 4))),
    ("balance_broken", "--mend --max-slots 5000", facts(open_breaks=1, first_break=LONG_BREAK)),
    ("consumer_stalled", "start it", seen(stalled=[Stalled("api a", 3, 300, None, None)])),
    ("consumer_stalled", "(HELD)", seen(stalled=[Stalled("api a", 3, 120, "HELD", None)])),
    (
        "consumer_stalled",
        "webhook forget",
        seen(stalled=[Stalled("webhook target a", 3, 300, None, None)]),
    ),
    (
        "target_blocked",
        "HTTP 503",
        facts(
            targets=[Target("a", 0, 3, 0, "HTTP 503", 600)],
            snapshot=snapshot(stalled=[Stalled("webhook target a", 3, 600, None, None)]),
        ),
    ),
    ("dead_letters", "1 dead letter", facts(targets=[Target("a", 0, 0, 1, None, 0)])),
]

HARMLESS = {
    "a sound daemon": facts(),
    "a start": facts(daemon_since=NOW - 3000, snapshot=None),
    "workers joining": seen(absent_s={"sealer": 4}, streams=[stream(live=False, down_s=4)]),
    "one rate limit": seen(endpoints=[endpoint(**LIMITED, benched_s=75)]),
    "many short slots": facts(counts=Counter(finalized_slot=90_000, complete_through_slot=1)),
    "a slow cadence": seen(audit_every_s=600, tip_still_s=601, proof_lag_s=601),
    "no audit": seen(audit_every_s=0, proof_lag_s=9999),
    "a burst": seen(backlog=Backlog(5000, 40, 80, 58)),
    "rising traffic": seen(backlog=Backlog(60, 400, 0.2, 900)),
    "a large backlog that shrinks": seen(backlog=Backlog(10**6, 40, 0, 0)),
    "a receiver's restart": facts(targets=[Target("a", 0, 3, 0, "HTTP 503", 20)]),
    "a consumer between polls": seen(stalled=[Stalled("api a", 3, 200, None, None)]),
    "a limit that was just learned": seen(shortfall=Shortfall(5, 1, 10, 20)),
    "a large disk": facts(disk=Disk(90 * GIB, 4000 * GIB, GIB)),
    "a small disk": facts(disk=Disk(GIB, 2 * GIB, 0)),
    "a clock set back": seen(at=NOW + 3_600_000),
}


@pytest.mark.parametrize(("name", "words", "faulty"), FAULTS, ids=[each[0] for each in FAULTS])
def test_a_fault_is_one_cause_with_its_fix(name, words, faulty):
    [cause] = health.judge(faulty)
    assert cause.cause == name
    assert words in f"{cause.what} {cause.fix}"


def test_every_cause_has_a_case():
    assert {name for name, _, _ in FAULTS} == set(health.NAMES)


@pytest.mark.parametrize("case", HARMLESS)
def test_no_false_alarm(case):
    assert health.judge(HARMLESS[case]) == []


def test_the_root_cause_comes_first():
    faulty = facts(
        snapshot=snapshot(proof_lag_s=600, absent_s={"gap-filler": 600}),
        targets=[Target("a", 0, 0, 1, None, 0)],
    )
    names = [cause.cause for cause in health.judge(faulty)]
    assert names == ["service_missing", "proof_lagging", "dead_letters"]


def test_a_fault_that_passes_starts_again_from_zero():
    lasting = Stopwatch()
    looks = [lasting.look(found, now) for now, found in enumerate(["a", "ab", "b", "ab"])]
    assert looks == [{"a": 0}, {"a": 1, "b": 0}, {"b": 1}, {"a": 0, "b": 2}]


@pytest.mark.parametrize("slots_per_second", [1, 400])
def test_lag_is_measured_whatever_the_length_of_a_slot(slots_per_second):
    lag = ProofLag()
    for now in range(100):
        behind_s = lag.look(now * slots_per_second, (now - 30) * slots_per_second, now)
    assert behind_s == 29
    assert lag.look(99 * slots_per_second, 99 * slots_per_second, 5000) == 0


def test_a_long_lag_keeps_its_beginning():
    lag = ProofLag()
    assert [lag.look(now + 1, 0, now) for now in range(2 * TIPS_KEPT)][-1] == 2 * TIPS_KEPT - 1


def test_only_repeated_reconnects_are_flapping():
    flapping = Flapping(steady_s=90)
    assert flapping.look(1, False, 0) == flapping.look(4, False, 10) == 0  # Addresses were added.
    assert [flapping.look(5 + n, True, 100 + 30 * n) for n in range(4)] == [0, 0, 60, 90]
    assert flapping.look(8, True, 281) == flapping.look(9, True, 290) == 0


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "reeflog.db")) as made:
        yield made


def causes(journal, *flags):
    ran = run("health", "--db", journal.path, *flags)
    assert ran.code == 3
    assert ran.err.count("\n") == len(ran.json["causes"])
    return {cause["cause"]: cause for cause in ran.json["causes"]}


def lose(journal, seq, reason):
    journal.commit(Fetched([], [Miss(f"s{seq}", ORIGIN + seq, "unavailable", reason)]))


def owe(journal, *seqs):
    journal.hear(*(notified(f"s{seq}", ORIGIN + seq, logs=None) for seq in seqs))


def test_a_loss_is_named_until_it_is_accepted_and_a_new_one_again(journal):
    owe(journal, 1, 2, 3, 4)
    lose(journal, 1, "pruned\n\x1b[2J")
    journal.commit(GiveUp(2))
    journal.retract(3)  # It has no payload either, and needs none.
    cause = causes(journal)["payload_unavailable"]
    assert "2 events: 1 of 'an operator gave up', 1 of 'pruned\n\x1b[2J'" in cause["what"]
    assert "--accept-through 2" in cause["fix"]

    assert "payload_unavailable" not in causes(journal, "--accept-through", 2)
    [notice] = run("health", "--db", journal.path).json["notices"]
    assert "an operator gave up" in notice

    lose(journal, 4, "too_large")
    assert "3 events: among them 1 of 'too_large'" in causes(journal)["payload_unavailable"]["what"]


@pytest.mark.parametrize(("seq", "words"), [(2, "seq 1 is still owed"), (3, "past the newest")])
def test_no_loss_can_be_accepted_in_advance(journal, seq, words):
    owe(journal, 1, 2)
    lose(journal, 2, "pruned")
    ran = run("health", "--db", journal.path, "--accept-through", seq)
    assert (ran.code, ran.out) == (1, "")
    assert words in ran.err
    assert journal.db.fact("accepted_through_seq") is None


def test_a_gap_that_no_endpoint_keeps_is_a_cause_and_is_owed(journal):
    journal.settle(notified("s", ORIGIN + 9))
    journal.commit(Probed(200, "genesis"), StreamsDown("restart", None))
    assert "gap_unreachable" not in causes(journal)
    journal.commit(audit.Unreachable(RAYDIUM, 110, 150, "first available block: 151"))
    assert "block: 151" in causes(journal)["gap_unreachable"]["what"]
    look = gather(journal.db, NOW)
    assert (look.window, look.owed) == (Span(ORIGIN, 200), [Span(110, 200)])


def test_the_snapshot_of_a_crashed_run_is_not_held_against_the_next(journal):
    old = snapshot(at=1000, started_at=0, absent_s={"sealer": 999})
    journal.commit(Note("snapshot", msgspec.json.encode(old).decode()))

    def names(now_ms):
        return {cause.cause for cause in health.judge(gather(journal.db, now_ms))} - {"disk_low"}

    assert names(Clock().wall_ms()) == {"daemon_down"}
    with daemon_lock(journal.path) as lock:
        assert lock.acquire()
        assert names(lock.taken_at() + 1000) == set()
        assert names(lock.taken_at() + 21_000) == {"journal_stalled"}


class SetClock(Clock):
    seconds = 0

    def now(self):
        return self.seconds


@pytest.mark.parametrize(
    ("stall_s", "reconnect_every_s", "flaps"), [(30, 32, True), (2, 18, True), (30, 120, False)]
)
def test_the_daemon_times_what_lasts(journal, stall_s, reconnect_every_s, flaps):
    clock = SetClock()
    settings = load_settings(db=journal.path, rpc="http://127.0.0.1:1", stall_seconds=stall_s)
    owe(journal, 1)
    engine = Engine(journal.writer, settings, lambda _: [], lambda *_: None, lambda _: None, clock)
    with closing(engine):
        for seconds in range(0, 400, 2):
            clock.seconds = seconds
            connects = 1 + clock.seconds // reconnect_every_s
            reason = "stalled" if connects > 1 else None
            state = StreamState("default/ws", ORIGIN, ORIGIN, connects, connects - 1, reason)
            engine.step([Heartbeat("ingestor-1", Role.INGESTOR, streams=(state,))])
        latest = read_snapshot(journal.db)
    found = {cause.cause for cause in health.judge(facts(at=latest.at, snapshot=latest))}
    assert found == {"tip_stalled", "payload_stuck"} | ({"stream_stalled"} if flaps else set())
    assert latest.first_owed == Oldest(1, 398, None)
