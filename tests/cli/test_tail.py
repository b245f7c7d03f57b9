import fcntl
import json
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from reeflog.messages.commands import Unwatch, Watch
from tests.support.journals import Journal, notified, rows, whole
from tests.support.stack import REEFLOG, run
from tests.support.waiting import until

BRIEF_KEYS = {"seq", "signature", "slot", "err", "source", "seal", "first_seen"}
CONTENT_KEYS = {"logs", "payload_state", "accounts", "account_state", "logs_truncated"}


@pytest.fixture
def cursor(tmp_path):
    return tmp_path / "cursor"


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "bare.db")) as made:
        yield made


def seqs(ran):
    return [row["seq"] for row in ran.rows]


def test_rows_have_the_contract_keys_in_order(filled):
    row, brief = filled.run("tail").rows[0], filled.run("tail", "--no-logs").rows[0]
    assert set(brief) == BRIEF_KEYS | {"replaces", "addresses", "block_time"}
    assert set(row) == set(brief) | CONTENT_KEYS
    assert json.dumps(row) == json.dumps(row, sort_keys=True)


def test_a_cursor_resumes_where_it_stopped(filled, cursor):
    first = filled.run("tail", "--cursor", cursor, "--limit", 2)
    assert seqs(first) == [1, 2]
    assert first.err == "reeflog: 2 events after cursor 0 → cursor now 2\n"
    stored = json.loads(cursor.read_text())
    assert cursor.read_text() == (
        f'{{"v":1,"channel":"events","journal":"{stored["journal"]}","value":2}}\n'
    )
    assert seqs(filled.run("tail", "--cursor", cursor, "--limit", 0)) == []
    assert seqs(filled.run("tail", "--cursor", cursor)) == [3, 4, 5]
    assert seqs(filled.run("tail", "--cursor", cursor)) == []
    assert seqs(filled.run("tail", "--cursor", cursor, "--after", 4)) == [5]


@pytest.mark.parametrize("text", ["3", " 3 \r\n", "\ufeff3\n", "003"])
def test_a_bare_number_is_a_position(filled, cursor, text):
    cursor.write_text(text)
    assert seqs(filled.run("tail", "--cursor", cursor)) == [4, 5]


def test_a_position_past_the_tip_is_kept(filled, cursor):
    cursor.write_text("99")
    assert filled.run("tail", "--cursor", cursor).err.endswith("cursor now 99\n")


def test_anything_else_is_refused_and_left_alone(filled, make_stack, cursor):
    filled.run("tail", "--cursor", cursor, "--limit", 1)
    good = cursor.read_text()
    journal = json.loads(good)["journal"]
    for text in [
        *("", "abc", "-1", "15.0", "+3", "1 2", "٣", str(2**63), "9" * 5000, "[" * 1000, "null"),
        good.replace("events", "reorgs"),
        good.replace(journal, "0" * 16),
        good.replace('"v":1', '"v":2'),
        good.replace('"value":1', '"value":1.0'),
        good.replace('"value":1', '"value":true'),
        good.replace('"value":1', '"value":-1'),
        good * 2,
    ]:
        cursor.write_text(text)
        ran = filled.run("tail", "--cursor", cursor)
        assert (ran.code, ran.out) == (1, ""), text
        assert ran.err.startswith(f"reeflog: error: cursor file {cursor} ")
        assert text.split("\n")[0][:20] in ran.err
        assert cursor.read_text() == text


def test_a_cursor_that_cannot_be_written_says_the_rows_will_come_again(filled, tmp_path):
    ran = filled.run("tail", "--cursor", tmp_path / ("c" * 250))  # Too long for its draft.
    assert (ran.code, len(ran.rows)) == (1, 5)
    assert "ccc: File name too long" in ran.err
    assert "will come again" in ran.err


def test_the_cursor_stays_if_the_rows_could_not_be_written(filled, cursor):
    cursor.write_text("1")
    with Path("/dev/full").open("wb") as full:
        command = [*REEFLOG, "tail", "--db", filled.db, "--cursor", cursor]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("reeflog: error: cannot write to stdout: No space left")
    assert done.stderr.count("\n") == 1
    assert cursor.read_text() == "1"


def test_it_holds_at_an_owed_payload_and_names_the_command_that_pays(listed, cursor):
    listed.run("hydrate", "--rpc", listed.rpc, "--limit", 2)
    held = listed.run("tail", "--cursor", cursor)
    assert (held.code, seqs(held)) == (3, [1, 2])
    assert f"HELD at seq 3 {listed.txs[2].signature}: " in held.err
    assert f"`reeflog hydrate --db {listed.db}`" in held.err
    assert held.err.endswith("2 events after cursor 0 → cursor now 2\n")
    assert listed.run("tail", "--limit", 2).code == 0
    assert seqs(listed.run("tail", "--no-logs")) == [1, 2, 3, 4, 5]

    listed.run("hydrate", "--rpc", listed.rpc, "--give-up", 3)
    assert [row["payload_state"] for row in listed.run("tail", "--after", 2).rows] == [
        *("unavailable", "held", "held")
    ]
    skipping = listed.run("tail", "--cursor", cursor, "--with-accounts")
    assert (skipping.code, seqs(skipping)) == (0, [4, 5])
    assert "SKIPPED seq 3 " in skipping.err


