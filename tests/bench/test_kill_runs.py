"""Real processes, really killed, beside the simulated node."""

from collections import Counter

import pytest
from click.testing import CliRunner

from bench.kill import __main__ as command
from bench.kill.judge import Verdict
from bench.kill.processes import VICTIMS
from bench.kill.sabotage import Patch, copy_source
from bench.kill.trial import Plan, Result, run

SHORT = {"seed": 1, "rate": 40, "patience_s": 90}


def test_nothing_is_lost_doubled_or_falsely_retracted(tmp_path):
    result = run(Plan(seconds=15, kill_journal_last=True, **SHORT), tmp_path)
    assert result.violations == []
    assert set(result.kills) == set(VICTIMS)
    assert {verdict.standing for verdict in result.consumers.values()} == {result.on_chain}


@pytest.mark.parametrize(
    ("sabotage", "kind", "harmed"),
    [
        ("audit", "lost", {"tail", "settled", "webhook"}),
        ("receipts", "doubled", {"webhook"}),
        ("evidence", "falsely_retracted", {"tail", "webhook"}),
    ],
)
def test_a_broken_guard_is_caught(tmp_path, sabotage, kind, harmed):
    result = run(Plan(seconds=0, sabotage=sabotage, **SHORT), tmp_path)
    assert {name for name, each in result.consumers.items() if kind in each.violations} == harmed


def test_a_sabotage_that_no_longer_applies_says_so(tmp_path):
    with pytest.raises(LookupError, match=r"no longer applies: stages\.py"):
        copy_source(tmp_path, Patch("stages.py", "words that it never held", ""))


@pytest.mark.parametrize(
    ("tail_lost", "control_lost", "code", "last_line"),
    [
        ([], ["a"], 0, "No violations."),
        (["a"], ["a"], 1, "VIOLATION tail: 1 lost, such as a"),
        ([], [], 1, "VIOLATION control: lost nothing, so the run shows nothing"),
    ],
)
def test_the_exit_code_follows_the_verdicts(
    monkeypatch, tmp_path, tail_lost, control_lost, code, last_line
):
    consumers, controls = {"tail": Verdict(lost=tail_lost)}, {"control": Verdict(lost=control_lost)}
    result = Result(1, consumers, controls, Counter(), 0, Counter(), 0)
    monkeypatch.setattr(command, "run", lambda *_: result)
    ran = CliRunner().invoke(command.main, ["--directory", str(tmp_path)])
    assert (ran.exit_code, ran.stdout.splitlines()[-1]) == (code, last_line)
    assert "The node is simulated" in ran.stdout
    assert len(list(tmp_path.iterdir())) == code
