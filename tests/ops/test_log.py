import os
import pty
import re
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

from reeflog.base.eventlog import TROUBLE, emit
from reeflog.messages.commands import Note
from reeflog.ops import logreader
from reeflog.ops.logreader import LogReader
from reeflog.runtime import logfile
from tests.support.journals import Journal
from tests.support.stack import REEFLOG, run

LINES = [
    "2026-03-01T09:00:00.000Z [event] task.dispatched task=audit id=e-1 worker=w",
    '2026-03-01T09:00:01.000Z [event] task.failed task=audit id=e-1 reason=timeout detail="a b"',
    "2026-03-01T09:00:02.000Z [event] stream.stalled stream=a/ws reason=stalled",
    '2026-03-01T09:00:03.000Z [event] task.succeeded task=seal id=e-2 detail=" task=audit"',
    "2026-03-01T09:00:04.000Z [event] journal.writable",
]
HOSTILE = 'a\n2026-03-01T09:00:00.000Z [event] forged reason=x \x1b[2J\x9b\u202e" \\'


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "events.log")


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(logfile, "ROTATE_AT_BYTES", 500)


def append(path, data):
    with Path(path).open("ab") as file:
        file.write(data)


def numbers(entries):
    return [int(entry.fields["n"]) for entry in entries]


def write(numbers):
    for n in numbers:
        emit("test.line", n=n)


def reader(path, on_loss=lambda: pytest.fail("no line was lost")):
    return closing(LogReader(path, on_loss))


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("", [0, 1, 2, 3, 4]),
        ("--name task.*", [0, 1, 3]),
        ("--name stream.* --name *.failed", [1, 2]),
        ("--task audit", [0, 1]),
        ("--reason time* --reason stalled", [1, 2]),
        ("--reason * --name stream.*", [2]),
        ("--id e-2", [3]),
        ("--trouble", [1, 2]),
        ("--since 2026-03-01T09:00:01 --until 2026-03-01t10:00:03+01:00", [1, 2]),
        ("--since 1s", []),
        ("--since 99999d --last 2", [3, 4]),
        ("--name task.* --last 2", [1, 3]),
        ("--last 0", []),
    ],
)
def test_filters_reach_into_rotated_files(path, flags, shown):
    for suffix, lines in ((".2", LINES[:2]), (".1", LINES[2:4]), ("", LINES[4:])):
        Path(path + suffix).write_text("\n".join(lines) + "\n")
    ran = run("log", "--event-log", path, *flags.split())
    assert (ran.code, ran.out.splitlines()) == (0, [LINES[number] for number in shown])


def test_json_gives_back_what_was_emitted(path):
    with logfile.writing_to(path):
        emit("task.failed", reason="unknown", detail=HOSTILE, empty="", count=3)
    [row] = run("log", "--event-log", path, "--json").rows
    assert row["fields"] == {"reason": "unknown", "detail": HOSTILE, "empty": "", "count": "3"}
    assert run("log", "--event-log", path, "--reason", "x").out == ""
    Path(path).write_text(LINES[4] + "\n")
    assert run("log", "--event-log", path, "--json").rows == [
        {"at": 1772355604000, "name": "journal.writable", "fields": {}}
    ]


def test_a_damaged_line_is_shown_as_text(path):
    append(path, b"\xef\xbb\xbf" + LINES[0].encode() + b"\r\n\n2026-03-0\xff\x1b[2J\x00\n")
    assert run("log", "--event-log", path).out == f"{LINES[0]}\n2026-03-0\\xff\\x1b[2J\\x00\n"
    rows = run("log", "--event-log", path, "--json").rows
    assert [row["name"] for row in rows] == ["task.dispatched", "unreadable"]


def test_it_finds_the_log_by_the_journal(tmp_path, path):
    with closing(Journal(tmp_path / "j.db")) as journal:
        missing = run("log", "--db", journal.path)
        assert (missing.code, "j.db.events.log" in missing.err) == (1, True)
        Path(f"{journal.path}.events.log").write_text(LINES[0] + "\n")
        assert run("log", "--db", journal.path).out == LINES[0] + "\n"
        Path(path).write_text(LINES[1] + "\n")
        journal.commit(Note("event_log", path))
        assert run("log", "--db", journal.path).out == LINES[1] + "\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--since yesterday", "is not a time"), ("--follow --until 1h", "cannot go with")],
)
def test_refusals(path, flags, words):
    ran = run("log", "--event-log", path, *flags.split())
    assert (ran.code, ran.out) == (1, "")
    assert words in ran.err


