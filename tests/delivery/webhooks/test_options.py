"""What a target may ask for beyond one event a request."""

import base64
import hashlib
import json

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from reeflog.delivery.webhooks import sender
from reeflog.messages.commands import Watch
from reeflog.messages.hydrate import GiveUp
from tests.delivery.webhooks.support import events, pick
from tests.support.journals import ORIGIN, notified, whole
from tests.support.recorded import RAYDIUM
from tests.support.stack import run

OTHER = "11111111111111111111111111111111"


def test_batches_keep_the_order_and_retractions_go_alone(desk, hook):
    desk.configure(hook.target(batch=4))
    desk.fill(10)
    desk.retract(2)
    assert desk.push()["delivered"] == 9
    expected = [[("reorg", 1)], events(1, 3, 4, 5), events(6, 7, 8, 9), events(10)]
    assert [each.ids for each in hook.requests()] == expected
    names = [each.headers["x-reeflog-event-id"].split(":", 1)[1] for each in hook.requests()]
    assert names == ["reorg:1", "batch:1-5", "batch:6-9", "batch:10-10"]


def test_a_batch_is_retried_as_it_was_less_what_has_been_retracted(desk, hook):
    desk.configure(hook.target(batch=10))
    desk.fill(3)
    hook.answer(503, times=2)
    desk.push(code=3)
    desk.fill(1)
    desk.push(code=3)
    desk.retract(2)
    desk.push()
    first, second, _, third, fourth = hook.requests()
    assert first.body == second.body
    assert (third.ids, fourth.ids) == (events(1, 3), events(4))


@pytest.mark.parametrize("faulty", [1, 6, 11])
def test_a_refused_batch_is_narrowed_to_the_event_at_fault(desk, hook, faulty):
    desk.configure(hook.target(batch=11, dead_letter_after=2))
    desk.fill(22)
    hook.answer(422, only=("event", faulty))
    assert pick(desk.push(code=3), "blocked_seq", "next_seq") == (faulty, faulty - 1)
    assert pick(desk.push(code=3), "dead_lettered", "next_seq") == (1, 22)
    assert hook.accepted() == events(*(seq for seq in range(1, 23) if seq != faulty))
    assert len(hook.requests()[-1].ids) == 11
    alone = [each.body for each in hook.requests() if each.ids == events(faulty)]
    hook.accept()
    desk.expect(0, "dlq", "replay")
    assert alone == [hook.requests()[-1].body] * 2


def test_a_batch_is_cut_by_size_but_a_larger_event_still_goes(desk, hook):
    desk.configure(hook.target(batch=10))
    shares = (0.4, 0.4, 0.4, 1.5, 0.1)
    logs = ("x" * int(sender.BATCH_BYTES_MAX * share) for share in shares)
    desk.hear(*(notified(f"s{n}", ORIGIN, [line]) for n, line in enumerate(logs)))
    desk.push()
    assert [len(each.ids) for each in hook.requests()] == [2, 1, 1, 1]


def test_the_settled_channel_is_in_chain_order_and_hears_only_of_rollbacks(desk, hook):
    desk.configure(hook.target(settled=True))
    later, earlier = notified("later", ORIGIN + 2), notified("earlier", ORIGIN + 1)
    desk.hear(later, notified("phantom", ORIGIN), earlier, notified("open", ORIGIN + 9))
    desk.retract(2)
    assert pick(desk.push(), "delivered", "reorg_delivered", "next_reorg_id") == (0, 0, 1)
    desk.settle(earlier, later)
    assert desk.status()["pending_events"] == 2
    assert desk.push()["next_seq"] == 2
    assert [pick(item, "seq", "position") for item in hook.items()] == [(3, 1), (1, 2)]
    desk.retract(1)
    desk.push()
    assert pick(hook.items()[-1], "reorg_id", "reason") == (2, "rollback")


def test_it_can_hold_for_envelopes_and_sends_an_event_that_will_never_have_one(desk, hook):
    desk.configure(hook.target(with_accounts=True, batch=10))
    desk.hear(whole("s1", ORIGIN), notified("s2", ORIGIN), notified("s3", ORIGIN))
    report = desk.push(code=3)
    assert pick(report, "delivered", "blocked_seq") == (1, 2)
    assert "--accounts" in report["error"]
    desk.hydrate(whole("s2", ORIGIN))
    desk.commit(GiveUp(3))
    desk.push()
    states = [(item["account_state"], bool(item["accounts"])) for item in hook.items()]
    assert states == [("held", True), ("held", True), ("unavailable", False)]


