"""What consumers see across a restore."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from reeflog import Refused, Retraction
from reeflog.journal.events import recent
from reeflog.journal.reader import Reader
from reeflog.journal.restore import open_source, restore
from tests.delivery.webhooks.support import write_config
from tests.support.journals import notified, rows, whole
from tests.support.shelf import assert_refused, column, needs
from tests.support.stack import run
from tests.support.waiting import until


def changes(shelf):
    return [
        ("reorg" if isinstance(row, Retraction) else "event", row.signature)
        for row in rows(shelf.mailbox.changes("bot"))
    ]


def test_no_id_is_given_twice_when_one_backup_is_restored_on_box_after_box(shelf):
    shelf.add_settled(1)
    backup = shelf.backup()
    given = []
    for _ in range(3):
        shelf.add_settled(2)
        shelf.hear(notified("phantom", 900))
        shelf.retract(shelf.db.counter("seq"))
        given.append(
            (
                column(shelf.tail("--after", 1)),
                column(shelf.tail("--after", 1, "--settled"), "position"),
                column(shelf.run("reorg", "tail").rows, "reorg_id"),
            )
        )
        shelf.remove()
        shelf.restore(backup)

    for lives in zip(*given, strict=True):
        ids = [each for life in lives for each in life]
        assert len(ids) >= 3
        assert ids == sorted(set(ids))
        assert ids[-1] < 2**53


@pytest.mark.parametrize("now_ms", [999, 2**53 // 1000 + 1])
def test_a_wrong_clock_is_refused(shelf, now_ms):
    shelf.add_settled(1)
    target = shelf.directory / "new.db"
    source = open_source(str(shelf.backup()))
    with closing(source), pytest.raises(Refused, match="clock"):
        restore(source, str(target), now_ms)
    assert not target.exists()


def test_cursors_past_the_backups_end_skip_nothing(shelf):
    shelf.add_settled(1)
    unsealed, dropped, moved = notified("u", 101), notified("d", 102), notified("m", 103)
    shelf.hear(unsealed, dropped, moved)
    backup = shelf.backup()
    had, unread, truth = whole("had", 104), whole("unread", 106), whole("m", 105)
    cursor = ["--settled", "--cursor", shelf.directory / "settled"]

    def catch_up(*found):
        shelf.retract(3)
        shelf.retract(4, truth)
        shelf.prove(found[-1].slot, unsealed, *found)
        shelf.hydrate(*found)

    assert len(changes(shelf)) == 4
    catch_up(had, truth)
    assert len(changes(shelf)) == 4
    assert column(shelf.tail(*cursor), "signature") == ["s100", "u", "had", "m"]
    shelf.hear(unread)

    base = shelf.restore(backup)
    assert changes(shelf) == shelf.tail(*cursor) == []
    shelf.hear(notified("live", 107))
    assert changes(shelf) == [("event", "live")]  # Though no retraction has followed the jump.
    catch_up(had, truth, unread)

    again = [("reorg", "d"), ("reorg", "m"), ("event", "m"), ("event", "had"), ("event", "unread")]
    assert changes(shelf) == again
    settled = shelf.tail(*cursor)
    assert column(settled, "signature") == ["u", "had", "m", "unread"]
    assert column(settled, "position") == [base + 1, base + 2, base + 3, base + 4]
    assert "s100" in recent.find(shelf.db, ["s100"])


def test_a_receiver_takes_no_new_event_for_a_repeat_and_hears_of_retractions(shelf, receiver):
    hook = receiver.hook()
    config = ["--config", write_config(shelf.directory / "hooks.json", hook.target())]
    shelf.add_settled(1)
    shelf.run("webhook", "push", *config)
    shelf.hear(notified("doomed", 102))
    backup = shelf.backup()
    shelf.hear(notified("lost", 103))
    shelf.run("webhook", "push", *config)

    base = shelf.restore(backup)
    shelf.retract(2)  # The journal no longer knows that it was delivered.
    shelf.hear(notified("new", 104), notified("lost", 103))
    [pending] = shelf.run("webhook", "status", *config).json["targets"]
    assert (pending["pending_events"], pending["pending_retractions"]) == (3, 1)
    assert shelf.run("webhook", "push", *config).code == 0

    after = [("reorg", base + 1), ("event", base + 1), ("event", base + 2)]
    assert sorted(hook.accepted()[3:]) == sorted(after)
    ids = [request.headers["x-reeflog-event-id"] for request in hook.requests()]
    assert len(set(ids)) == len(ids) == 6


def test_pruning_goes_on_across_the_jump(shelf):
    shelf.add_settled(3)
    base = shelf.restore(shelf.backup())
    shelf.add_settled(2)
    done = shelf.prune()
    assert (done["pruned"], done["pruned_through_seq"]) == (5, base + 2)


def test_the_log_of_a_file_that_was_moved_aside_is_not_replayed(shelf):
    shelf.add_settled(1)
    backup = shelf.backup()
    shelf.add_settled(50)
    wal = Path(f"{shelf.path}-wal")
    stale = wal.read_bytes()
    with Reader(shelf.path) as reader:
        shelf.remove()
        wal.write_bytes(stale)
        assert shelf.run("restore", "--from", backup).code == 0
        assert not wal.exists()
        with pytest.raises(Refused, match="moved or replaced"):
            reader.has_changed()
    assert column(shelf.tail()) == [1]


def test_live_consumers_follow_a_backup_and_a_restore_under_the_daemon(stack):
    backup, printed = stack.directory / "backup.db", {}
    for name, flags in {"events": [], "settled": ["--settled"]}.items():
        printed[name] = stack.directory / f"{name}.jsonl"
        with printed[name].open("wb") as out:
            stack.spawn("tail", "--db", stack.db, "--follow", *flags, stdout=out)

    def seen(name):
        return [json.loads(line) for line in printed[name].read_text().split("\n")[:-1]]

    def has_all(name):
        return set(column(seen(name), "signature")) == {tx.signature for tx in stack.truth()}

    stack.start()
    ticker = stack.tick(per_slot=3)
    stack.until(lambda: seen("settled"))
    kept = stack.run("backup", "--to", backup).json["max_seq"]
    assert_refused(stack.run("restore", "--from", backup, "--force"), "a daemon is running")
    stack.until(lambda: seen("settled")[-1]["seq"] > kept)
    ticker.per_slot = 0
    stack.stop()
    stack.land(5)

    base = stack.run("restore", "--from", backup, "--force").json["new_ids_after"]
    assert stack.status()["events"] == kept
    stack.start()
    stack.settle()
    stack.until(lambda: has_all("events") and has_all("settled"))

    assert column(stack.rows("settled"), "signature") == [tx.signature for tx in stack.truth()]
    for name, key in (("events", "seq"), ("settled", "position")):
        ids = column(seen(name), key)
        assert ids == sorted(set(ids))
        assert ids[-1] > base
    assert not stack.log("loop.crashed")


@needs("litestream")
def test_a_litestream_replica_outlives_the_box(stack):
    replica, copy = f"file://{stack.directory}/replica", stack.directory / "copy.db"

    def fetch_replica():
        for path in stack.directory.glob("copy.db*"):
            path.unlink()
        subprocess.run(["litestream", "restore", "-o", copy, replica], capture_output=True)
        return copy.exists() and run("status", "--db", copy).json["max_seq"]

    stack.start()
    with subprocess.Popen(["litestream", "replicate", stack.db, replica]) as litestream:
        try:
            stack.land(5)
            stack.settle()
            stack.land(5)
            until(lambda: fetch_replica() == 10)
        finally:
            litestream.kill()
    stack.land(5)
    stack.until(lambda: stack.status()["events"] == 15)
    cursor = ["--cursor", stack.directory / "cursor"]
    assert len(stack.run("tail", *cursor).rows) == 15
    stack.stop()
    assert not stack.log("journal.unwritable")
    for path in stack.directory.glob("*reeflog.db*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    assert stack.run("restore", "--from", copy).json["max_seq"] == 10
    stack.land(5)
    stack.start()
    stack.settle()
    truth = [tx.signature for tx in stack.truth()]
    assert column(stack.rows("settled"), "signature") == truth
    assert sorted(column(stack.run("tail", *cursor).rows, "signature")) == sorted(truth[10:])
