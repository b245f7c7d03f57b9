"""`start`, `watch` and `demo` as real processes."""

import json
import os
import pty
import re
import signal
import subprocess

from reeflog import Mailbox
from reeflog.base import settings
from tests.support.stack import assert_each_task_ended_once, command_line, run_process
from tests.support.waiting import until

REPORT_KEYS = {
    *("program", "seconds", "ws_new", "ws_dupes", "backfill_new", "disconnects", "reconnects"),
    *("seal_passes", "seal_promoted", "repair_passes", "repair_filled", "reorg_passes"),
    *("reorg_considered", "reorg_reverted", "reorg_incomplete_passes", "journal"),
    *("reorg_incomplete", "seal_pass", "final_reorg", "final_repair", "hydrate", "webhook", "left"),
}
KEY = "k3y-0f-the-provider"


def test_one_daemon_per_journal_keeps_its_secret_and_leaves_no_child(stack):
    stack.endpoints[0].update(rpc=f"{stack.rpc}/?api-key={KEY}", ws=f"{stack.server.ws_url}/{KEY}")
    stack.start()
    alias = stack.directory / "alias.db"
    alias.symlink_to(stack.db)
    for command in (["start"], ["service", "journal"], ["service", "ingestor"]):
        second = run_process(*command, "--db", alias, "--rpc", stack.rpc)
        assert second.code == 1
        assert re.fullmatch(r"reeflog: error: an? \w+ is already running on .*\n", second.err)

    stack.faults.refuse_subscription = f"the key {KEY} is over its limit"
    stack.server.drop_sockets()
    stack.until(lambda: "over its limit" in json.dumps(stack.status()))
    children = stack.pids()
    assert len(children) == 6
    assert not any(KEY in command_line(pid) for pid in children)
    for path in stack.directory.iterdir():
        assert path.name == "reeflog.toml" or KEY.encode() not in path.read_bytes(), path

    stack.daemon.kill()
    until(lambda: not any(map(command_line, children)))
    until(lambda: not stack.status()["running"])  # A dying process drops its locks last.


def test_seconds_ends_with_a_last_round_and_a_full_report(stack):
    stack.tick(per_slot=1)
    daemon = stack.start("--seconds", "3", "--drain-seconds", "60", wait=False, repair_every=3600)
    report = json.loads(daemon.communicate()[0])

    assert daemon.returncode == 0
    assert set(report) == REPORT_KEYS
    assert report["seconds"] == 3
    assert report["ws_new"] + report["backfill_new"] + report["repair_filled"] == len(stack.rows())
    assert stack.log()[0]["name"] == "daemon.started"
    assert stack.log()[-1] == {"name": "daemon.stopped", "drained": "true", "in_flight": "0"}
    assert_each_task_ended_once(stack.log())


def test_seconds_returns_while_the_endpoint_never_answers(stack):
    stack.node.script("getGenesisHash", *["hang"] * 10)
    flags = ("--seconds", "2", "--drain-seconds", "2")
    daemon = stack.start(*flags, wait=False, timeout_seconds=3600)
    assert json.loads(daemon.communicate()[0])["journal"]["origin_slot"] is None
    assert daemon.returncode == 0


def test_seconds_that_end_with_work_left_exit_3(listed):
    ran = run_process(
        "start",
        "--db",
        listed.db,
        "--rpc",
        listed.rpc,
        "--seconds",
        0,
        "--drain-seconds",
        0,
        "--hydrators",
        0,
    )
    assert (ran.code, ran.json["left"][0]) == (3, "5 payloads")
    assert "INCOMPLETE: left to do: 5 payloads" in ran.err


def test_a_command_takes_the_daemons_endpoint_and_a_signal_exits_0(listed, monkeypatch):
    monkeypatch.setattr(settings, "MAINNET_RPC", (public := listed.add_node()).rpc_url)
    listed.endpoints[0]["rpc"] += f"/?api-key={KEY}"
    listed.start(hydrators=0, seal_every=0, reorg_every=0)
    assert listed.run("verify").json["scanned_signatures"] == 5
    assert Mailbox(listed.db).verify()["complete"]
    assert not public.node.calls

    assert "5 payloads" in listed.stop()["left"]
    for path in listed.directory.iterdir():
        assert path.name == "reeflog.toml" or KEY.encode() not in path.read_bytes(), path
    assert listed.run("verify").code == 0
    assert public.node.calls


def test_a_stop_that_runs_out_of_time_says_what_was_in_flight(stack):

    stack.start(drain_seconds=4, timeout_seconds=3600)
    calls = stack.node.calls["getSlot"]
    stack.node.script("getSlot", "hang")
    stack.until(lambda: stack.node.calls["getSlot"] > calls and stack.snapshot().in_flight)
    [journal] = stack.pids("journal")
    os.kill(journal, signal.SIGTERM)

    [stopped] = stack.until(lambda: stack.log("daemon.stopped"))
    assert stopped["drained"] == "false"
    assert int(stopped["in_flight"]) >= 1
    log = stack.log()
    assert_each_task_ended_once(log[: log.index(stopped)])


def watch(stack, **options):
    db = stack.directory / "new.db"
    flags = ("--db", db, "--rpc", stack.rpc, "--ws", stack.server.ws_url)
    process = stack.spawn("watch", stack.program, *flags, stderr=subprocess.PIPE, **options)
    until(lambda: stack.server.subscribers)
    return process


def test_watch_makes_a_journal_and_pipes_json_lines(stack):
    process = watch(stack, stdout=subprocess.PIPE)
    landed = stack.land(3)
    rows = [json.loads(process.stdout.readline()) for _ in landed]
    process.send_signal(signal.SIGINT)

    assert [row["logs"] for row in rows] == [tx.logs for tx in landed]
    assert process.wait() == 0
    assert process.stderr.read().decode().endswith("3 events after cursor 0 → cursor now 3\n")


def test_watch_is_readable_on_a_terminal_and_the_chain_cannot_steer_it(stack):
    screen, terminal = pty.openpty()
    watch(stack, stdout=terminal)
    os.close(terminal)
    [tx] = stack.land(logs=["Program log: \x1b[2Jpaid\nforged"])
    with os.fdopen(screen, "rb") as shown:
        line = shown.readline().decode()
    assert tx.signature[:16] in line
    assert r"\x1b[2Jpaid\nforged" in line


def test_the_demo_fails_when_events_are_lost():
    ran = run_process("demo", "--no-audit")
    assert ran.code == 3
    assert ran.json["reeflog"]["missing"] > 0
