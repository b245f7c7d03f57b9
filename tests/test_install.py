"""What a user installs: a wheel, or a git URL. Each must run the demo away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "reeflog", "services")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(tmp_path, kind):
    uv = shutil.which("uv") or pytest.skip("uv is not on the PATH; ./dev test puts it there")
    source = tmp_path / "source"
    source.mkdir()
    for name in SOURCES:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, source / name)

    # The build tool and the dependencies are this environment's, so nothing is downloaded.
    local = ("--offline", "--no-build-isolation", "--no-cache", "--python", sys.executable)
    if kind == "wheel":
        run(uv, "build", "--wheel", *local, cwd=source)
        [requirement] = (source / "dist").glob("*.whl")
        tops = {name.split("/")[0] for name in zipfile.ZipFile(requirement).namelist()}
        assert {top for top in tops if not top.endswith(".dist-info")} == {"reeflog"}
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        for step in (("init",), ("add", "."), (*author, "commit", "--message=test")):
            run("git", *step, cwd=source)
        requirement = f"git+file://{source}"

    home = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", home, cwd=tmp_path)
    [site] = home.glob("lib/*/site-packages")
    run(uv, "pip", "install", "--no-deps", "--target", site, *local, requirement, cwd=tmp_path)
    # A path entry lends the dependencies, but does not run the checkout's own import hook.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)

    python = home / "bin" / "python"
    where = "import reeflog.services as s; print(s.__file__)"
    assert run(python, "-c", where, cwd=tmp_path).startswith(str(site))
    scores = json.loads(run(python, site / "bin" / "reeflog", "demo", cwd=tmp_path))
    assert scores["reeflog"]["delivered"] == scores["on_chain"] > 0
    assert scores["bare_subscriber"]["missing"] > 0