def test_follow_waits_at_a_hold_and_saves_its_cursor(listed, cursor):
    listed.run("hydrate", "--rpc", listed.rpc, "--limit", 1)
    flags = ("--db", listed.db, "--follow", "--cursor", cursor)
    follower = listed.spawn("tail", *flags, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert json.loads(follower.stdout.readline())["seq"] == 1
    listed.run("hydrate", "--rpc", listed.rpc)
    assert [json.loads(follower.stdout.readline())["seq"] for _ in range(4)] == [2, 3, 4, 5]
    until(lambda: json.loads(cursor.read_text())["value"] == 5)
    follower.terminate()
    assert follower.wait() == 0


def test_filters_pass_over_rows_and_still_move_the_cursor(make_stack, cursor):
    stack = make_stack(since_slot=1001)
    stack.land(2)
    [failed] = stack.land(err="AccountInUse", logs=["Program log: needle"])
    stack.land(2)
    stack.chain.finalize()
    stack.run("repair", "--rpc", stack.rpc)
    stack.run("hydrate", "--rpc", stack.rpc)

    ran = stack.run("tail", "--outcome", "FAILED", "--cursor", cursor)
    assert [(row["signature"], row["err"]) for row in ran.rows] == [
        (failed.signature, '"AccountInUse"')
    ]
    assert ran.err.endswith("cursor now 5\n")
    assert seqs(stack.run("tail", "--log-contains", "needle", "--no-logs")) == seqs(ran)
    assert "--idl" in stack.run("tail", "--event", "Swap").err


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_the_cursor_stays_if_the_reader_leaves_in_the_middle_of_a_write(filled, cursor, unbuffered):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)  # Less than the rows.
    env = {**os.environ, "PYTHONUNBUFFERED": unbuffered}
    tail = filled.spawn("tail", "--db", filled.db, "--cursor", cursor, stdout=writing, env=env)
    os.close(writing)
    os.read(reading, 1)
    os.close(reading)
    assert tail.wait() == 1
    assert cursor.read_text().endswith('"value":0}\n')


def test_sigterm_ends_a_follower_whose_reader_has_stalled(filled, cursor):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)  # Less than the rows.
    flags = ("--db", filled.db, "--follow", "--cursor", cursor)
    follower = filled.spawn("tail", *flags, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    with os.fdopen(reading, "rb", buffering=0) as pipe:
        pipe.read(1)
        follower.terminate()
        assert follower.wait(30) == 1
    assert b"its reader has stalled; the cursor stays at 0" in follower.stderr.read()
    assert cursor.read_text().endswith('"value":0}\n')


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_cursor_saved_as_utf_16_is_read(journal, cursor, encoding):
    journal.fill(3)
    cursor.write_text("\ufeff2\r\n", encoding)
    assert seqs(run("tail", "--db", journal.path, "--cursor", cursor)) == [3]


def test_the_folder_of_a_cursor_is_made(journal, tmp_path):
    journal.fill(1)
    command = ("tail", "--db", journal.path, "--cursor", tmp_path / "new" / "folder" / "cursor")
    assert (seqs(run(*command)), seqs(run(*command))) == ([1], [])


def test_it_says_when_the_default_limit_has_left_rows_out(journal):
    journal.fill(1001)
    assert "more rows remain; go on with --after 1000" in run("tail", "--db", journal.path).err
    assert "remain" not in run("tail", "--db", journal.path, "--after", 1).err


def test_an_address_must_be_watched_or_have_events(journal, cursor):
    program, other = journal.mailbox.program, "1" * 32
    ran = run("tail", "--db", journal.path, "--cursor", cursor, "--address", f"{program[:-1]}9")
    assert (ran.code, cursor.exists()) == (1, False)
    assert f"did you mean {program}?" in ran.err
    journal.commit(Watch([other]))
    journal.hear(msgspec.structs.replace(notified("a", 101), addresses=(other,)))
    journal.commit(Unwatch([other]))
    assert seqs(run("tail", "--db", journal.path, "--address", other)) == [1]


def test_logs_cannot_steer_a_terminal_and_are_the_same_json(journal):
    line = "é \x1b[2J \x7f \x9b2J \u202e \U000e0041 \\\x9b"
    journal.hear(notified("a", 101, [line]))
    ran = run("tail", "--db", journal.path)
    assert ran.out.strip().isprintable()
    assert ran.rows[0]["logs"] == [line]


def test_envelopes_can_be_had_without_logs(journal):
    journal.hear(whole("a", 101))
    for flags in ((), ("--outcome", "succeeded")):
        [row] = run("tail", "--db", journal.path, "--with-accounts", "--no-logs", *flags).rows
        assert row["accounts"]["lamport_changes"]
        assert not {"logs", "logs_truncated"} & row.keys()
    [event] = rows(journal.mailbox.events(with_accounts=True, logs=False))
    assert (event.logs, event.accounts.slot) == (None, 101)


def test_watch_restarts_a_child_and_keeps_its_time_while_nobody_reads(filled):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)  # Less than the rows.
    flags = ("--db", filled.db, "--rpc", filled.rpc, "--ws", filled.server.ws_url, "--after", 0)
    options = {"stdout": writing, "stderr": subprocess.PIPE}
    filled.daemon = watch = filled.spawn("watch", filled.program, *flags, "--seconds", 5, **options)
    os.close(writing)
    with os.fdopen(reading, "rb"):
        os.kill(until(lambda: filled.pids("ingestor"))[0], signal.SIGKILL)
        assert watch.wait(60) == 1
    said = watch.stderr.read()
    assert b"restarting it" in said
    assert b"its reader has stalled; the cursor stays at 0" in said
