"""What is sent, and what each answer leads to, through `webhook push` and `dlq`."""

import hashlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from reeflog.delivery.webhooks import report as reports
from tests.delivery.webhooks.support import events, pick
from tests.support.journals import ORIGIN, notified, whole
from tests.support.stack import run
from tests.support.waiting import until

REORG = ("reorg", 1)


def test_a_request_is_the_row_and_its_type_signed(desk, hook):
    desk.hear(whole("s1", ORIGIN), notified("s2", ORIGIN, ['é "\n']), notified("s3", ORIGIN))
    desk.push()
    rows = run("tail", "--db", desk.path).rows
    desk.retract(3)
    desk.push()
    [retraction] = run("reorg", "tail", "--db", desk.path).rows

    assert hook.items() == [
        *({**r, "type": "event"} for r in rows),
        {**retraction, "type": "reorg"},
    ]
    for request, (kind, number) in zip(hook.requests(), [*events(1, 2, 3), REORG], strict=True):
        compact = {"sort_keys": True, "separators": (",", ":"), "ensure_ascii": False}
        assert request.body == json.dumps(json.loads(request.body), **compact)
        assert request.headers["x-reeflog-event-id"] == f"{hook.name}:{kind}:{number}"
        assert request.headers["x-reeflog-seq"] == str(number)
        assert "webhook-id" not in request.headers


@pytest.mark.parametrize("status", [200, 202, 299, "flood"])
def test_any_2xx_is_a_delivery(desk, hook, status):
    desk.fill(2)
    hook.answer(status)
    assert pick(desk.push(), "delivered", "next_seq", "error") == (2, 2, None)


@pytest.mark.parametrize("status", [408, 425, 429, 500, 503, "close", "hang", "drip"])
def test_a_transient_failure_blocks_and_never_makes_a_letter(desk, hook, status):
    timeout_ms = 100 if status in ("hang", "drip") else 60_000
    desk.configure(hook.target(dead_letter_after=1, timeout_ms=timeout_ms))
    desk.fill(2)
    hook.answer(status)
    for _ in range(2):
        report = desk.push(code=3)
        assert pick(report, "blocked", "blocked_seq", "failed", "next_seq") == (True, 1, 1, 0)
    assert set(hook.tried()) <= {("event", 1)}
    standing = desk.status(code=3)
    assert pick(standing, "failed_attempts", "pending_events", "dead_letters") == (2, 2, 0)
    assert standing["transport_failures"] == (0 if isinstance(status, int) else 2)
    assert standing["last_error"] == report["error"]


def test_a_dead_receiver_costs_no_storage_and_shows_no_key(desk, hook):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
        closed.shutdown(socket.SHUT_RD)  # The port stays ours, and refuses.
        desk.configure(
            hook.target(url=f"http://user:hunter22@127.0.0.1:{port}/hunter22?k=hunter22")
        )
        desk.fill(50)
        desk.push(code=3)
        pages = desk.db.pragma("page_count")
        said = [desk.run("push") for _ in range(20)] + [desk.run("status")]
    assert desk.db.pragma("page_count") == pages
    assert pick(said[-1].json["targets"][0], "transport_failures", "last_error") == (
        21,
        "Connection refused",
    )
    assert "hunter22" not in str(said)
    for file in desk.config.parent.glob("reeflog.db*"):
        assert b"hunter22" not in file.read_bytes()
        assert hook.secret.encode() not in file.read_bytes()


@pytest.mark.parametrize("status", [301, 302, 307, 400, 403, 404, 410])
def test_refusals_make_a_letter_and_no_redirect_is_followed(desk, hook, receiver, status):
    elsewhere = receiver.hook(secret=hook.secret)
    desk.configure(hook.target(dead_letter_after=2))
    desk.fill(2)
    hook.answer(503, times=2)  # These do not count.
    hook.answer(status, only=("event", 1), headers={"Location": elsewhere.url})
    for _ in range(3):
        assert pick(desk.push(code=3), "blocked_seq", "dead_lettered") == (1, 0)
    report = desk.push(code=3)
    assert pick(report, "blocked", "dead_lettered", "delivered", "next_seq") == (False, 1, 1, 2)
    assert pick(desk.status(code=3), "delivered", "dead_letters", "last_error") == (1, 1, None)
    [letter] = desk.letters()
    assert pick(letter, "seq", "status", "attempts", "state") == (1, status, 4, "pending")
    assert letter["event_id"] == hook.requests()[0].headers["x-reeflog-event-id"]
    assert letter["first_failed_at"] <= letter["last_failed_at"]
    assert not elsewhere.requests()
    assert len(desk.log("webhook.blocked")) == len(desk.log("webhook.dead_letter")) == 1


