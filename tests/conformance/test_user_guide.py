import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.conformance.validator import WAIT_S
from tests.support.stack import read_event_log
from tests.support.waiting import until
from tests.test_docs import blocks


@pytest.mark.parametrize("installed", ["tower"], indirect=True)
def test_the_guide_leads_to_a_first_event(installed, tmp_path):
    installed.kill()  # The guide starts its own.
    start, watch, pay, read = blocks("docs/guides/local-validator.md", "sh")
    tools = [Path(each).parent for each in (sys.executable, os.environ["REEFLOG_VALIDATOR"])]
    env = {"HOME": tmp_path, "PATH": os.pathsep.join([*map(str, tools), os.defpath])}

    with ExitStack() as terminals:

        def run(command):
            options = {"cwd": tmp_path, "env": env, "stdout": subprocess.PIPE}
            process = subprocess.Popen(f"exec {command}", shell=True, **options)
            terminals.enter_context(process)
            terminals.callback(process.kill)
            return process

        def has_connected():
            log = read_event_log(tmp_path / "local.db.events.log")
            return any(line["name"] == "stream.connected" for line in log)

        run(start)
        until(installed.answers, "the validator", WAIT_S)
        watching = run(watch)
        until(has_connected, "the stream", WAIT_S)
        signature = json.load(run(pay).stdout)["result"]
        assert json.loads(watching.stdout.readline())["signature"] == signature
        settled = json.load(run(read).stdout)
        assert (settled["signature"], settled["seal"]) == (signature, "finalized")

        [address] = settled["addresses"]
        assert run(f"reeflog init --db all.db --program {address} --since-slot 0").wait() == 0
        run(f"reeflog start --db all.db --rpc {installed.rpc}")
        assert json.load(run(read.replace("local.db", "all.db")).stdout)["signature"] == signature
