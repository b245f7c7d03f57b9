"""What a user installs: a wheel, or a git URL. Each must run the demo away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support import stack

ROOT = Path(__file__).parents[1]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "reeflog", "services")
NOWHERE = "http://127.0.0.1:9"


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
        names = zipfile.ZipFile(requirement).namelist()
        tops = {name.split("/")[0] for name in names}
        assert {top for top in tops if not top.endswith(".dist-info")} == {"reeflog"}
        files = (path for path in (source / "reeflog").rglob("*.*") if path.suffix != ".pyc")
        assert {str(path.relative_to(source)) for path in files} <= set(names)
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


@pytest.mark.parametrize(
    ("extra", "module", "command"),
    [
        ("api", "litestar", "serve --no-token --listen 127.0.0.1:0"),
        ("api", "uvicorn", f"service api --rpc {NOWHERE}"),
        ("grpc", "grpc", f"start --seconds 0 --rpc {NOWHERE} --grpc {NOWHERE}"),
        ("grpc", "grpc", "simnet --port 0 --grpc-port 0 --seconds 0"),
        ("nats", "nats", "relay --once --nats nats://127.0.0.1:9"),
        ("parquet", "pyarrow", "export events --to events.parquet"),
        ("postgres", "psycopg", "sink --once --to postgresql://127.0.0.1:9/none"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(tmp_path, monkeypatch, extra, module, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    assert stack.run("init").code == 0
    ran = stack.run(*command.split())
    assert (ran.code, ran.out) == (1, "")
    assert ran.err.endswith(f"pip install 'reeflog[{extra}]'\n")