def test_a_directory_is_refused(tmp_path):
    assert "not a regular file" in run("log", "--event-log", tmp_path).err


def test_a_reader_several_rotations_behind_misses_nothing(path, small_files):
    with reader(path) as log, logfile.writing_to(path):
        first = 0
        for count in (3, 1, 40, 0, 9, 45):  # A file takes ten lines.
            write(range(first, first + count))
            assert numbers(log.read()) == list(range(first, first + count))
            first += count
    assert Path(f"{path}.5").exists()


def test_it_keeps_its_place_while_files_rotate_under_it(path, small_files):
    room = threading.Semaphore(35)  # The writer stays within the files that are kept.

    def write_all():
        write(n for n in range(1500) if room.acquire(timeout=60))

    read = []
    with logfile.writing_to(path), reader(path) as log:
        writer = threading.Thread(target=write_all, daemon=True)
        writer.start()
        while writer.is_alive():
            for entry in log.read():
                read.append(entry)
                room.release()
        read += log.read()
    assert numbers(read) == list(range(1500))


def test_lines_rotated_out_of_existence_are_reported(path, small_files):
    losses = []
    with logfile.writing_to(path), reader(path, lambda: losses.append(1)) as log:
        write(range(200))
        read = numbers(log.read())
    assert losses == [1]
    assert read == sorted(set(read))
    assert (read[0], read[-1]) == (0, 199)


def test_half_a_line_waits_for_its_end(path):
    append(path, f"{LINES[0]}\n{LINES[1][:40]}".encode())
    with reader(path) as log:
        assert [entry.text for entry in log.last(9, bool)] == LINES[:1]
        assert list(log.read()) == []
        append(path, f"{LINES[1][40:]}\n".encode())
        assert [entry.text for entry in log.read()] == LINES[1:2]


def test_the_newest_lines_are_whole_across_blocks(path, monkeypatch):
    monkeypatch.setattr(logreader, "LINE_MAX_BYTES", 128)
    with logfile.writing_to(path):
        write(range(50))
    with reader(path) as log:
        assert numbers(log.last(99, bool)) == list(range(50))


@pytest.mark.parametrize("clear", [lambda path: os.truncate(path, 0), os.unlink])
def test_a_log_cleared_by_hand_repeats_nothing(path, clear):
    Path(f"{path}.1").write_text(LINES[0] + "\n")
    os.utime(f"{path}.1", (0, 0))
    Path(path).write_text(LINES[1] + "\n")
    with reader(path) as log:
        assert len(list(log.read())) == 2
        clear(path)
        append(path, f"{LINES[4]}\n".encode())
        assert [entry.text for entry in log.read()] == LINES[4:]


def test_it_follows_in_colour_on_a_terminal(path, small_files, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    ours, theirs = pty.openpty()
    command = [*REEFLOG, "log", "--event-log", path, "--follow"]
    with (
        os.fdopen(ours, "rb") as terminal,
        logfile.writing_to(path),
        subprocess.Popen(command, stdout=theirs) as process,
    ):
        os.close(theirs)
        try:
            append(path, LINES[2].encode() + b" detail=\x1b[2J\n")
            first = terminal.readline().decode()
            write(range(30))
            rest = [terminal.readline().decode() for _ in range(30)]
        finally:
            process.kill()
    assert "\x1b[31m\x1b[1mstream.stalled" in first
    assert re.sub("\x1b\\[\\d+m", "", first) == f"{LINES[2]} detail=\\x1b[2J\r\n"
    assert [int(line.rpartition("m")[2]) for line in rest] == list(range(30))


def test_the_page_names_every_event_that_the_code_emits():
    root = Path(__file__).resolve().parents[2]
    code = "".join(p.read_text() for d in ("reeflog", "services") for p in (root / d).rglob("*.py"))
    emitted = set(re.findall(r'(?:emit|announce|Ending)\(\s*"([\w.]+)"', code))
    assert "daemon.started" in emitted
    page = (root / "docs/event-log.md").read_text()
    assert sorted(name for name in emitted | TROUBLE if f"`{name}`" not in page) == []
    assert set(re.findall(r"`([\w.]+)` \|.*\*\*Warning", page)) == TROUBLE
