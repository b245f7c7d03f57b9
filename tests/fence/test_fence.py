import hashlib
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import reduce
from pathlib import Path

import pytest

from reeflog import ReeflogError
from reeflog.base.errors import Refused, StorageError
from reeflog.fence import Damaged, Denied, Fence, ScopeBusy
from reeflog.journal import database

SCOPE = "devnet:treasury"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fence.db"


@pytest.fixture
def fence(path):
    with Fence(path, SCOPE) as fence:
        yield fence


def see_through(fence, id):
    owner = fence.reserve(id, {"pay": id}).owner
    fence.prepare(id, owner, b"signed")
    fence.dispatch(id, owner)
    fence.finish(id, owner, "confirmed", {"slot": 7})
    return fence.acknowledge(id, owner)


def edit(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_a_finished_id_is_remembered_and_never_owned_again(path):
    with Fence(path, SCOPE) as fence:
        see_through(fence, "a")
    with Fence(path, SCOPE) as fence:
        record = fence.reserve("a", {"pay": "a"})
        assert fence.active() is None
    assert (record.owner, record.phase, record.receipt) == (None, "confirmed", {"slot": 7})
    assert (record.raw, record.hash) == (b"signed", hashlib.sha256(b"signed").hexdigest())


def test_an_intent_is_compared_by_value(fence):
    stored = fence.reserve("a", {"to": "x", "shares": {9: 1, 10: 2}}).intent
    assert fence.reserve("a", {"shares": {10: 2, 9: 1}, "to": "x"}).owner is None
    assert fence.reserve("a", stored).owner is None
    with pytest.raises(Refused, match="another intent"):
        fence.reserve("a", {"to": "y"})


def test_scopes_share_a_file_and_nothing_else(fence, path):
    owner = fence.reserve("a", 1).owner
    with pytest.raises(ScopeBusy, match="taken by 'a', which is preparing"):
        fence.reserve("b", 1)
    with Fence(path, "devnet:other") as other:
        assert other.reserve("a", 2).owner not in (None, owner)
        with pytest.raises(Denied) as denied:
            other.prepare("a", owner, b"x")
    assert owner not in str(denied.value)


def test_the_history_limit_refuses_and_forgets_nothing(path):
    with Fence(path, SCOPE, history_limit=1) as fence:
        see_through(fence, "a")
        with pytest.raises(Refused, match="holds 1 records, and history_limit is 1"):
            fence.reserve("b", 1)
        assert fence.reserve("a", {"pay": "a"}).phase == "confirmed"
    with Fence(path, SCOPE, history_limit=2) as fence:
        assert fence.reserve("b", 1).owner


def test_a_step_costs_the_same_after_a_long_history(fence):
    def instructions(id):
        steps = []
        fence._db.set_progress_handler(lambda: bool(steps.append(1)), 1)
        see_through(fence, id)
        fence._db.set_progress_handler(None)
        return len(steps)

    fence._db.pragma("synchronous", "off")
    see_through(fence, "first")
    early = instructions("early")
    for number in range(300):
        see_through(fence, str(number))
    assert 0 < instructions("late") <= early * 1.1


def test_commits_are_synced_and_the_file_is_private(fence, path):
    assert (fence._db.pragma("synchronous"), fence._db.pragma("journal_mode")) == (2, "wal")
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("id", ["x" * 128, "é" * 64, "a\0b", "'; DROP TABLE records; --"])
def test_any_text_up_to_128_bytes_is_an_id(fence, id):
    assert see_through(fence, id) == fence.fetch(id)


@pytest.mark.parametrize(
    "call",
    [
        lambda fence, _: fence.reserve("", 1),
        lambda fence, _: fence.reserve("é" * 65, 1),
        lambda fence, _: fence.fetch("\ud800"),
        lambda fence, _: fence.fetch(7),
        lambda fence, _: fence.reserve("b", b"bytes"),
        lambda fence, _: fence.reserve("b", float("nan")),
        lambda fence, _: fence.reserve("b", "x" * 2**16),
        lambda fence, _: fence.reserve("b", reduce(lambda inner, _: [inner], range(10**5), [])),
        lambda fence, owner: fence.prepare("a", owner, b""),
        lambda fence, owner: fence.prepare("a", owner, "text"),
        lambda fence, owner: fence.finish("a", owner, "prepared", None),
        lambda fence, _: Fence(fence.path, ""),
        lambda fence, _: Fence(fence.path, SCOPE, history_limit=0),
        lambda fence, _: Fence(f"{fence.path}.absent/fence.db", SCOPE),
        lambda fence, _: Fence(Path(fence.path).parent, SCOPE),
    ],
)
def test_bad_input_is_refused_in_one_line(fence, call):
    before = fence.reserve("a", 1)
    with pytest.raises(Refused) as refusal:
        call(fence, before.owner)
    assert refusal.type is Refused
    assert "\n" not in str(refusal.value)
    assert fence.active() == before


def scribble(path):
    data = bytearray(path.read_bytes())
    data[8192:12288] = b"\xa5" * 4096
    path.write_bytes(data)


def make_a_journal(path):
    path.unlink()
    database.create(str(path), "11111111111111111111111111111111")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_text("id,amount\n" * 500), "not a reeflog fence"),
        (make_a_journal, "not a reeflog fence"),
        (lambda path: edit(path, "PRAGMA user_version = 2"), "format 2.*upgrade reeflog"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "damaged"),
        (scribble, "damaged"),
        (lambda path: edit(path, "DELETE FROM records"), "added or removed"),
        (lambda path: edit(path, "DROP TABLE scopes"), "damaged"),
    ],
)
def test_a_foreign_newer_or_corrupt_file_is_refused_untouched(path, spoil, words):
    with Fence(path, SCOPE) as fence:
        see_through(fence, "a")
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(Refused, match=words):
        Fence(path, SCOPE)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE records SET phase = 'prepared'",
        "UPDATE records SET raw = x'00'",
        "UPDATE records SET acknowledged = 1",
        "UPDATE records SET intent = CAST(x'ff' AS TEXT)",
        "UPDATE scopes SET active = NULL",
        "DELETE FROM records",
    ],
)
def test_a_damaged_record_permits_nothing(fence, path, script):
    owner = fence.reserve("a", 1).owner
    fence.prepare("a", owner, b"signed")
    fence.dispatch("a", owner)
    edit(path, script)
    for call in (
        fence.active,
        lambda: fence.fetch("a"),
        lambda: fence.dispatch("a", owner),
        lambda: fence.reserve("a", 1),
        lambda: fence.reserve("b", 1),
    ):
        with pytest.raises(Damaged):
            call()


