"""The docs are run and checked, not only read."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from reeflog.base.settings import Endpoint, Options, load_settings
from tests.cli.test_flags import leaves

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_the_readme_commands_and_its_python_run(stack):
    [script] = [block for block in blocks("README.md", "sh") if block.startswith("reeflog init")]
    [program] = blocks("README.md", "python")
    home = stack.directory / "home"
    home.mkdir()
    stack.tick(per_slot=1)
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PROGRAM": stack.program,
        "RPC_URL": stack.rpc,
        "WS_URL": stack.server.ws_url,
    }
    assert script.count("--rpc") == 2, "any other command that calls a node would dial mainnet"
    options = {"cwd": home, "env": env, "text": True}
    printed = subprocess.check_output(["bash", "-e", "-c", script], **options)
    settled = subprocess.check_output([sys.executable, "-c", program], **options).splitlines()
    assert len(settled) == printed.count('"position":') > 0
    assert '"complete":true' in printed.splitlines()[-1]


def test_every_command_and_flag_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    settings = (ROOT / "docs/settings.md").read_text()
    for path, command in leaves():
        assert re.search(rf"(`|reeflog ){' '.join(path)}\b", text), path
        for param in command.params:
            if param.opts[0].startswith("--") and not param.hidden:
                assert param.opts[0] in text or f"`{param.name}`" in settings, (path, param.name)


def test_every_setting_is_documented_and_the_example_loads(tmp_path, monkeypatch):
    text = (ROOT / "docs/settings.md").read_text()
    for key in (*Options.__struct_fields__, *Endpoint.__struct_fields__):
        assert f"`{key}`" in text
    monkeypatch.setenv("RPC_KEY", "a")
    monkeypatch.setenv("ARCHIVE_KEY", "b")
    (tmp_path / "example.toml").write_text(blocks("docs/settings.md", "toml")[0])
    assert len(load_settings(str(tmp_path / "example.toml")).endpoints) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