def test_a_wrong_secret_is_refused_five_times_and_its_letter_replays_with_the_right_one(desk, hook):
    desk.configure(hook.target(secret="wrong"))
    desk.fill(1)
    assert [desk.push(code=3)["dead_lettered"] for _ in range(5)] == [0, 0, 0, 0, 1]
    desk.configure(hook.target())
    assert desk.expect(0, "dlq", "replay")["replayed"] == 1
    assert [each.status for each in hook.requests()] == [401] * 5 + [204]


def test_zero_never_quarantines(desk, hook):
    desk.configure(hook.target(dead_letter_after=0))
    desk.fill(1)
    hook.answer(403)
    assert [desk.push(code=3)["blocked_seq"] for _ in range(7)] == [1] * 7


def test_a_target_that_hangs_delays_no_other(desk, hook, receiver):
    others = [receiver.hook(), receiver.hook()]
    desk.configure(hook.target(timeout_ms=120_000), *(each.target() for each in others))
    desk.fill(30)
    hook.answer("hang")

    def release():
        until(lambda: all(each.accepted() == events(*range(1, 31)) for each in others))
        until(hook.tried)
        tried = hook.tried()
        hook.accept()
        return tried

    with ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(release)
        assert desk.push()["delivered"] == 30
    assert meanwhile.result() == events(1)


def test_it_holds_at_an_owed_payload(desk, hook):
    desk.hear(notified("s1", ORIGIN), notified("s2", ORIGIN, None), notified("s3", ORIGIN))
    report = desk.push(code=3)
    assert pick(report, "delivered", "failed", "blocked_seq") == (1, 0, 2)
    assert "HELD at seq 2 s2" in report["error"]
    assert "reeflog hydrate" in desk.status()["held"]
    desk.hydrate(whole("s2", ORIGIN))
    desk.push()
    assert hook.accepted() == events(1, 2, 3)


def test_bytes_are_frozen_before_the_first_send_and_never_sent_after_a_receipt(desk, hook):
    desk.configure(hook.target(dead_letter_after=1, timeout_ms=120_000))
    desk.hear(copy := notified("s1", ORIGIN))
    hook.answer("hang")

    def look():
        until(hook.requests)
        frozen = desk.db.column("SELECT body FROM webhook_outbox")
        hook.accept()
        return frozen

    with ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(look)
        desk.push()
    body = hook.requests()[0].body.encode()
    assert meanwhile.result() == [body]
    desk.settle(copy)
    desk.push()
    assert hook.tried() == events(1)
    receipts = desk.db.column("SELECT sha256 FROM webhook_receipts")
    assert receipts == [hashlib.sha256(body).hexdigest()]


def test_a_retry_and_a_replay_are_byte_identical_though_the_row_has_changed(desk, hook):
    desk.configure(hook.target(dead_letter_after=2))
    desk.hear(copy := notified("s1", ORIGIN))
    hook.answer(403, times=3)
    desk.push(code=3)
    desk.settle(copy)
    assert run("tail", "--db", desk.path).json["seal"] == "finalized"
    desk.push(code=3)
    assert pick(desk.expect(3, "dlq", "replay"), "failed", "remaining_pending") == (1, 1)
    assert pick(desk.expect(0, "dlq", "replay"), "replayed", "pending_before") == (1, 1)
    assert desk.expect(0, "dlq", "replay")["replayed"] == 0

    first, *others = hook.requests()
    assert [(each.body, each.headers) for each in others] == [(first.body, first.headers)] * 3
    [letter] = desk.letters()
    assert pick(letter, "state", "attempts") == ("replayed", 3)
    assert letter["replayed_at"] >= letter["last_failed_at"]
    assert pick(desk.status(), "delivered", "dead_letters") == (1, 0)


def test_a_retraction_goes_out_while_events_are_blocked_and_its_event_never_does(desk, hook):
    desk.fill(3)
    hook.answer(503, only="event")
    desk.push(code=3)
    desk.retract(2)
    assert pick(desk.push(code=3), "reorg_delivered", "blocked_seq") == (1, 1)
    assert hook.accepted() == [REORG]
    hook.accept()
    desk.push()
    assert hook.accepted() == [REORG, *events(1, 3)]
    assert desk.log("webhook.recovered")


def test_a_retracted_event_is_not_retried_and_leaves_no_stale_error(desk, hook):
    desk.fill(1)
    hook.answer(403, only="event")
    desk.push(code=3)
    desk.retract(1)
    assert pick(desk.push(), "delivered", "next_seq") == (0, 1)
    assert hook.tried() == [*events(1), REORG]
    assert pick(desk.status(), "last_error", "pending_events") == (None, 0)


def test_a_retracted_letter_is_not_replayed(desk, hook):
    desk.configure(hook.target(dead_letter_after=1))
    desk.fill(1)
    hook.answer(403, times=1)
    desk.push(code=3)
    desk.retract(1)
    assert desk.expect(0, "dlq", "replay")["pending_before"] == 0
    assert desk.letters()[0]["state"] == "retracted"
    assert hook.tried() == events(1)


