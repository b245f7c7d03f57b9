import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.journals import EXAMPLES, notified, whole

NODE = shutil.which("node")
pytestmark = pytest.mark.skipif(not NODE, reason="node is not installed")


def consume(journal, directory, *flags):
    command = [NODE, EXAMPLES / "tail_consumer.mjs", journal.path, directory / "position", *flags]
    env = {"PATH": str(Path(sys.executable).parent)}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_it_resumes_from_its_own_position_and_passes_a_hold_on(journal, tmp_path):
    def outcome():
        run = consume(journal, tmp_path)
        return run.returncode, run.stdout.splitlines(), "HELD at seq 3" in run.stderr

    awkward = ["Program log: \u2028 " + "é" * 100_000]  # Longer than one read of the pipe.
    journal.hear(
        notified("a", 101, awkward), notified("b", 102, err="Boom"), notified("c", 103, logs=None)
    )
    assert outcome() == (3, ["1 a succeeded", "2 b failed"], True)
    journal.hydrate(whole("c", 103))
    assert outcome() == (0, ["3 c succeeded"], False)


def test_on_the_settled_channel_it_keeps_the_position_and_not_the_seq(journal, tmp_path):
    first, second = notified("first", 101), notified("second", 102)
    journal.hear(second, first)
    journal.settle(first)
    assert consume(journal, tmp_path, "--settled").stdout == "2 first succeeded\n"
    journal.settle(second)
    assert consume(journal, tmp_path, "--settled").stdout == "1 second succeeded\n"
