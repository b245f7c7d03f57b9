"""The docs are run and checked, not only read."""

import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partialmethod
from pathlib import Path

import pytest

from reeflog import Mailbox
from reeflog.base.settings import Endpoint, Options, load_settings
from tests.cli.test_flags import leaves
from tests.support.journals import EXAMPLES, Journal, notified
from tests.support.stack import run

ROOT = Path(__file__).parents[1]
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *GUIDES]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands(block):
    """The arguments of each `reeflog` command in a block of shell."""
    lines = re.findall(r"^(?:\$ )?(?:\./dev )?reeflog ([^|\n]*)", block.replace("\\\n", ""), re.M)
    return [shlex.split(line, comments=True) for line in lines]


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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_commands_shown_exist_and_take_their_flags():
    flags_of = {
        path: {flag for param in command.params for flag in param.opts + param.secondary_opts}
        for path, command in leaves()
    }
    for page in PAGES:
        for block in blocks(page, "(?:sh|console)"):
            for words in commands(block):
                paths = [path for path in flags_of if tuple(words[: len(path)]) == path]
                assert paths, (page.name, words)
                flags = {word.split("=")[0] for word in words if word.startswith("--")}
                assert flags <= flags_of[paths[0]], (page.name, words)


def test_the_architecture_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`([\w-]+/[\w./-]*)`", text)
    assert len(paths) > 30
    assert [p for p in paths if not any((d / p).exists() for d in (ROOT, ROOT / "reeflog"))] == []


@pytest.fixture
def journal_here(tmp_path, monkeypatch):
    """The guides' `reeflog.db`. Their loops end when they have caught up, instead of waiting."""

    def caught_up(mailbox, feed, *args, **options):
        return feed(mailbox, *args, **options | {"follow": False})

    for name in ("changes", "settled", "retractions"):
        monkeypatch.setattr(Mailbox, name, partialmethod(caught_up, getattr(Mailbox, name)))
    monkeypatch.chdir(tmp_path)
    with closing(Journal(tmp_path / "reeflog.db")) as journal:
        yield journal


def test_the_bot_resumes_and_undoes_what_is_retracted(journal_here):
    [program] = blocks("docs/guides/bot.md", "python")

    def seen_after_a_run():
        exec(program, names := {})
        with closing(names["db"]) as db:
            return db.execute("SELECT signature, slot FROM seen ORDER BY seq").fetchall()

    journal_here.hear(notified("a", 101), notified("b", 102))
    assert seen_after_a_run() == [("a", 101), ("b", 102)]
    journal_here.retract(1, truth=notified("a", 103))
    assert seen_after_a_run() == [("b", 102), ("a", 103)]


def test_the_webhook_guide_delivers_to_the_example_receiver(journal_here, monkeypatch):
    page = "docs/guides/receiving-webhooks.md"
    steps = [words for block in blocks(page, "sh") for words in commands(block)]
    journal_here.fill(2)
    journal_here.close()
    monkeypatch.setenv("WEBHOOK_SECRET", "sesame")
    command = [sys.executable, EXAMPLES / "webhook_receiver.py", "inbox.db", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as receiver:
        try:
            port = receiver.stdout.readline().rsplit(":", 1)[1].strip()
            Path("hooks.json").write_text(blocks(page, "json")[0].replace("8080", port))
            assert [run(*words).code for words in steps if words[0] == "webhook"] == [0] * 4
        finally:
            receiver.kill()
    with closing(sqlite3.connect("inbox.db")) as inbox:
        assert sorted(inbox.execute("SELECT id FROM inbox")) == [("event:1",), ("event:2",)]


def test_the_production_settings_load(tmp_path, monkeypatch):
    monkeypatch.setenv("RPC_KEY", "a")
    (tmp_path / "reeflog.toml").write_text(blocks("docs/guides/production.md", "toml")[0])
    settings = load_settings(str(tmp_path / "reeflog.toml"))
    assert settings.listen in blocks("docs/guides/production.md", "yaml")[0]
