"""`reeflog idl check`."""

import json
from contextlib import closing

import pytest

from tests.decoding.support import BODY, PAID, current, data_line, legacy
from tests.support.content import PROGRAM, frame
from tests.support.journals import Journal, notified
from tests.support.stack import run


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_without_a_journal_it_says_what_is_unsupported(save):
    document = legacy() | {"metadata": None, "events": [{"name": "Paid", "fields": ["u24"]}]}
    ran = run("idl", "check", save(document))
    gap = {"kind": "event", "name": "Paid", "reason": "the type 'u24' is not supported"}
    program = {"address": None, "format": "anchor", "events": 1, "instructions": 1, "errors": 0}
    assert json.loads(ran.out) == {"programs": [program | {"unsupported": [gap]}], "journal": None}
    assert ran.code == 0
    assert "no journal" in ran.err


def test_a_journal_that_is_named_must_exist(save):
    ran = run("idl", "check", save(current()), "--db", "absent.db")
    assert (ran.code, ran.out) == (1, "")


def test_it_counts_what_the_journal_holds_past_a_row_that_is_owed(save):
    logs = [frame(PROGRAM, data_line(data)) for data in (PAID + BODY, PAID + BODY[:8], b"other")]
    logs.insert(1, None)
    with closing(Journal("reeflog.db")) as journal:
        journal.hear(*(notified(f"s{n}", 101 + n, each) for n, each in enumerate(logs)))
        fit = json.loads(run("idl", "check", save(current())).out)["journal"]
        newest = json.loads(run("idl", "check", save(current()), "--last", 1).out)["journal"]
    assert fit["events"]["states"] == {"decoded": 1, "missing_fields": 1, "unknown": 1}
    assert [(each["name"], each["id"]) for each in fit["misfits"]] == [
        ("Paid", "s2:log.1"),
        (None, "s3:log.1"),
    ]
    assert (newest["rows"], newest["events"]["states"]) == (1, {"unknown": 1})
