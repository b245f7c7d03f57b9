"""docs/alerts.yml, as promtool runs it. test_metrics.py checks its names against a real scrape."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from reeflog.ops import health

DOCS = Path(__file__).resolve().parents[2] / "docs"
RULES = DOCS / "alerts.yml"
ALERTS = re.findall(r"- alert: (\w+)", RULES.read_text())

needs_promtool = pytest.mark.skipif(
    not shutil.which("promtool"), reason="promtool (prometheus) is not installed"
)


def verdict(cause):
    return f'reeflog_unhealthy{{cause="{cause}"}}', "0x9 1x9", 9, 10


def lines(name):
    return f'reeflog_log_lines_total{{name="{name}"}}', "0x9 1x99", 9, 10


# A series, its value each minute, the last minute without the alert, and the first with it.
# A blip in the first minutes must raise nothing.
CASES = {
    "ReeflogDown": ('up{job="reeflog"}', "1 0 1x7 0x9", 10, 11),
    "ReeflogJournalStalled": verdict("journal_stalled"),
    "ReeflogJournalAhead": verdict("journal_ahead"),
    "ReeflogDiskLow": verdict("disk_low"),
    "ReeflogDiskFilling": ("reeflog_disk_free_bytes", "1000-1x200", 60, 61),
    "ReeflogWalGrowing": verdict("wal_growing"),
    "ReeflogServiceMissing": ('reeflog_workers{role="sealer"}', "0 1x8 0x9", 10, 11),
    "ReeflogNodeUnreachable": verdict("node_unreachable"),
    "ReeflogEndpointBenched": ('reeflog_endpoint_benched{endpoint="a"}', "1 1 0x7 1x9", 11, 12),
    "ReeflogEndpointUnsound": lines("endpoint.unsound"),
    "ReeflogBudgetShort": verdict("budget_short"),
    "ReeflogStreamStalled": verdict("stream_stalled"),
    "ReeflogStreamRefused": verdict("stream_refused"),
    "ReeflogTipStalled": verdict("tip_stalled"),
    "ReeflogGapUnreachable": verdict("gap_unreachable"),
    "ReeflogHistoryUnreachable": verdict("history_unreachable"),
    "ReeflogSuspectUndecided": verdict("suspect_undecided"),
    "ReeflogProofLagging": verdict("proof_lagging"),
    "ReeflogBacklogGrowing": verdict("backlog_growing"),
    "ReeflogPayloadStuck": verdict("payload_stuck"),
    "ReeflogPayloadUnavailable": verdict("payload_unavailable"),
    "ReeflogTargetBlocked": verdict("target_blocked"),
    "ReeflogConsumerStalled": verdict("consumer_stalled"),
    "ReeflogDeadLetters": ('reeflog_webhook_dead_letters{target="a"}', "0x9 2x9", 9, 10),
    "ReeflogRollback": ("reeflog_rollbacks_total", "3x9 4x9", 9, 10),
    "ReeflogBalanceBroken": verdict("balance_broken"),
    "ReeflogLoopCrashed": lines("loop.crashed"),
}


def promtool(*args):
    done = subprocess.run(["promtool", *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def case(series, expectations):
    """Each expectation is a minute, and all the alerts that have fired by then."""
    fired = 'count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1d]))'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": fired,
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="{a}"}}', "value": 1} for a in alerts],
            }
            for minute, alerts in expectations
        ],
    }


@needs_promtool
def test_the_rules_are_valid():
    assert f"{len(ALERTS)} rules found" in promtool("check", "rules", "--lint-fatal", RULES)


@needs_promtool
def test_each_alert_fires_alone_and_on_time(tmp_path):
    assert list(CASES) == ALERTS
    up = {'up{job="reeflog"}': "1x200"}
    tests = [
        case(up | {series: values}, [(quiet, []), (firing, [alert])])
        for alert, (series, values, quiet, firing) in CASES.items()
    ]
    tests += [
        case({}, [(0, []), (1, ["ReeflogDown"])]),  # The job is not scraped at all.
        case(up | {"reeflog_disk_free_bytes": "100000-1x200"}, [(120, [])]),
        case(up | {lines("loop.crashed")[0]: "5x4 0x9"}, [(12, [])]),  # A restart.
    ]
    path = tmp_path / "cases.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    assert "SUCCESS" in promtool("test", "rules", path)


def test_the_runbook_has_every_alert_and_every_cause():
    runbook = (DOCS / "runbook.md").read_text()
    assert re.findall(r"^### (Reeflog\w+)$", runbook, re.MULTILINE) == ALERTS
    assert [name for name in health.NAMES if f"`{name}`" not in runbook] == []
