"""One real daemon with `--listen`, whose webhook target is down and which has no hydrator."""

import json
import re
import shutil
import socket
import subprocess
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

import pytest
from prometheus_client.parser import text_string_to_metric_families

from reeflog.journal.locks import daemon_lock
from reeflog.messages.commands import Bookmark
from reeflog.ops import health
from reeflog.ops.listener import CLIENTS_MAX, serving
from reeflog.ops.metrics import REASONS_MAX, EventMetrics
from reeflog.runtime.client import JournalClient
from tests.support.journals import Journal
from tests.support.stack import Stack, run_process

DOCS = Path(__file__).resolve().parents[2] / "docs"
SECRET = "s3cr3t-0123456789abcdef"


def get(address, path):
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def samples(address):
    status, text = get(address, "/metrics")
    assert status == 200, text
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def value(address, name, **labels):
    found = (s.value for s in samples(address) if (s.name, s.labels) == (f"reeflog_{name}", labels))
    return next(found, None)


def causes(stack, *flags):
    """The disk is the machine's, and says nothing of the daemon."""
    ran = stack.run("health", *flags)
    assert ran.code == (3 if ran.json["causes"] else 0)
    return {cause["cause"] for cause in ran.json["causes"]} - {"disk_low"}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("live"))
    with stack.cleanup, socket.socket() as deaf, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/{SECRET}"
        hooks = stack.directory / "hooks.json"
        hooks.write_text(json.dumps({"targets": [{"id": 'a"b', "url": url, "secret": SECRET}]}))
        stack.endpoints[0]["rpc"] += f"/?api-key={SECRET}"
        with JournalClient(stack.db) as client:
            client.commit(Bookmark("api a", "reorgs", 0))
        stack.start("--listen", "0", hydrators=0, seal_every=0, webhook_config=str(hooks))
        stack.address = stack.log("daemon.listening")[0]["address"]
        stack.settle()
        stack.causes_while_quiet = causes(stack, "--patience", 3600)
        stack.node.script("getSlot", -32005)
        stack.land(3)
        stack.settle()
        stack.until(lambda: stack.log("webhook.blocked"))
        yield stack
        stack.stop()


def test_a_quiet_program_is_healthy_and_its_proof_does_not_lag(live):
    assert live.causes_while_quiet == set()
    live.until(lambda: value(live.address, "proof_lag_seconds") == 0)


def test_the_figures_are_the_journal_s(live):
    assert live.address.startswith("127.0.0.1:")
    assert value(live.address, "appended_total", source="ws") == 3
    assert value(live.address, "webhook_pending", target='a"b') == 3
    failures = {"task": "probe", "reason": "node_behind"}
    live.until(lambda: value(live.address, "task_failures_total", **failures) == 1)
    assert value(live.address, "workers", role="hydrator") == 0
    assert value(live.address, "complete_through_slot") >= live.truth()[-1].slot


def test_no_secret_is_served(live):
    live.until(lambda: "target_blocked" in causes(live, "--patience", 1))
    pages = [get(live.address, path)[1] for path in ("/metrics", "/healthz")]
    assert SECRET not in "".join([*pages, *live.run("health", "--patience", 1)[1:]])


def test_every_series_that_the_rules_or_the_runbook_name_is_exported(live):
    exported = samples(live.address)
    rules = (DOCS / "alerts.yml").read_text()
    selectors = re.findall(r'(reeflog_\w+)(?:\{(\w+)="([^"]+)"\})?', rules)
    assert len(selectors) > 15
    for name, label, wanted in selectors:
        assert any(s.name == name and s.labels.get(label, "") == wanted for s in exported), name
    documented = set(re.findall(r"reeflog_\w+", (DOCS / "runbook.md").read_text()))
    assert documented == {re.sub("(?<=seconds)_(bucket|sum|count)", "", s.name) for s in exported}


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool (prometheus) is not installed")
def test_promtool_accepts_a_scrape(live):
    _, text = get(live.address, "/metrics")
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_client_that_says_nothing_holds_up_no_one(live):
    host, port = live.address.split(":")
    with socket.create_connection((host, int(port))):
        live.settle()
        assert get(live.address, "/nothing")[0] == 404
    for _ in range(CLIENTS_MAX + 1):  # Each gives its place back.
        assert get(live.address, "/")[0] == 404


def test_health_names_real_faults_and_clears_when_they_pass(live):
    lasting = {"service_missing", "target_blocked", "stream_stalled", "tip_stalled"}
    live.faults.refuse_subscription = "too many subscriptions"
    live.server.drop_sockets()
    live.until(lambda: causes(live, "--patience", 1) >= lasting)
    assert "too many subscriptions" in live.run("health", "--patience", 1).err

    live.faults.refuse_subscription = None
    live.spawn("service", "hydrator", "--db", live.db)
    live.until(lambda: live.chain.advance() or causes(live, "--patience", 1) == {"target_blocked"})


def test_healthz_is_the_verdict_of_health(tmp_path):
    with closing(Journal(tmp_path / "j.db")) as journal, serving("0", journal.path) as address:
        status, body = get(address, "/healthz?verbose")
        assert (status, json.loads(body)["causes"][0]["cause"]) == (503, "daemon_down")
        assert value(address, "unhealthy", cause="daemon_down") == 1
        with (
            daemon_lock(journal.path) as lock,
            mock.patch.object(health.journal, "DISK_ENOUGH_BYTES", 0),
        ):
            assert lock.acquire()
            assert get(address, "/healthz")[0] == 200
        Path(journal.path).unlink()
        status, body = get(address, "/metrics")
        assert (status, "there is no journal" in body) == (503, True)


def test_a_taken_port_is_refused_before_anything_is_written(stack):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        ran = run_process(
            "service", "journal", "--db", stack.db, "--rpc", stack.rpc, "--listen", listen
        )
    assert ran.code == 1
    assert ran.err.startswith(f"reeflog: error: cannot listen on '{listen}': Address already")
    assert not Path(f"{stack.db}.events.log").exists()


def test_reasons_cannot_multiply_the_series():
    observer = EventMetrics()
    for number in range(500):
        reason = f"reason_{number}" if number else "https://node.example/key"
        observer("task.dispatched", {"task": "audit", "id": str(number)})
        observer("task.failed", {"task": "audit", "id": str(number), "reason": reason})
    found = Counter(
        {
            sample.labels["reason"]: sample.value
            for family in observer.families()
            for sample in family.samples
            if "reason" in sample.labels
        }
    )
    assert (len(found), found.total()) == (REASONS_MAX + 1, 500)
    assert all(reason.isidentifier() for reason in found)
