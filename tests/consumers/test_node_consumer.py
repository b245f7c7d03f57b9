import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.consumers.journals import EXAMPLES, notified, whole

NODE = shutil.which("node")
pytestmark = pytest.mark.skipif(not NODE, reason="node is not installed")


def test_it_resumes_from_its_own_position_and_passes_a_hold_on(journal, tmp_path):
    def consume():
        command = [NODE, EXAMPLES / "tail_consumer.mjs", journal.path, tmp_path / "position"]
        env = {"PATH": str(Path(sys.executable).parent)}
        run = subprocess.run(command, env=env, capture_output=True, text=True)
        return run.returncode, run.stdout.splitlines(), "HELD at seq 3" in run.stderr

    awkward = ["Program log: \u2028 " + "é" * 100_000]  # Longer than one read of the pipe.
    journal.hear(
        notified("a", 101, awkward), notified("b", 102, err="Boom"), notified("c", 103, logs=None)
    )
    assert consume() == (3, ["1 a succeeded", "2 b failed"], True)
    journal.hydrate(whole("c", 103))
    assert consume() == (0, ["3 c succeeded"], False)
