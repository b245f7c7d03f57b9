"""From a fault in a running daemon to what `health`, `top`, `start` and the event log say of it."""

import io
import re
from collections import Counter
from contextlib import closing
from dataclasses import replace

import apsw
import pytest
from rich.console import Console

from reeflog.base.eventlog import off_event, on_event
from reeflog.delivery.bookmarks import BookmarkCursor
from reeflog.journal import consumers, snapshot
from reeflog.journal.locks import daemon_lock
from reeflog.messages.commands import Bookmark, Note, Unwatch, Watch
from reeflog.ops import dashboard, health
from reeflog.ops.facts import gather
from reeflog.ops.summary import summarize
from reeflog.runtime import logfile
from reeflog.runtime.routine import RoutineFilter
from reeflog.simnet import PROGRAM, Chain, Traffic, address
from tests.support.journals import ORIGIN, notified
from tests.support.stack import assert_each_task_ended_once, run

WEEK_S = 7 * 86_400


def look(world):
    facts = gather(world.db, world.clock.wall_ms())
    return replace(facts, daemon_since=0, snapshot=snapshot.read(world.db))


def causes(world):
    found = health.judge(look(world))
    return {each.cause: f"{each.what}; {each.fix}" for each in found if each.cause != "disk_low"}


def quiet(world, count):
    world.submit(Watch([address(f"quiet {number}") for number in range(count)]))


def test_a_node_that_is_down_is_named_with_how_long_nothing_was_proven(world):
    world.run(10, per_turn=1)
    world.node.http_down = world.node.socket_down = True
    world.run(70)
    found = causes(world)
    assert list(found) == ["node_unreachable", "stream_stalled"]
    assert "connection refused" in found["node_unreachable"]
    assert re.search("nothing has been proven for [67]. s", found["node_unreachable"])
    assert "no endpoint was answering" in summarize(world.db, world.settings, Counter(), 80).left[0]

    console, history = Console(file=io.StringIO(), width=80), dashboard.History()
    history.add(look(world))
    console.print(dashboard.draw(look(world), [], history, 80, 24))
    assert re.search("stuck for [67]. s", console.file.getvalue())

    world.node.http_down = world.node.socket_down = False
    world.run(30)
    assert causes(world) == {}


def test_one_endpoint_of_two_that_is_down_is_not_all(pair):
    pair.node.http_down = True
    pair.run(70)
    assert causes(pair) == {}


def test_a_budget_that_cannot_pay_for_the_addresses_is_named_and_starves_nothing(make_world):
    world = make_world(endpoints=[{"name": "primary", "calls_per_second": 4}], turn_s=0.25).start()
    world.slots_per_turn = 1
    quiet(world, 39)
    world.run(70)
    said = causes(world)["budget_short"]
    assert "40 addresses" in said
    assert "8 calls a second" in said
    world.run(130)
    oldest_ms = world.db.value("SELECT min(listed_at) FROM relistings")
    assert world.clock.wall_ms() - oldest_ms < 100_000


def test_an_idle_daemons_log_holds_a_week_however_many_its_addresses(make_world):
    world, lines = make_world(), []
    observer = RoutineFilter(lambda *line: lines.append(line), world.clock)
    on_event(observer)
    try:
        quiet(world.start(), 50)
        world.run(20)
        begun = len(lines)
        world.run(120)
        size = sum(len(logfile.format_line(*line)) + 1 for line in lines[begun:])
        world.node.script("getSignaturesForAddress", -32603)
        world.run(10, per_turn=1)
        world.stop_journal()
    finally:
        off_event(observer)
    assert size / 120 * WEEK_S < logfile.ROTATE_AT_BYTES * 2
    log = [{"name": name, **fields} for name, fields in lines]
    assert_each_task_ended_once(log)
    audits = {line["name"] for line in log if line.get("task") == "audit"}
    assert audits >= {"task.failed", "task.succeeded"}
    omitted = sum(line["tasks"] for line in log if line["name"] == "log.omitted")
    written = sum(line["name"] == "task.dispatched" for line in log)
    assert omitted + written == len(world.log("task.dispatched"))
    assert log[-1]["name"] == "daemon.stopped"


def test_a_consumer_that_stands_still_with_rows_waiting_is_named_with_its_error(make_world):
    world = make_world(turn_s=2).start()
    world.submit(Bookmark("relay main", "events", 0), Bookmark("api idle", "reorgs", 0))
    world.land(3)
    world.run(70)
    assert causes(world) == {}
    world.submit(consumers.error_note("relay main", "cannot publish"))
    world.run(4)
    said = causes(world)["consumer_stalled"]
    assert said.startswith("relay main has 3 rows waiting")
    assert "(cannot publish)" in said

    world.submit(Bookmark("relay main", "events", 1), consumers.error_note("relay main", None))
    world.run(280)
    assert causes(world) == {}
    world.run(30)
    assert "relay main has 2 rows" in causes(world)["consumer_stalled"]