@pytest.mark.parametrize(
    ("wanted", "flags", "seqs"),
    [
        ({"outcome": "Failed"}, ["--outcome", "failed"], [2]),
        ({"outcome": "succeeded"}, ["--outcome", "succeeded"], [1, 3]),
        ({"address": RAYDIUM}, ["--address", RAYDIUM], [1, 2, 3]),
        ({"address": [OTHER]}, ["--address", OTHER], []),
        ({"invoked": OTHER}, ["--invoked", OTHER], [3]),
        ({"log_contains": "swap "}, ["--log-contains", "swap "], [1]),
    ],
)
def test_filters_are_those_of_tail(desk, hook, wanted, flags, seqs):
    desk.commit(Watch([OTHER]))
    desk.configure(hook.target(filter=wanted))
    desk.hear(
        notified("s1", ORIGIN, ["Program log: swap 1"]),
        notified("s2", ORIGIN, ["Program log: swapped"], err="AccountInUse"),
        notified("s3", ORIGIN, [f"Program {OTHER} invoke [1]"]),
    )
    assert pick(desk.push(), "next_seq", "remaining_behind_cursor") == (3, 0)
    assert hook.accepted() == events(*seqs)
    assert [row["seq"] for row in run("tail", "--db", desk.path, *flags).rows] == seqs


def test_a_long_run_of_filtered_rows_is_passed_without_using_the_limit(desk, hook):
    desk.configure(hook.target(filter={"log_contains": "rare"}))
    desk.fill(2100)
    desk.hear(notified("last", ORIGIN, ["rare"]))
    desk.push("--limit", 1)
    assert hook.accepted() == events(2101)


def test_events_are_decoded_by_an_idl_beside_the_config_and_chosen_by_name(desk, hook):
    def emitting(name, amount):
        data = hashlib.sha256(f"event:{name}".encode()).digest()[:8] + bytes([amount])
        line = f"Program data: {base64.b64encode(data).decode()}"
        return [f"Program {RAYDIUM} invoke [1]", line, f"Program {RAYDIUM} success"]

    fields = [{"name": "amount", "type": "u8", "index": False}]
    idl = {"instructions": [], "events": [{"name": n, "fields": fields} for n in ("Paid", "Owed")]}
    (desk.config.parent / "idl.json").write_text(json.dumps(idl))
    desk.configure(hook.target(idl="idl.json", filter={"event": "Paid"}))
    desk.hear(notified("s1", ORIGIN, emitting("Owed", 1)))
    desk.hear(notified("s2", ORIGIN, emitting("Paid", 7)))
    desk.hydrate(whole("s1", ORIGIN), whole("s2", ORIGIN))
    desk.push()
    [item] = hook.items()
    [event] = item["decoded"]["events"]
    assert (item["seq"], *pick(event, "name", "fields")) == (2, "Paid", {"amount": 7})


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("earliest", [("reorg", 1), *events(2, 3, 4)]),
        ("LATEST", events(4)),
        (3, [("reorg", 1), *events(3, 4)]),
    ],
)
def test_start_places_a_new_target_and_never_moves_a_known_one(desk, hook, start, expected):
    desk.configure(hook.target(start=start))
    desk.fill(3)
    desk.retract(1)
    before = desk.status()
    desk.push("--limit", 0)
    assert desk.status() == before
    desk.fill(1)
    desk.push()
    assert hook.accepted() == expected


@pytest.mark.parametrize("batch", [None, 2])
def test_the_standardwebhooks_package_verifies_both_secrets_of_a_rotation(desk, receiver, batch):
    new, old, stranger = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in range(3))
    hook = receiver.hook(secret=new)
    desk.configure(hook.target(standard_webhooks=True, previous_secret=old, batch=batch))
    desk.hear(notified("s1", ORIGIN, ["é"]), notified("s2", ORIGIN))
    desk.retract(2)
    desk.push()
    assert hook.accepted() == [("reorg", 1), *events(1)]
    for request in hook.requests():
        for secret in (new, old):
            assert Webhook(secret).verify(request.body, request.headers) == json.loads(request.body)
        with pytest.raises(WebhookVerificationError):
            Webhook(stranger).verify(request.body, request.headers)