@pytest.mark.parametrize("moved", [True, False], ids=["moved", "dropped and back"])
@pytest.mark.parametrize("batch", [None, 10])
def test_only_a_replacement_waits_for_a_retraction_which_is_never_a_letter(
    desk, hook, moved, batch
):
    desk.configure(hook.target(dead_letter_after=1, batch=batch))
    desk.fill(1)
    desk.push()
    desk.fill(1)
    again = whole("s1", ORIGIN + 9)
    desk.retract(1, again if moved else None)
    desk.hear(again)
    hook.answer(403, only="reorg")
    for _ in range(3):
        assert pick(desk.push(code=3), "blocked_reorg_id", "blocked_seq") == (1, 3)
    standing = desk.status(code=3)
    assert pick(standing, "reorg_error", "last_error", "dead_letters") == ("HTTP 403", None, 0)
    assert hook.accepted() == events(1, 2)
    hook.accept()
    desk.push()
    assert hook.accepted() == [*events(1, 2), REORG, *events(3)]
    assert desk.status()["reorg_error"] is None


def test_a_limit_bounds_what_is_sent_and_not_what_is_counted(desk, hook):
    desk.configure(hook.target(dead_letter_after=1))
    desk.fill(6)
    assert pick(desk.status(), "pending_events", "next_seq") == (6, 0)
    keys = ("delivered", "truncated", "remaining_behind_cursor", "next_seq")
    assert pick(desk.push("--limit", 0), *keys) == (0, True, 6, 0)
    assert pick(desk.push("--limit", 2), *keys) == (2, True, 4, 2)
    hook.answer(403, times=4)
    assert pick(desk.push("--limit", 4, code=3), *keys) == (0, False, 0, 6)

    listing = desk.expect(0, "dlq", "list", "--limit", 1)
    assert listing["pending_total"] == 4
    assert pick(listing["targets"][0], "pending", "listed", "truncated") == (4, 1, True)
    keys = ("replayed", "pending_before", "remaining_pending", "truncated")
    assert pick(desk.expect(3, "dlq", "replay", "--limit", 0), *keys) == (0, 4, 4, True)
    assert pick(desk.expect(3, "dlq", "replay", "--limit", 1), *keys) == (1, 4, 3, True)
    assert [letter["seq"] for letter in desk.letters()] == [4, 5, 6, 3]
    assert hook.accepted() == events(1, 2, 3)


def test_a_replay_passes_a_refusal_and_stops_at_an_outage(desk, hook):
    desk.configure(hook.target(dead_letter_after=1))
    desk.fill(4)
    hook.answer(403, times=5)
    hook.answer(503, only=("event", 3))
    desk.push(code=3)
    report = desk.expect(3, "dlq", "replay")
    assert pick(report, "replayed", "failed", "remaining_pending") == (1, 2, 3)
    assert hook.tried()[4:] == events(1, 2, 3)


def test_letters_of_a_target_that_left_are_orphans_until_it_is_forgotten(desk, hook, receiver):
    other = receiver.hook()
    desk.configure(other.target(), hook.target(dead_letter_after=1))
    desk.fill(2)
    hook.answer(403)
    assert desk.expect(3, "push")["dead_letters_pending"] == 2
    assert "still in the config" in desk.run("forget", "--target", hook.name).err
    desk.configure(other.target())

    status = desk.expect(3, "status")
    assert pick(status, "orphaned_dead_letters", "orphaned_targets") == (2, [hook.name])
    listing = desk.expect(0, "dlq", "list", "--target", hook.name)
    assert (listing["orphaned_pending"], listing["targets"][0]["in_config"]) == (2, False)
    assert desk.expect(3, "dlq", "replay")["unreachable_orphans"] == 2
    assert desk.expect(0, "dlq", "replay", "--target", other.name)["unreachable_orphans"] == 0
    for command in (("dlq", "list"), ("dlq", "replay"), ("forget",)):
        ran = desk.run(*command, "--target", "nobody")
        assert (ran.code, ran.out) == (1, "")
        assert "'nobody' is not a known id" in ran.err

    assert desk.expect(0, "forget", "--target", hook.name)["dead_letters"] == 2
    assert desk.expect(0, "status")["orphaned_targets"] == []
    assert hook.tried() == events(1, 2)


def test_a_command_does_not_send_while_another_process_has_the_turn(desk, hook, monkeypatch):
    monkeypatch.setattr(reports, "TURN_WAIT_S", 0)
    desk.fill(1)
    with desk.sender() as sender, sender.turn(0):
        assert "another process is sending" in desk.push(code=3)["error"]
    assert not hook.requests()
    assert desk.push()["delivered"] == 1
