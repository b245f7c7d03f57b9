"""The write-ahead log is emptied beside the writer, and stays bounded."""

import threading
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from reeflog.journal import wal
from reeflog.journal.database import create, open_to_read, open_to_write

PAGE_BYTES = 4096
AT_PAGES, MOST_PAGES, COMMIT_PAGES = 50, 150, 10


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setattr(wal, "CHECKPOINT_AT_PAGES", AT_PAGES)
    monkeypatch.setattr(wal, "PAGES_MAX", MOST_PAGES)
    create(path := str(tmp_path / "reeflog.db"))
    with closing(open_to_write(path)) as db:
        yield db


def write(db, numbers):
    for number in numbers:
        db.set_fact(f"filler {number}", "x" * COMMIT_PAGES * PAGE_BYTES)


def wal_pages(db):
    return Path(f"{db.path}-wal").stat().st_size // PAGE_BYTES


def test_the_log_stays_bounded_and_nothing_is_lost(db):
    with closing(wal.Checkpointer(db)):
        write(db, range(60))
        assert wal_pages(db) < MOST_PAGES + 3 * COMMIT_PAGES
    with closing(open_to_read(db.path)) as reader:
        reader.require_sound("integrity_check")
        assert reader.value("SELECT count(*) FROM facts WHERE name LIKE 'filler %'") == 60


def test_commits_go_on_while_the_thread_copies(db, monkeypatch):
    go_on, checkpoint, size = threading.Event(), wal._checkpoint, Path(db.path).stat().st_size
    monkeypatch.setattr(wal, "_checkpoint", lambda db: go_on.wait() and checkpoint(db))
    with closing(wal.Checkpointer(db)):
        write(db, range(8))
        unchanged = Path(db.path).stat().st_size == size
        go_on.set()
    assert unchanged and wal_pages(db) > AT_PAGES
    assert Path(db.path).stat().st_size > size


def test_a_checkpoint_that_fails_does_not_fail_a_commit(db, monkeypatch):
    def fail(*_):
        raise apsw.FullError

    with closing(wal.Checkpointer(db)):
        with monkeypatch.context() as patch:
            patch.setattr(type(db), "wal_checkpoint", fail)
            write(db, range(20))
        assert wal_pages(db) > 20 * COMMIT_PAGES
        size = Path(db.path).stat().st_size
        write(db, range(20, 23))
        assert Path(db.path).stat().st_size > size + 20 * COMMIT_PAGES * PAGE_BYTES