def test_a_closed_fence_does_not_look_empty(fence):
    fence.close()
    with pytest.raises(ReeflogError):
        fence.fetch("a")


def test_a_write_that_fails_gives_no_permission(fence, path):
    owner = fence.reserve("a", 1).owner
    fence.prepare("a", owner, b"signed")
    script = f"""
import resource, sys
from reeflog.fence import Fence
fence = Fence(sys.argv[1], {SCOPE!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (1, {resource.getrlimit(resource.RLIMIT_FSIZE)[1]}))
fence.dispatch("a", fence.active().owner)
"""
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert f"{StorageError.__name__}: cannot use the fence" in run.stderr
    assert fence.dispatch("a", owner).phase == "dispatched"


def test_a_stored_format_1_file_opens_and_carries_on(path):
    edit(path, Path(__file__).with_name("fence-format-1.sql").read_text())
    with Fence(path, SCOPE) as fence:
        paid = fence.reserve("paid", {"pay": "paid"})
        assert (paid.owner, paid.raw, paid.receipt) == (None, b"signed", {"slot": 7})
        sent = fence.active()
        with pytest.raises(Denied):
            fence.dispatch("sent", sent.owner)
        fence.finish("sent", sent.owner, "reverted", "expired")
        fence.acknowledge("sent", sent.owner)
        assert fence.reserve("dropped", "é").phase == "preparing"
