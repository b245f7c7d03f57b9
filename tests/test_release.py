"""What an earlier release wrote reads as it did then, and what it offered is still there."""

import inspect
import json
import pkgutil
import re
import tarfile
from contextlib import closing
from functools import cache

import pytest

from reeflog import Mailbox
from reeflog.fence import Fence
from tests.support.recorded import MAINNET
from tests.support.stack import run

ARCHIVE = MAINNET.parent / "releases" / "6c4db63.tar.gz"
TOKEN_PROGRAM = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"

pytestmark = pytest.mark.skipif(
    not ARCHIVE.exists(), reason="the archive of the last release (../shared/releases) is absent"
)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


@pytest.mark.parametrize(
    ("key", "command"),
    [
        ("events", "tail --with-accounts"),
        ("bare", "tail --no-logs"),
        ("settled", "tail --settled"),
        ("reorgs", "reorg tail"),
        ("resumed", "tail --cursor bot.cursor"),
        ("filtered", f"tail --invoked {TOKEN_PROGRAM} --outcome succeeded"),
    ],
)
def test_rows(expected, key, command):
    ran = run(*command.split(), "--db", "reeflog.db")
    assert ran.code == 0, ran.err
    assert without_new_keys(ran.rows, expected[key]) == expected[key]


@pytest.mark.parametrize(
    ("key", "command"),
    [
        ("addresses", "address list"),
        ("letters", "webhook dlq list --config wh.json"),
        ("hooks", "webhook status --config wh.json"),
        ("status", "status"),
    ],
)
def test_reports(expected, key, command):
    report = run(*command.split(), "--db", "reeflog.db").json
    assert without_new_keys(report, expected[key]) == expected[key]


def test_the_client_resumes_its_cursor_and_has_every_status_key(expected):
    mailbox = Mailbox("reeflog.db")
    signatures = [event.signature for batch in mailbox.settled("ledger") for event in batch]
    assert signatures == expected["client"]
    assert expected["status_keys"].keys() <= mailbox.status().keys()


def test_the_fence_remembers_its_record(expected):
    with closing(Fence("fence.db", "devnet:payer")) as fence:
        record = fence.active()
    assert [record.id, record.phase, record.raw.hex()] == expected["fence"]


def test_every_flag_is_still_offered(expected):
    @cache
    def offered(*command):
        return re.findall(r"--[\w-]+", run(*command, "--help").out)

    flags = map(str.split, expected["flags"])
    assert [(*command, flag) for *command, flag in flags if flag not in offered(*command)] == []


def exists(entry):
    name, _, parameter = entry.removesuffix(")").partition("(")
    owner, _, attribute = name.removesuffix(".").rpartition(".")
    found = getattr(pkgutil.resolve_name(owner), attribute, ...)
    return found is not ... and (not parameter or parameter in inspect.signature(found).parameters)


def test_every_public_name_and_parameter_is_still_there(expected):
    assert [entry for entry in expected["names"] if not exists(entry)] == []
