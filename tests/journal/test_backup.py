import resource
from pathlib import Path

import pytest

from reeflog.journal.database import create
from reeflog.journal.locks import daemon_lock
from tests.support.recorded import RAYDIUM
from tests.support.shelf import assert_refused, column
from tests.support.stack import run, run_process


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_backup_is_one_file_with_what_was_committed_and_no_more(shelf):
    shelf.add_settled(3)
    Path(shelf.path).chmod(0o600)
    (shelf.directory / "to").mkdir()
    with shelf.db:
        shelf.fill(2)  # Not committed yet.
        backup = shelf.backup("to/backup.db")

    assert run("tail", "--db", backup).rows == shelf.tail()[:3]
    assert names(backup.parent) == ["backup.db"]
    assert backup.stat().st_mode & 0o777 == 0o600


def test_only_an_earlier_backup_is_replaced_and_only_when_told(shelf):
    shelf.add_settled(1)
    backup = shelf.backup()
    notes = shelf.directory / "notes.txt"
    notes.write_text("mine")
    shelf.add_settled(1)

    assert_refused(shelf.run("backup", "--to", backup), "exists", "--force")
    for other in (notes, shelf.path, f"{shelf.path}-wal", shelf.directory):
        assert_refused(shelf.run("backup", "--to", other, "--force"), "is no backup")
    assert_refused(shelf.run("backup", "--to", shelf.directory / "no/such.db"), "create it first")
    assert (notes.read_text(), column(run("tail", "--db", backup).rows)) == ("mine", [1])
    assert shelf.run("backup", "--to", backup, "--force").json["max_seq"] == 2
    assert column(run("tail", "--db", backup).rows) == [1, 2]


@pytest.mark.parametrize("command", ["backup", "restore"])
def test_without_room_for_the_copy_it_exits_2_and_changes_nothing(shelf, command):
    shelf.add_settled(3)
    backup = shelf.backup()
    shelf.add_settled(1)
    before = backup.read_bytes(), shelf.tail()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    flag = "--to" if command == "backup" else "--from"
    ran = run_process(
        command, flag, backup, "--force", "--db", shelf.path, preexec_fn=fill_the_disk
    )
    assert_refused(ran, str(backup) if command == "backup" else shelf.path, "free space", code=2)
    assert (backup.read_bytes(), shelf.tail()) == before
    assert not list(shelf.directory.glob(".*"))


def test_a_backup_that_was_merely_copied_into_place_is_not_written_to(shelf):
    shelf.add_settled(1)
    backup = shelf.backup()
    before = backup.read_bytes()
    assert_refused(run("prune", "--retain-days", 0, "--db", backup), "reeflog restore --from")
    assert backup.read_bytes() == before


def test_restore_refuses_what_would_lose_something(shelf):
    shelf.add_settled(1)
    backup = shelf.backup()
    shelf.add_settled(1)
    unstarted, other = shelf.directory / "unstarted.db", shelf.directory / "other.db"
    create(str(unstarted), RAYDIUM)
    create(str(other), RAYDIUM, since_slot=5)

    def refused(source, *phrases):
        assert_refused(shelf.run("restore", "--from", source, "--force"), *phrases)

    assert_refused(shelf.run("restore", "--from", backup), "through seq 2", "--force")
    refused(shelf.directory / "absent.db", "is not a file")
    refused(shelf.path, "the journal itself")
    refused(unstarted, "before the first start")
    refused(other, "another journal")
    with daemon_lock(shelf.path) as lock:
        assert lock.acquire()
        refused(backup, "a daemon is running")
    assert column(shelf.tail()) == [1, 2]
    assert shelf.run("status").json["max_seq"] == 2
