"""Pages, long polls, streams and cursors."""

from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import pytest

from reeflog.api import pages
from reeflog.ops import facts, metrics
from tests.api.support import serving
from tests.support.journals import notified, whole
from tests.support.shelf import column
from tests.support.waiting import until

FEEDS = {
    "/v1/events": ["tail"],
    "/v1/settled": ["tail", "--settled"],
    "/v1/retractions": ["reorg", "tail"],
    "/v1/changes": ["tail", "--changes"],
    "/v1/changes?settled=true": ["tail", "--changes", "--settled"],
}


def stir(shelf):
    """Settled events, unsettled ones, and retractions of both in no order."""
    shelf.add_settled(4)
    shelf.fill(5)
    for seq in (9, 3, 7, 1, 6):
        shelf.retract(seq, whole(f"s{seq}", 150) if seq == 7 else None)


def paged(api, path, **query):
    page = api.get(path, **query)
    return page["items"] + (
        paged(api, path, **query | {"after": page["next"]}) if page["more"] else []
    )


def until_caught_up(messages):
    rows = takewhile(lambda each: "event" not in each or each["data"]["more"], messages)
    return [each for each in rows if "event" not in each]


@pytest.fixture
def reads(monkeypatch):
    """The feed of each read that the server makes."""
    made, read = [], pages._read
    monkeypatch.setattr(pages, "_read", lambda at, *rest: made.append(at.feed) or read(at, *rest))
    return made


def test_each_feed_gives_the_rows_of_its_command_whatever_the_limit(api, shelf):
    stir(shelf)
    for path, command in FEEDS.items():
        assert paged(api, path) == shelf.run(*command).rows != []
        assert sorted(paged(api, path, limit=2), key=str) == sorted(paged(api, path), key=str)
    wanted = shelf.tail("--no-logs", "--log-contains", "hello", "--outcome", "succeeded")
    assert paged(api, "/v1/events", logs=False, log_contains="hello", outcome="succeeded") == wanted
    assert api.get("/v1/settled")["complete_through_slot"] == shelf.db.fact("complete_through_slot")


def test_a_stream_resumes_after_any_message_and_loses_nothing(api, shelf):
    shelf.add_settled(1)
    starts = {path: api.get(path)["next"] for path in FEEDS}
    stir(shelf)
    for path, start in starts.items():
        with api.stream(path, after=start) as messages:
            whole_stream = until_caught_up(messages)
        rows = column(whole_stream, "data")
        assert rows == paged(api, path, after=start)
        for place, message in enumerate(whole_stream, 1):
            with api.stream(path, message["id"], after=start) as messages:
                rest = column(until_caught_up(messages), "data")
            seq = message["data"]["seq"]
            is_cut_from_its_retraction = column(rows[place : place + 1]) == [seq]
            assert rest == rows[place - is_cut_from_its_retraction :], (path, message)


def test_a_hold_is_reported_and_a_long_poll_waits_for_its_end(api, shelf, reads):
    shelf.hear(notified("a", 101), notified("b", 102, logs=None), notified("c", 103))
    page = api.get("/v1/events")
    assert (column(page["items"]), page["more"], page["hold"]["seq"]) == ([1], False, 2)
    assert api.get("/v1/events", after=page["next"], wait=0.01)["hold"]["owed"] == "payload"
    with ThreadPoolExecutor() as pool:
        reads.clear()
        waiting = pool.submit(api.get, "/v1/events", after=page["next"], wait=50)
        until(lambda: reads)
        shelf.hydrate(whole("b", 102))
        assert column(waiting.result()["items"]) == [2, 3]


def test_waiting_consumers_share_a_read_hold_no_snapshot_and_sleep_through_other_news(
    api, shelf, reads
):
    with (
        api.stream("/v1/retractions") as idle,
        api.stream("/v1/events", after="now") as first,
        api.stream("/v1/events", after="now") as second,
    ):
        for each in (idle, first, second):
            assert until_caught_up(each) == []
        for seq in range(1, 21):
            shelf.fill(1)
            assert [column(column(until_caught_up(e), "data")) for e in (first, second)] == [
                [seq]
            ] * 2
        assert reads.count("retractions") <= 3
        assert shelf.db.pragma("wal_checkpoint", "truncate")[0] == 0


