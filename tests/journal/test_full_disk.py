"""A write that really fails: the kernel refuses the process any byte past a limit."""

import resource
from contextlib import closing

import pytest

from reeflog.base.errors import StorageError
from reeflog.journal.database import open_to_read
from reeflog.simnet import PROGRAM
from tests.support.recorded import RAYDIUM
from tests.support.shelf import assert_refused, column
from tests.support.stack import assert_each_task_ended_once, run_process


def test_the_daemon_acknowledges_nothing_says_so_and_catches_up(stack):
    stack.start(repair_every=0)  # With no audit, only an unacknowledged batch can bring them.
    early = stack.land(3)
    stack.until(lambda: stack.status()["events"] == 3)
    [journal] = stack.pids("journal")
    usual = resource.prlimit(journal, resource.RLIMIT_FSIZE)

    # Its log and its stderr are far shorter than this, and the write-ahead log is longer.
    resource.prlimit(journal, resource.RLIMIT_FSIZE, (32_768, usual[1]))
    late = stack.land(200)
    stack.until(lambda: "journal.unwritable" in stack.stderr())
    assert_refused(stack.run("address", "add", RAYDIUM), "free space", code=2)
    assert len(stack.run("tail").rows) == 3

    resource.prlimit(journal, resource.RLIMIT_FSIZE, usual)
    stack.until(lambda: stack.status()["events"] == 203)
    assert stack.pids("journal") == [journal]
    stack.stop()

    assert column(stack.rows(), "signature") == [tx.signature for tx in early + late]
    assert column(stack.rows()) == list(range(1, 204))
    assert len(stack.log("journal.unwritable")) == len(stack.log("journal.writable")) == 1
    assert_each_task_ended_once(stack.log())
    with closing(open_to_read(stack.db)) as db:
        watched = tuple(db.column("SELECT address FROM addresses"))
        assert (db.pragma("integrity_check"), watched) == ("ok", (PROGRAM,))


def test_a_command_that_writes_by_itself_exits_2(shelf):
    shelf.add_settled(400)
    shelf.close()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (32_768, 32_768))

    ran = run_process("prune", "--retain-days", 0, "--db", shelf.path, preexec_fn=fill_the_disk)
    assert_refused(ran, shelf.path, "free space", code=2)
    assert len(shelf.tail()) == 400
    assert shelf.prune()["pruned"] == 400


def test_a_write_that_fails_in_the_middle_of_a_transaction_is_undone(shelf):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    shelf.db.pragma("cache_size", 10)  # So that pages are written long before the commit.
    resource.setrlimit(resource.RLIMIT_FSIZE, (32_768, usual[1]))
    try:
        with pytest.raises(StorageError, match="free space"):
            shelf.fill(3000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    shelf.fill(3000)
    assert column(shelf.tail()) == list(range(1, 3001))
