"""Files that cannot be used are refused and left alone, and older formats are upgraded."""

import random
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from reeflog.journal import database
from reeflog.journal.database import MIGRATIONS
from reeflog.journal.locks import writer_lock
from reeflog.journal.writer import Writer
from reeflog.simnet import PROGRAM
from tests.support.journals import notified
from tests.support.recorded import RAYDIUM
from tests.support.shelf import assert_refused, column
from tests.support.stack import run, run_process

PAGE = 4096
WRITE = ("address", "add", PROGRAM)
FORMAT = database.current_format()
MIGRATION = "ALTER TABLE events ADD note TEXT; SELECT 1; UPDATE events SET note = signature;"


def execute(path, sql):
    with closing(apsw.Connection(str(path))) as db:
        return db.execute(sql).fetchall()


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def newer(path):
    execute(path, "PRAGMA user_version = 99")


def foreign(path):
    path.unlink()
    execute(path, "PRAGMA journal_mode = wal; CREATE TABLE events (seq)")


def without_header(path):
    overwrite(path, 0, bytes(100))


def cut_short(path):
    path.write_bytes(path.read_bytes()[: 30 * PAGE])


def torn_in_the_middle(path):
    leaves = execute(path, "SELECT pageno FROM dbstat WHERE name = 'events' AND pagetype = 'leaf'")
    overwrite(path, (leaves[len(leaves) // 2][0] - 1) * PAGE, random.Random(0).randbytes(PAGE))


@pytest.fixture
def path(shelf):
    shelf.add_settled(400)
    shelf.close()
    return Path(shelf.path)


@pytest.mark.parametrize(
    ("spoil", "phrase"),
    [
        (newer, "has format 99"),
        (foreign, "is not a reeflog journal"),
        (without_header, "is not a reeflog journal"),
        (cut_short, "is corrupt"),
        (torn_in_the_middle, "is corrupt"),
    ],
)
def test_an_unusable_file_is_refused_untouched(shelf, path, spoil, phrase):
    good, copy = shelf.backup(), shelf.directory / "copy.db"
    spoil(path)
    before = path.read_bytes()

    for command in (WRITE, ["tail"], ["prune", "--retain-days", 0], ["backup", "--to", copy]):
        assert_refused(shelf.run(*command), phrase, str(path))
    assert_refused(run("restore", "--from", path, "--db", copy), phrase, str(path))
    assert shelf.run("restore", "--from", good).code == 1
    assert path.read_bytes() == before
    assert not copy.exists()

    if shelf.run("restore", "--from", good, "--force").code:
        assert path.read_bytes() == before
        path.rename(shelf.directory / "aside.db")
        assert shelf.run("restore", "--from", good).code == 0
    assert len(shelf.tail()) == 400


def test_the_daemon_does_not_start_on_a_corrupt_journal(stack):
    path = Path(stack.db)
    overwrite(path, 20 * PAGE, bytes(PAGE))
    before = path.read_bytes()
    assert_refused(run_process("start", "--db", path, "--rpc", stack.rpc), "is corrupt")
    assert path.read_bytes() == before


def test_a_journal_too_large_to_check_is_refused_where_the_damage_is_met(shelf, path, monkeypatch):
    monkeypatch.setattr(database, "CHECKED_AT_OPEN_MAX_BYTES", 0)
    torn_in_the_middle(path)
    before = path.read_bytes()
    assert_refused(shelf.run("prune", "--retain-days", 0), "is corrupt")
    assert path.read_bytes() == before


def test_damage_inside_a_row_is_a_refusal_too(shelf, path):
    execute(path, "UPDATE events SET logs = x'0102030405' WHERE seq = 1")
    assert_refused(shelf.run("tail"), "is corrupt")


def test_the_writer_waits_for_another_programs_lock(shelf):
    with closing(apsw.Connection(shelf.path)) as other:
        other.execute("BEGIN IMMEDIATE; CREATE TABLE _litestream_lock (id)")
        shelf.db.set_busy_handler(lambda _: bool(other.execute("COMMIT")))
        shelf.hear(notified("a", 101))
    assert column(shelf.tail()) == [1]


def test_an_older_format_is_upgraded_unless_another_process_is_writing(shelf, path, monkeypatch):
    before, backup = shelf.tail(), shelf.backup()
    restored, fresh = shelf.directory / "restored.db", shelf.directory / "fresh.db"
    monkeypatch.setattr(database, "MIGRATIONS", (*MIGRATIONS, MIGRATION))
    monkeypatch.setattr(database, "UPGRADE_WAIT_S", 0)

    with writer_lock(shelf.path) as lock:
        assert lock.acquire()
        assert_refused(shelf.run("tail"), f"older format {FORMAT}", "restart the daemon")
    assert shelf.run("init", "--program", RAYDIUM).code == 0
    assert shelf.tail() == before
    assert run("restore", "--from", backup, "--db", restored).code == 0
    database.create(str(fresh), RAYDIUM)

    for each in (path, restored):
        assert execute(each, "SELECT count(*) FROM events WHERE note = signature") == [(400,)]
    assert execute(fresh, "PRAGMA user_version; SELECT note FROM events") == [(FORMAT + 1,)]
    assert execute(backup, "PRAGMA user_version") == [(FORMAT,)]


def test_a_migration_that_fails_leaves_the_format_before_it(shelf, path, monkeypatch):
    broken = "DELETE FROM events; SELECT no_such_column FROM events"
    monkeypatch.setattr(database, "MIGRATIONS", (*MIGRATIONS, MIGRATION, broken))
    with pytest.raises(apsw.SQLError):
        Writer(shelf.path)
    monkeypatch.setattr(
        database,
        "MIGRATIONS",
        (
            *MIGRATIONS,
            MIGRATION,
        ),
    )
    assert column(shelf.tail()) == list(range(1, 401))