def test_a_stream_that_nobody_reads_is_not_read_for(api, shelf, reads):
    logs = ["Program log: " + "x" * 9000]
    shelf.hear(*(notified(f"s{n}", 101, logs) for n in range(4000)))
    with api.stream("/v1/events", limit=50) as messages:
        assert len(paged(api, "/v1/changes", limit=50)) == 4000
        # What it has read is in the kernel's buffers.
        assert reads.count("events") < reads.count("changes") / 2
        assert next(messages)["data"]["seq"] == 1


def test_a_cursor_of_elsewhere_is_refused(quiet):
    journal_id = quiet.get("/v1/status")["journal_id"]
    for cursor, cause in {
        f"{'0' * 16}.events.1": "cursor_foreign",
        f"{journal_id}.settled.1": "cursor_foreign",
        f"{journal_id}.changes.1.0": "cursor_foreign",
        f"{journal_id}.events.4": "cursor_ahead",
    }.items():
        assert quiet.refusal("GET", "/v1/events", after=cursor)["cause"] == cause
        stream = {"Accept": "text/event-stream", "Last-Event-ID": cursor}
        assert quiet.refusal("GET", "/v1/events", headers=stream)["cause"] == cause
    assert quiet.refusal("GET", "/v1/events", headers={"Last-Event-ID": "now"})["status"] == 422


def test_pruning_waits_for_a_consumer_and_a_pruned_cursor_is_refused(api, shelf):
    shelf.add_settled(5)
    first, third = (api.get("/v1/settled", limit=n)["next"] for n in (1, 3))
    kept = {"name": "shop", "feed": "settled", "cursor": third, "lag": 2}
    assert api.ok("PUT", "/v1/consumers/shop", {"cursor": third}) == kept
    assert api.get("/v1/consumers") == {"consumers": [api.get("/v1/consumers/shop")]}
    assert api.get("/v1/status")["consumers"] == [{"kind": "api", "name": "shop", "lag": 2}]
    [lag] = (m for m in metrics.families(facts.gather(shelf.db, 0)) if "consumer_lag" in m.name)
    assert [(each.labels, each.value) for each in lag.samples] == [({"consumer": "api shop"}, 2)]
    assert "api shop" in str(shelf.prune(code=3))
    assert column(api.get("/v1/settled", consumer="shop")["items"]) == [4, 5]

    problem = api.refusal("GET", "/v1/settled", after=first)
    assert (problem["status"], problem["resume"]) == (410, third)
    assert api.refusal("PUT", "/v1/consumers/shop", {"cursor": first})["status"] == 410
    other = {"cursor": api.get("/v1/events")["next"]}
    assert api.refusal("PUT", "/v1/consumers/shop", other)["cause"] == "cursor_foreign"
    assert api.refusal("GET", "/v1/events", consumer="shop")["cause"] == "cursor_foreign"

    api.ok("DELETE", "/v1/consumers/shop")
    assert api.refusal("GET", "/v1/consumers/shop")["status"] == 404
    shelf.prune()
    assert api.get("/v1/settled")["items"] == []


def test_saves_at_one_time_each_get_their_own_answer(api, shelf, monkeypatch):
    monkeypatch.setattr("reeflog.api.consumers.CONSUMERS_MAX", 6)
    body = {"cursor": api.get("/v1/events")["next"]}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: api.call("PUT", f"/v1/consumers/c{n}", body), range(8)))
    assert sorted(reply.status_code for reply in replies) == [200] * 6 + [422] * 2
    saved = [reply.json() for reply in replies if reply.ok]
    assert api.get("/v1/consumers")["consumers"] == saved


def test_a_cursor_and_its_lag_outlast_a_restore(api, shelf):
    shelf.add_settled(2)
    cursor = api.get("/v1/events", limit=1)["next"]
    api.ok("PUT", "/v1/consumers/shop", {"cursor": cursor})
    base = shelf.restore(shelf.backup())
    shelf.hear(notified("new", 200))
    assert api.get("/v1/consumers/shop")["lag"] == 2
    assert column(api.get("/v1/events", after=cursor)["items"]) == [2, base + 1]


def test_a_stop_answers_the_long_polls(shelf, reads):
    with ThreadPoolExecutor() as pool, serving(shelf.path) as api:
        waiting = pool.submit(api.get, "/v1/events", wait=50)
        until(lambda: reads)
        api.server.should_exit = True
        assert waiting.result()["items"] == []
