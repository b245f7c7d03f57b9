"""That the benchmark runs and judges rightly. No speed is asserted."""

import pytest
from click.testing import CliRunner

from bench.__main__ import main, row_of
from bench.measure import Absolute, Excess, Figure, Ratio
from bench.steady import Lag, is_growing, next_rate
from tests.support import recorded


def run_quickly(name, recording, directory):
    flags = ["--quick", "--recorded", str(recording), "--directory", str(directory)]
    result = CliRunner().invoke(main, [name, *flags], catch_exceptions=False)
    _, _, row = (line for line in result.stdout.splitlines() if line.startswith("|"))
    return result.exit_code, [cell.strip() for cell in row.strip("|").split("|")]


def test_a_measure_runs_and_leaves_no_files(tmp_path):
    code, cells = run_quickly("appends", recorded.path(""), tmp_path)
    assert cells[0] == "Journal appends through ZeroMQ"
    assert (code, cells[-1]) in [(0, "met"), (1, "MISSED")]
    assert not list(tmp_path.iterdir())


def test_without_the_recording_a_measure_is_skipped(tmp_path):
    code, cells = run_quickly("appends", tmp_path / "absent", tmp_path)
    assert code == 0
    assert cells[-1].startswith("skipped: no recorded transactions")


@pytest.mark.parametrize(
    ("targets", "result"),
    [
        ([], ""),
        ([Ratio(at_least=3)], "met"),
        ([Ratio(at_least=3.1)], "MISSED"),
        ([Ratio(at_most=2.9)], "MISSED"),
        ([Excess(at_most=20)], "met"),
        ([Excess(at_most=19)], "MISSED"),
        ([Ratio(at_least=3), Absolute(at_least=30)], "met"),
        ([Ratio(at_least=3), Absolute(at_least=31)], "MISSED"),
    ],
)
def test_a_figure_must_meet_every_target(targets, result):
    assert row_of(Figure("name", 30, "ms", "baseline", 10, targets))[-1] == result


@pytest.mark.parametrize(
    ("settled_slope", "relisted_slope", "grows"),
    [(0, 0, False), (-0.05, 0, False), (0.02, 0, True), (0, 0.2, True)],
)
def test_a_lag_that_only_rises_and_falls_with_the_passes_is_not_growing(
    settled_slope, relisted_slope, grows
):
    seconds = [n / 5 for n in range(300)]
    lags = [Lag(7 + t % 5 + t * settled_slope, 15 + t % 20 + t * relisted_slope) for t in seconds]
    assert is_growing(lags) is grows


@pytest.mark.parametrize(
    ("held", "failed", "rate"), [([100], [], 125), ([], [125, 100], 80), ([80, 90], [125, 100], 95)]
)
def test_the_search_closes_in_on_the_highest_rate_that_holds(held, failed, rate):
    assert next_rate(held, failed) == rate
