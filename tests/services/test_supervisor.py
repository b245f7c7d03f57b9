"""supervisor.conf, as shipped, under a real supervisord."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from reeflog.simnet import Faults
from tests.support.stack import assert_each_task_ended_once

BIN = Path(sys.executable).parent
CONF = Path(__file__).parents[2] / "supervisor.conf"
SERVICES = ("journal", "ingestor", "gap-filler", "sealer", "hydrator", "reorg-checker")
SPARES = ("spare:hydrator-2", "spare:hydrator-3", "spare:hydrator-4")


@pytest.fixture
def supervised(make_stack):
    stack = make_stack(faults=Faults(drop_rate=0.25, latency_s=0.05))
    # pytest's directories can be too long for supervisord's socket.
    home = stack.cleanup.enter_context(tempfile.TemporaryDirectory())
    conf = shutil.copy(CONF, home)
    env = {
        **os.environ,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "REEFLOG_DB": stack.db,
        "REEFLOG_SETTINGS": stack.settings(accounts=True, hydrator_calls=2, drain_seconds=14),
    }
    daemon = subprocess.Popen([BIN / "supervisord", "--nodaemon", "--silent", "-c", conf], env=env)
    stack.cleanup.enter_context(daemon)
    stack.cleanup.callback(daemon.terminate)

    def control(*args):
        command = [BIN / "supervisorctl", "-c", conf, *args]
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout

    stack.until(lambda: stack.chain.advance() or stack.log("stream.connected"))
    return stack, control


def hydrators(stack):
    return [worker for worker in stack.snapshot().workers if worker.role == "hydrator"]


def pids(control):
    lines = (line.split() for line in control("status").splitlines())
    return {name: int(rest[1].strip(",")) for name, state, *rest in lines if state == "RUNNING"}


def test_hydrators_scale_die_and_stop_under_load_with_nothing_lost(supervised):
    stack, control = supervised
    ticker = stack.tick(per_slot=3)
    before = stack.until(lambda: len(found := pids(control)) == 7 and found)

    control("start", *SPARES)
    stack.until(lambda: len(hydrators(stack)) == 4)

    def busy_hydrators():
        sent = stack.log("task.dispatched")
        return Counter(line["worker"] for line in sent if line["task"] == "hydrate")

    stack.until(lambda: len(busy_hydrators()) == 4)
    control("stop", *SPARES)
    stack.until(lambda: len(hydrators(stack)) == 1)
    assert pids(control) == before
    if not stack.log("task.failed"):
        assert set(stack.node.fetched.values()) == {1}

    # Both of its calls hang, so it is certain to die in the middle of a task.
    calls = stack.node.calls["getTransaction"]
    stack.node.script("getTransaction", "hang", "hang")
    stack.until(lambda: stack.node.calls["getTransaction"] > calls + 1)
    os.kill(before["hydrator"], signal.SIGKILL)
    stack.until(lambda: any(f["reason"] == "worker_lost" for f in stack.log("task.failed")))

    control("stop", "all")
    assert stack.log()[-1] == {"name": "daemon.stopped", "drained": "true", "in_flight": "0"}
    assert_each_task_ended_once(stack.log())

    ticker.per_slot = stack.faults.latency_s = 0
    control("start", *reversed(SERVICES))
    stack.settle()
    stack.until(lambda: stack.status()["accounts_missing"] == stack.status()["gaps_open"] == 0)
    stack.assert_matches_chain()
