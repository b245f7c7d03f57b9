"""The rules that every command line obeys."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import click
import pytest

from reeflog import __version__
from reeflog.cli import reeflog
from reeflog.simnet import PROGRAM, address
from tests.support.stack import run, run_process

LOCAL = "http://127.0.0.1:9"
WATCH = ["watch", PROGRAM, "--rpc", LOCAL, "--seconds", "0"]


def leaves(group=reeflog, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from leaves(command, (*path, name))
        else:
            yield (*path, name), command


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*args, code=1):
    ran = run(*args)
    assert (ran.code, ran.out) == (code, "")
    [line] = ran.err.splitlines()
    assert line.startswith("reeflog: error: ")
    return line


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["tail", "--limt", "3"], "did you mean --limit?"),
        (["tail", "--bd", "x"], "did you mean --db?"),
        (["tail", "-limit", "3"], "did you mean --limit?"),
        (["tail", "--banana"], "unknown flag '--banana'; see `reeflog tail --help`"),
        (["tail", "extra"], "stray argument 'extra'"),
        (["tail", "--limit", "1", "--limit=2"], "--limit is given twice"),
        (["tail", "--follow", "--follow"], "--follow is given twice"),
        (["tail", "--limit"], "--limit needs a value"),
        (["tail", "--cursor", "--no-logs"], "--cursor needs a value, not the flag '--no-logs'"),
        (["tail", "--cursor="], "--cursor has an empty value"),
        (["tail", "--no-logs=1"], "--no-logs takes no value"),
        (["tail", "--limit", "-1"], "--limit '-1' is not valid"),
        (["tail", "--limit", "1.5"], "--limit '1.5' is not valid"),
        (["tail", "--limit", "1_0"], "--limit '1_0' is not valid"),
        (["tail", "--limit", str(2**63)], f"from 0 to {2**63 - 1}"),
        (["start", "--rpc", LOCAL, "--seal-every", str(2**62)], "--seal-every"),
        (["seal", "--rpc", "ws://127.0.0.1"], "must start with http:// or https://"),
        (["seal", "--rpc", "http://"], "names no valid host"),
        (["seal", "--rpc", "http://127.0.0.1:99999"], "1 to 65535"),
        (["seal", "--rpc", "http://127.0.0.1:0"], "1 to 65535"),
        (["start", "--rpc", LOCAL, "--ws", "HTTP://127.0.0.1"], "must start with ws://"),
        (["start", "--rpc", LOCAL, "--listen", "nowhere"], "HOST:PORT"),
        (["init", "--program", "0" * 44], "32 bytes in base58"),
        (["init", "--program", PROGRAM[:-4]], "32 bytes in base58"),
        (["init", "--program", "a\x1b[2J\nb\tc"], "'a\\x1b[2J\\nb\tc'"),
        (["init", "--program", PROGRAM, "--db", "no/such.db"], "create it first"),
        (["init", "--program", PROGRAM, "--db", "new/"], "new/ is not a regular file"),
        (["init", "--program", PROGRAM, "--db", "caf\udce9.db"], "write it in UTF-8"),
        ([*WATCH, "--webhook-config", "none.json"], "cannot read webhook config none.json"),
        ([*WATCH, "--cursor", "."], "cannot read cursor file ."),
        ([*WATCH, "--event-log", "no/such.log"], "its directory does not exist"),
        ([*WATCH, "--event-log", "."], "it is a directory"),
        ([*WATCH, "--event-log", "./reeflog.db"], "part of the journal"),
        ([*WATCH, "--event-log", "reeflog.db-wal"], "part of the journal"),
        (["status"], "`reeflog init --db reeflog.db --program <address>`"),
        (["start", "--rpc", LOCAL], "`reeflog init --db reeflog.db --program <address>`"),
        (["service", "janitor"], "gap-filler"),
        (["address", "add"], "ADDRESS"),
    ],
)
def test_a_mistake_is_one_line_and_creates_nothing(tmp_path, args, words):
    assert words in refusal(*args)
    assert not list(tmp_path.iterdir())


def test_watch_creates_nothing_if_its_port_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on" in refusal(*WATCH, "--listen", taken.getsockname()[1])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "args",
    [
        ["seal", "--rpc", "ftp://node.test/SECRET"],
        ["seal", "--rpc", "https://node.test:x/?key=SECRET"],
        ["seal", "--rpc", "https://user:SECRET@node.test:x"],
        ["seal", "--rpc", "node.test/SECRET"],
        ["seal", "--rpc", "https:///SECRET"],
        ["seal", "https://node.test/SECRET"],
        ["seal", "--rcp=https://node.test/SECRET"],
        ["tail", "--limit", "https://node.test/?key=SECRET"],
        ["tail", "--cursor", "--rpc=https://node.test/SECRET"],
    ],
)
def test_a_refusal_never_shows_a_key(args):
    assert "SECRET" not in refusal(*args)


@pytest.mark.parametrize("args", [[], ["tial"], ["--db", "x"], ["reorg"], ["reorg", "undo"]])
def test_no_or_an_unknown_command_exits_64(args):
    refusal(*args, code=64)


def test_version():
    assert run("--version")[:2] == (0, f"reeflog {__version__}\n")


def test_help_groups_every_command_by_job():
    shown = run("--help").out
    _, *sections = shown.partition("\nOptions:")[2].split("\n\n")
    jobs = {each.partition(":")[0]: re.findall(r"(?m)^  (\w+) ", each) for each in sections}
    assert jobs == {
        "Run a journal": ["watch", "init", "address", "start", "service"],
        "Read it": ["tail", "show", "history", "export", "idl"],
        "Deliver it elsewhere": ["webhook", "serve", "sink", "relay"],
        "Monitor it": ["status", "health", "top", "log"],
        "Check it against the chain, and fill it in": [
            *("verify", "reconcile", "reorg", "repair", "hydrate", "seal", "backfill", "mend")
        ],
        "Manage its storage": ["prune", "backup", "restore"],
        "Try it with no network": ["demo", "simnet"],
    }
    assert not re.search(r"(?m)\w\.\.\.$", shown), "a summary is cut short"


def test_every_command_has_help_that_runs_nothing_and_refuses_an_unknown_flag(tmp_path):
    assert run("--help").code == 0
    for path, _ in leaves():
        ran = run(*path, "--nonsense", "--help")
        assert (ran.code, ran.out.split()[:2]) == (0, ["Usage:", "reeflog"])
        assert "unknown flag '--nonsense'" in refusal(*path, "--nonsense")
    assert not list(tmp_path.iterdir())


def test_init_fixes_the_identity(monkeypatch):
    other = address("other")
    monkeypatch.setenv("REEFLOG_DB", "a b.db")
    for _ in range(2):
        assert (
            run("init", f"--program={PROGRAM}").out == f"initialized a b.db for program {PROGRAM}\n"
        )
    for command in (["init"], ["status"], ["tail"], ["verify", "--rpc", LOCAL], ["reorg", "tail"]):
        line = refusal(*command, "--program", other)
        assert all(word in line for word in (PROGRAM, other, command[0]))
    assert run("status").json["db"] == "a b.db"


def test_a_journal_never_takes_the_place_of_a_special_file(tmp_path):
    os.mkfifo("pipe")
    assert "pipe is not a regular file" in refusal("init", "--program", PROGRAM, "--db", "pipe")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("command", ["verify", "repair"])
def test_a_scan_anchored_below_its_window_is_not_complete(listed, command):
    ran = listed.run(command, "--rpc", listed.rpc, "--anchor-slot", 1000)
    assert (ran.code, ran.json["complete"]) == (3, False)
    assert "--anchor-slot 1000 is below slot 1001" in ran.err
    assert listed.run(command, "--rpc", listed.rpc, "--anchor-slot", 1001).code == 0


def test_an_origin_in_the_future_is_named_and_no_scan_of_it_is_complete(make_stack):
    stack = make_stack(since_slot=10_010)
    for command in ("verify", "repair", "repair"):
        ran = stack.run(command, "--rpc", stack.rpc)
        assert (ran.code, ran.json["complete"]) == (3, False)
        assert "the origin, slot 10010, is not finalized yet" in ran.err
    assert [line["origin_slot"] for line in stack.log("origin.ahead")] == ["10010"]


def test_a_closed_stdout_is_refused_and_a_closed_stderr_leaves_stdout_to_data():
    ran = run_process("init", "--program", PROGRAM, preexec_fn=lambda: os.close(1))
    assert (ran.code, ran.err.split(";")[0]) == (1, "reeflog: error: stdout is closed")
    assert run_process("tail", preexec_fn=lambda: os.close(2))[:2] == (1, "")


def test_a_link_to_a_journal_leads_to_its_event_log(listed, tmp_path):
    (tmp_path / "link.db").symlink_to(listed.db)
    line = "2026-01-01T00:00:00.000Z [event] daemon.started\n"
    Path(f"{listed.db}.events.log").write_text(line)
    assert run("log", "--db", "link.db").out == line


def test_status_has_every_key_of_the_contract_in_order(filled):
    found = filled.run("status").json
    assert list(found) == sorted(found)
    promised = """db program events with_err confirmed finalized error missing reverted unsealed
        gaps gaps_open backfilled payload_pending payload_unavailable payload_invalid accounts_held
        accounts_missing accounts_unreachable owners_held owners_missing account_data_held
        account_data_missing max_seq min_slot max_slot origin_slot complete_through_slot"""
    assert set(promised.split()) <= set(found)
    assert (found["events"], found["finalized"], found["accounts_held"]) == (5, 5, 5)


@pytest.mark.parametrize("module", ["cli.tail", "cli.journal", "cli.reorg"])
def test_readers_do_not_import_the_network(module):
    code = f"import sys, reeflog.{module}; print({{'requests', 'zmq', 'rich'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
