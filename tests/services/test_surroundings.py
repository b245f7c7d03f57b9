"""What happens to the daemon's stderr, sockets and files while it runs."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from reeflog.base.errors import StorageError
from reeflog.base.eventlog import emit
from reeflog.messages.wire import Permit
from reeflog.runtime import logfile, sockets
from reeflog.runtime.presence import JournalPresence
from reeflog.runtime.sockets import Sockets
from tests.support.waiting import until

FEW = {"hydrators": 0, "seal_every": 0, "reorg_every": 0}


@pytest.fixture
def full_pipe():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    with os.fdopen(reading), os.fdopen(writing, "w") as pipe:
        yield pipe


def test_with_output_that_nobody_reads_it_warns_restarts_a_child_and_goes_on(stack, full_pipe):
    flags = ("--db", stack.db, "--settings", stack.settings(), "--after", 0)
    stack.daemon = stack.spawn("watch", stack.program, *flags, stdout=full_pipe, stderr=full_pipe)
    stack.until(lambda: stack.land() and stack.rows())
    stack.server.drop_sockets()
    stack.until(lambda: stack.log("stream.failed"))
    [pid] = stack.pids("gap-filler")
    os.kill(pid, signal.SIGKILL)
    stack.land(notify=False)
    stack.settle()  # Only another gap-filler can prove these slots.


def test_with_stderr_on_a_full_disk_it_restarts_a_child_and_a_deleted_journal_stops_it(stack):
    flags = ("--db", stack.db, "--settings", stack.settings(**FEW))
    with Path("/dev/full").open("w") as full:
        stack.daemon = stack.spawn("start", *flags, stdout=subprocess.DEVNULL, stderr=full)
    stack.until(lambda: stack.log("worker.joined"))
    stack.kill("gap-filler")
    Path(stack.db).unlink()
    assert stack.daemon.wait(60) == 2
    [line] = stack.log("journal.lost")
    assert f"{stack.db} was deleted" in line["error"]


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_replaced_journal_is_named(journal, tmp_path, suffix):
    presence = JournalPresence(str(journal.path))
    presence.require()
    shutil.copy(f"{journal.path}{suffix}", tmp_path / "copy").replace(f"{journal.path}{suffix}")
    with pytest.raises(StorageError, match=f"reeflog.db{suffix} was replaced"):
        presence.require()


def test_a_removed_socket_folder_is_bound_again(monkeypatch):
    monkeypatch.setattr(sockets, "HEARTBEAT_S", 0)
    with tempfile.TemporaryDirectory() as short:
        monkeypatch.setattr(sockets, "DIRECTORY", Path(short, "sockets"))
        with Sockets("db", "one") as one, Sockets("db", "two") as two:
            for number in range(2):
                shutil.rmtree(sockets.DIRECTORY)
                two.disconnect("one")
                two.send("one", Permit(number))
                assert until(lambda: one.receive(0.05)) == [Permit(number)]


@pytest.mark.parametrize("how", ["removed", "renamed", "recreated", "truncated"])
def test_a_removed_or_rotated_event_log_is_opened_again(tmp_path, how):
    log = tmp_path / "log"
    with logfile.writing_to(str(log)):
        emit("before")
        if how == "removed":
            log.unlink()
        elif how != "truncated":
            log.rename(tmp_path / "log.old")
        if how in ("recreated", "truncated"):
            log.write_text("")
        emit("after")
    assert log.read_text().split()[1:] == ["[event]", "after"]
