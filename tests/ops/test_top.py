import os
import pty
import subprocess
import termios
from contextlib import closing

import pytest
from rich.cells import cell_len

from reeflog.journal.proof.coverage import Span
from reeflog.ops.dashboard import CALLS, History, draw, slot_bar, sparkline
from reeflog.ops.facts import Target
from reeflog.ops.health import judge
from tests.ops.looks import NOW, endpoint, facts, seen, snapshot
from tests.support.journals import Journal
from tests.support.stack import REEFLOG, run


def screen(look, width=80, height=24, history=None):
    return draw(look, judge(look), history or History(), width, height).plain


def test_a_sparkline_tells_little_from_nothing():
    assert sparkline([9, 0, 1, 500, 1000], 4) == "▁▂▅█"
    assert sparkline([0, 0], 9) == "▁▁"
    assert sparkline([1], 0) == sparkline([], 9) == ""


def test_the_bar_hides_no_owed_slot():
    assert slot_bar(Span(0, 99), [Span(20, 44)], 10) == "██░░▒█████"
    assert slot_bar(Span(1, 10**9), [Span(5, 5)], 4) == "▒███"
    assert slot_bar(Span(7, 8), [Span(8, 8)], 4) == "██░░"


def test_rates_are_taken_once_a_snapshot_and_survive_a_restart():
    history = History()
    for second, calls in enumerate([0, 0, 10, 10, 30, 30, 4, 4]):
        latest = snapshot(at=NOW + second // 2 * 2000, endpoints=[endpoint(calls=calls)])
        counters = {"ws_new": 5 * second, "grpc_new": second}
        history.add(look := facts(at=NOW + second * 1000, snapshot=latest, counters=counters))
    assert history.rates("streamed/s") == [6, 6]
    assert history.rates(CALLS) == [10, 0]
    assert "streamed/s           6.0 ██\n" in screen(look, history=history)


def test_it_shows_the_proof_workers_endpoints_and_targets():
    shown = " ".join(screen(facts(targets=[Target("ledger", 1200, 3, 0, None, 0)])).split())
    for words in (
        "up 60 min healthy",
        "996 proven, 4 owed; complete through 1996, 2 s behind",
        "workers hydrator 1/16 ingestor",
        "endpoint primary ok 9 calls",
        "stream primary/ws live slot 2030",
        "target ledger ok 1,200 sent, 3 pending",
    ):
        assert words in shown
    assert "NO hydrator" in screen(seen(workers=[]))


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 60), (40, 6), (1, 1)])
def test_it_fits_and_outside_text_stays_text(width, height):
    error = "[red]\x1b[2J\n\t" + "界" * 200
    look = facts(targets=[Target(f"界\t{n}" * 9, 0, 1, 0, error, 99) for n in range(3)])
    lines = screen(look, width, height).split("\n")
    assert len(lines) <= height
    assert all(line.isprintable() and cell_len(line) <= width for line in lines)
    if width == 200:
        assert "[red]\\x1b[2J\\n" in lines[1]


def test_in_a_terminal_it_draws_quits_on_q_and_leaves_the_terminal_as_it_was(tmp_path):
    with closing(Journal(tmp_path / "j.db")) as journal:
        journal.fill(3)
    refused = run("top", "--db", journal.path)
    assert (refused.code, "needs a terminal" in refused.err) == (1, True)

    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    command = [*REEFLOG, "top", "--db", journal.path]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, env=env) as process:
        try:
            drawn = b""
            while b"3 held" not in drawn:
                drawn += os.read(ours, 65536)
            os.write(ours, b"q")
            while b"\x1b[?1049l" not in drawn:  # Back from the alternate screen.
                drawn += os.read(ours, 65536)
            assert process.wait() == 0
        finally:
            process.kill()
    assert b"the daemon is not running" in drawn
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)
