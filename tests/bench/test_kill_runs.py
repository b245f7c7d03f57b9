"""Real processes, really killed, beside the simulated nodes."""

import pytest
from click.testing import CliRunner

from bench.kill import __main__ as command
from bench.kill.judge import Verdict
from bench.kill.result import Result
from bench.kill.sabotage import SABOTAGES, Patch, copy_source
from bench.kill.scenes import SCENES
from bench.kill.trial import Plan
from tests.support import postgres

SHORT = {"seed": 1, "rate": 40, "patience_s": 240}
EVERYONE = {"tail", "settled", "webhook", "API", "sink"}

pytestmark = pytest.mark.timeout(600)
needs_postgres = pytest.mark.skipif(not postgres.is_installed(), reason=postgres.ABSENT)


def harmed(result, kind, by=""):
    """The consumers with a violation of this kind that names `by`."""
    return {
        name
        for name, verdict in result.consumers.items()
        if any(by in str(offender) for offender in verdict.violations.get(kind, ()))
    }


@pytest.mark.integration
@needs_postgres
def test_nothing_is_lost_doubled_falsely_retracted_or_miscredited(tmp_path):
    result = command.run(Plan(seconds=1, kill_journal_last=True, **SHORT), tmp_path, sink=True)
    assert result.violations == []
    assert result.consumers.keys() == EVERYONE
    assert {"everything", "api", "api client", "sink", "postgres"} < result.kills.keys()
    assert {"rollback", "another cluster", "unlisted deposit"} < result.faults.keys()
    assert {"ws", "grpc"} < result.sources.keys()


@pytest.mark.integration
@needs_postgres
def test_each_broken_guard_is_caught_in_its_own_scene(tmp_path):
    """They share a run, since starting one takes longer than a scene."""
    losing = ("heights", "balances", "rollback", "owners", "links", "hollow")
    plan = Plan(seconds=0, sabotages=("checkpoints", "commit", *losing), **SHORT)
    result = command.run(plan, tmp_path, sink=True)
    assert harmed(result, "falsely_retracted") == EVERYONE - {"sink"}
    assert harmed(result, "lost", result.at_stake["commit"]) == {"sink"}
    for guard in losing:
        assert harmed(result, "lost", result.at_stake[guard]) == EVERYONE, guard
    assert harmed(result, "unbalanced") == {"settled", "API", "sink"}


def test_a_broken_audit_is_caught(tmp_path):
    result = command.run(Plan(seconds=0, sabotages=["audit"], **SHORT), tmp_path, sink=False)
    assert harmed(result, "lost", result.at_stake["audit"]) == EVERYONE - {"sink"}


def test_repeats_and_false_retractions_are_caught(tmp_path):
    plan = Plan(seconds=0, sabotages=("evidence", "receipts", "resume"), **SHORT)
    result = command.run(plan, tmp_path, sink=False)
    assert harmed(result, "falsely_retracted") == EVERYONE - {"sink"}
    assert harmed(result, "doubled", "repeated requests") == {"webhook"}
    assert harmed(result, "doubled", "seq 1 came again after") == {"API"}


def test_every_guard_has_a_scene_and_a_sabotage_that_applies(tmp_path):
    assert SCENES.keys() == SABOTAGES.keys()
    copy_source(tmp_path, SABOTAGES.values())


def test_a_sabotage_that_no_longer_applies_says_so(tmp_path):
    with pytest.raises(LookupError, match=r"no longer applies: stages\.py"):
        copy_source(tmp_path, [Patch("stages.py", "words that it never held", "")])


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
    monkeypatch.setattr(command, "run", lambda *_: Result(consumers, controls))
    ran = CliRunner().invoke(command.main, ["--no-sink", "--directory", str(tmp_path)])
    assert (ran.exit_code, ran.stdout.splitlines()[-1]) == (code, last_line)
    assert "The nodes are simulated" in ran.stdout
    assert len(list(tmp_path.iterdir())) == code
