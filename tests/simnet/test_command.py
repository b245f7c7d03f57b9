import json
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest

from reeflog.base.errors import Refused
from reeflog.cli.simnet import simnet
from reeflog.simnet import PROGRAM, address
from tests.simnet.support import request
from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "reeflog", "simnet", "--port", "0", "--slot-ms", "5"]


@pytest.fixture
def recording(tmp_path, traffic):
    path = tmp_path / "recording.jsonl"
    path.write_text(json.dumps(traffic.make().result()))
    return path


def listing(url):
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as http:
        http.request("POST", "/", json.dumps(request("getSignaturesForAddress", PROGRAM)))
        return json.load(http.getresponse())["result"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_serves_until_a_signal_and_then_writes_the_truth(tmp_path, recording, stop):
    truth = tmp_path / "truth.jsonl"
    flags = ["--replay", recording, "--cycle", "--program", PROGRAM, "--truth", truth]
    flags += ["--rate", "200", "--finality-lag", "2"]
    with subprocess.Popen([*COMMAND, *flags], stdout=subprocess.PIPE) as process:
        try:
            where = json.loads(process.stdout.readline())
            until(lambda: len(listing(where["rpc"])) > 1)
            rows = listing(where["rpc"])
        finally:
            process.send_signal(stop)
    assert process.returncode == 0
    assert where["program"] == PROGRAM
    written = [json.loads(line) for line in truth.read_text().splitlines()]
    assert all({key: row[key] for key in ("err", "signature", "slot")} in written for row in rows)


def test_it_stops_by_itself():
    done = subprocess.run([*COMMAND, "--chaos", "--seconds", "0"], capture_output=True, check=True)
    assert json.loads(done.stdout).keys() == {"program", "rpc", "ws"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cycle"], "add --replay"),
        (["--drop", "101"], "0 to 100"),
        (["--replay", "recording.jsonl", "--program", address("other")], "no transaction"),
        (["--truth", "absent/truth.jsonl"], "cannot be written"),
        (
            ["--replay", "recording.jsonl", "--program", PROGRAM, "--truth", "./recording.jsonl"],
            "is the recording",
        ),
    ],
)
def test_refusals(recording, monkeypatch, flags, message):
    monkeypatch.chdir(recording.parent)
    before = recording.read_bytes(), signal.getsignal(signal.SIGINT)
    with pytest.raises(Refused, match=message):
        simnet(["--port", "0", "--seconds", "0", *flags], standalone_mode=False)
    assert (recording.read_bytes(), signal.getsignal(signal.SIGINT)) == before