def test_a_consumer_that_never_got_going_counts_while_it_runs(journal):
    journal.hear(notified("s", ORIGIN))
    cursor = BookmarkCursor(journal.db, "relay", "main")
    with cursor.alone():
        cursor.report("cannot publish")
        assert consumers.errors(journal.db) == {"relay main": "cannot publish"}
        assert [place.consumer for place in consumers.behind(journal.db)] == ["relay main"]
    assert consumers.behind(journal.db) == []


def test_a_target_that_is_held_for_an_envelope_is_named(make_world, tmp_path):
    config = tmp_path / "hooks.json"
    target = '{"id": "a", "url": "http://127.0.0.1:1", "secret": "s", "with_accounts": true}'
    config.write_text(f'{{"targets": [{target}]}}')
    world = make_world(webhook_config=str(config), turn_s=2).start()
    world.faults.null_for_slots = 10**6
    world.land(2)
    world.run(130)
    said = causes(world)["consumer_stalled"]
    assert "webhook target a has 2 rows" in said
    assert "its envelope is owed" in said


def test_a_rollback_is_named_until_it_is_accepted(world):
    world.run(5)
    [tx] = world.land()
    world.settle()
    world.referee.rolled_back = True
    world.chain.roll_back(tx.slot - 1)
    world.until(lambda: world.log("event.retracted"))
    assert "1 finalized event" in causes(world)["rollback"]
    world.stop_journal()

    def named(*flags):
        return "rollback" in {c["cause"] for c in run(*command, *flags).json["causes"]}

    command = ("health", "--db", world.path)
    assert "past the newest" in run(*command, "--accept-rollbacks", 2).err
    assert [named(), named("--accept-rollbacks", 1), named()] == [True, False, False]


def test_a_reader_that_makes_the_wal_grow_is_named(journal, monkeypatch):
    monkeypatch.setattr(health.journal, "WAL_MAX_BYTES", 2**20)
    journal.writer.db.pragma("wal_autocheckpoint", 10)
    journal.writer.db.pragma("journal_size_limit", 2**18)

    def is_named_after_writes():
        for number in range(12):
            journal.commit(Note("event_log", f"{number:x}" * 2**17))
        found = health.judge(gather(journal.db, 0))
        return "wal_growing" in {cause.cause for cause in found}

    with daemon_lock(journal.path) as lock, closing(apsw.Connection(journal.path)) as outsider:
        assert lock.acquire()
        assert not is_named_after_writes()
        outsider.execute("BEGIN; SELECT count(*) FROM events").fetchall()
        assert is_named_after_writes()
        outsider.execute("COMMIT")
        assert not is_named_after_writes()


def test_a_hole_in_the_only_node_asks_for_another_provider(world):
    world.run(10)
    world.stop_journal()
    first = world.chain.slot + 5
    world.run(30, per_turn=1)
    world.faults.lost_slots = [range(first, first + 40)]
    world.start().run(30)
    assert "another provider" in causes(world)["gap_unreachable"]


def test_a_history_that_no_endpoint_keeps_is_named(make_world):
    world = make_world()
    world.faults.first_available_slot = 900
    world.start().submit(Watch([old := address("old")], since_slot=500))
    world.run(30)
    assert old in causes(world)["history_unreachable"]


def test_a_journal_with_nothing_to_stream_is_healthy(world):
    world.run(10)
    world.submit(Unwatch([PROGRAM]))
    world.run(150)
    assert causes(world) == {}


@pytest.mark.parametrize(("seconds", "is_done"), [(3, False), (90, True)])
def test_a_run_says_what_it_left_and_the_live_edge_is_not_that(make_world, seconds, is_done):
    chain, traffic = Chain(finality_lag=8), Traffic(7)
    since_slot = chain.slot + 1
    for _ in range(60):
        chain.submit(traffic.next())
        chain.advance(5)
    endpoint = {"name": "primary", "calls_per_second": 8}
    world = make_world(chain=chain, since_slot=since_slot, endpoints=[endpoint], turn_s=0.25)
    world.start().run(seconds)
    world.run(2, per_turn=1)
    report = summarize(world.db, world.settings, Counter(), seconds)
    assert (report.hydrate.complete, report.final_repair.complete) == (is_done, is_done)
    assert (report.left == []) == is_done
    assert report.final_repair.slots_left > 0
