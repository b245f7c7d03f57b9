"""A Mailbox that is given a URL."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from reeflog import Filter, Mailbox, Refused, StorageError
from reeflog.delivery import remote
from reeflog.messages.hydrate import GiveUp
from reeflog.simnet import address
from tests.api.support import READ, WRITE, serving
from tests.api.test_feeds import stir
from tests.support.journals import notified, rows, seqs, whole
from tests.support.recorded import RAYDIUM
from tests.support.waiting import until


def test_it_gives_the_same_batches_as_a_local_one(api, shelf):
    shelf.hear(whole("whole", 99), notified("lost", 99, logs=None))
    shelf.commit(GiveUp(2))
    stir(shelf)
    shelf.hear(notified("held", 160, logs=None))
    mailbox = Mailbox(api.url, token=READ)
    assert (mailbox.status(), mailbox.program) == (shelf.mailbox.status(), RAYDIUM)
    options = [
        {},
        {"limit": 3, "logs": False},
        {"with_accounts": True},
        {"transfers": True},
        {"filter": Filter(address=(RAYDIUM,), log_contains="hello", outcome="succeeded")},
    ]
    calls = [(feed, each) for feed in ("events", "settled", "changes") for each in options]
    calls += [("retractions", {"after": 1}), ("changes", {"settled": True, "after": (3, 1)})]
    for feed, each in calls:
        assert list(getattr(mailbox, feed)(**each)) == list(getattr(shelf.mailbox, feed)(**each))
    assert any(batch.hold for batch in mailbox.events())
    assert any(batch.skipped for batch in mailbox.events(with_accounts=True))


def test_the_server_decodes_and_filters_with_an_idl_of_its_own(shelf):
    idl = shelf.directory / "shop.json"
    sold = {"name": "Sold", "discriminator": [1] * 8}
    fields = {"kind": "struct", "fields": [{"name": "price", "type": "u8"}]}
    types = [{"name": "Sold", "type": fields}]
    idl.write_text(
        json.dumps({"address": RAYDIUM, "instructions": [], "events": [sold], "types": types})
    )
    for name, data in (("cheap", "AQEBAQEBAQEB"), ("dear", "AQEBAQEBAQEJ")):
        logs = [
            f"Program {RAYDIUM} invoke [1]",
            f"Program data: {data}",
            f"Program {RAYDIUM} success",
        ]
        shelf.hear(notified(name, 101, logs))
    wanted = Filter(event=("Sold",), where=("price>5",))
    with serving(shelf.path, api_idls=(str(idl),)) as api:
        found = rows(Mailbox(api.url, token=READ).events(idl="shop", filter=wanted))
    assert found == rows(shelf.mailbox.events(idl=idl, filter=wanted))
    assert [event.signature for event in found] == ["dear"]


def test_a_name_resumes_from_the_server_or_from_files(api, shelf, tmp_path):
    on_server = Mailbox(api.url, token=WRITE)
    in_files = Mailbox(api.url, token=READ, cursors=tmp_path / "cursors")
    shelf.fill(2)
    for mailbox in (on_server, in_files):
        next(iter(mailbox.changes("bot")))  # A batch that was not finished comes again.
        assert seqs(mailbox.changes("bot")) == [1, 2]
    shelf.retract(1, whole("s1", 150))

    async def read(mailbox):
        return [row.seq async for batch in mailbox.changes("bot") for row in batch]

    assert [asyncio.run(read(each)) for each in (on_server, in_files)] == [[1, 3]] * 2
    assert api.get("/v1/status")["consumers"] == [{"kind": "api", "name": "bot.changes", "lag": 0}]


def test_a_following_loop_outlasts_a_restart_of_the_server(shelf, monkeypatch, caplog):
    monkeypatch.setattr(remote, "RETRY_S", 0.05)
    seen, ended = [], []
    with ThreadPoolExecutor() as pool:
        try:
            with serving(shelf.path) as api:
                mailbox = Mailbox(api.url, token=WRITE)
                feed = mailbox.events("bot", follow=True, until=lambda: ended or len(seen) > 1)
                loop = pool.submit(seen.extend, (row.seq for batch in feed for row in batch))
                shelf.fill(1)
                until(lambda: seen)
            until(lambda: "trying again" in caplog.text)
            with pytest.raises(StorageError, match="did not answer"):
                mailbox.status()
            shelf.fill(1)
            with serving(shelf.path, api_listen=api.url.removeprefix("http://")):
                loop.result(60)
        finally:
            ended.append(True)
    assert seen == [1, 2]


def test_what_it_cannot_do_is_refused(quiet, shelf):
    mailbox = Mailbox(quiet.url, token=READ)
    for attempt, words in [
        (lambda: Mailbox(quiet.url), "token"),
        (lambda: Mailbox(f"{quiet.url}?token={READ}"), "token="),
        (lambda: Mailbox(quiet.url, token=READ, rpc=quiet.url), "rpc="),
        (lambda: Mailbox(shelf.path, token=READ), "URL"),
        (lambda: rows(mailbox.events("bot")), "may only read"),
        (lambda: mailbox.events(filter=Filter(address=(address("ann"),))), "does not watch"),
        (lambda: mailbox.events(decoder=len), "api_idls"),
        (lambda: mailbox.events(limt=1), "no option"),
        (mailbox.verify, "where the journal is"),
    ]:
        with pytest.raises(Refused, match=words) as refusal:
            attempt()
        assert READ not in str(refusal.value)
