"""Flat items and the filters on them, by each way of delivering."""

import json
import struct
from contextlib import closing

import pytest

from reeflog import Filter, Refused
from reeflog.messages.hydrate import GiveUp
from tests.decoding.support import PAID, PAY, current, data_line
from tests.delivery.webhooks.support import Desk
from tests.support.content import OTHER, PAYER, PROGRAM, call, frame, reply
from tests.support.journals import fetched, notified, seqs
from tests.support.recorded import RAYDIUM
from tests.support.stack import run


def logs(*amounts):
    return frame(PROGRAM, *(data_line(PAID + struct.pack("<QH", each, 0)) for each in amounts))


def paying(signature, slot, *amounts, err=None):
    """One instruction with the first amount, and an event for each."""
    pay = call(PROGRAM, PAY + struct.pack("<QH", amounts[0], 0), accounts=[0, 2, 2])
    message = {"accountKeys": [PAYER, PROGRAM, OTHER, RAYDIUM], "instructions": [pay]}
    result = reply(message, err=err, logMessages=logs(*amounts), innerInstructions=[])
    result["transaction"]["signatures"] = [signature]
    return fetched(result | {"slot": slot})


@pytest.fixture
def shop(tmp_path):
    with closing(Desk(tmp_path)) as desk:
        desk.idl = tmp_path / "shop.json"
        desk.idl.write_text(json.dumps(current()))
        failed = paying("b", 102, 4, err="AccountInUse")
        desk.hear(paying("a", 101, 1, 2, 3), failed, paying("c", 103, 5))
        yield desk


def tail(shop, *flags):
    return run("tail", "--db", shop.path, "--idl", shop.idl, *flags)


def amounts(ran):
    return [int(row["fields"]["amount"]) for row in ran.rows]


def test_each_item_that_happened_is_a_line(shop):
    assert amounts(tail(shop, "--items", "events")) == [1, 2, 3, 5]
    assert amounts(tail(shop, "--items", "events", "--all-items")) == [1, 2, 3, 4, 5]
    assert amounts(tail(shop, "--items", "events", "--where", "amount>2")) == [3, 5]
    calls = tail(shop, "--items", "instructions", "--mentions", PAYER)
    assert [row["id"] for row in calls.rows] == ["a:ix.0", "c:ix.0"]


def test_a_page_never_ends_between_the_items_of_a_transaction(shop, tmp_path):
    flags = "--items", "events", "--limit", 2, "--cursor", tmp_path / "cursor"
    assert [amounts(tail(shop, *flags)) for _ in range(3)] == [[1, 2, 3], [5], []]


def test_it_waits_for_an_envelope_only_if_that_could_have_more_items(shop):
    shop.hear(notified("d", 104, logs(6)))
    assert amounts(tail(shop, "--items", "events"))[-1] == 6
    held = tail(shop, "--items", "instructions")
    assert (held.code, "HELD at seq 4" in held.err) == (3, True)
    shop.commit(GiveUp(4))
    passed = tail(shop, "--items", "instructions")
    assert (passed.code, "INCOMPLETE seq 4" in passed.err) == (0, True)


def test_whole_rows_are_filtered_by_their_items_everywhere(shop, receiver):
    wanted = {"instruction": ["pay_now"], "where": ["amount>=4"]}
    ran = tail(shop, "--instruction", "pay_now", "--where", "amount>=4")
    assert [row["seq"] for row in ran.rows] == [2, 3]
    assert seqs(shop.mailbox.events(idl=shop.idl, filter=Filter(**wanted))) == [2, 3]
    hook = receiver.hook()
    shop.configure(hook.target(idl="shop.json", filter=wanted))
    shop.push()
    assert [item["seq"] for item in hook.items()] == [2, 3]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("event", "paid", "did you mean Paid?"),
        ("instruction", "payNow", "did you mean pay_now?"),
        ("where", "amout=1", "did you mean amount?"),
    ],
)
def test_a_name_that_the_idl_lacks_is_refused_everywhere(shop, receiver, name, value, words):
    with pytest.raises(Refused) as refusal:
        shop.mailbox.events(idl=shop.idl, filter=Filter(**{name: (value,)}))
    assert words in str(refusal.value)
    shop.configure(receiver.hook().target(idl="shop.json", filter={name: value}))
    for ran in tail(shop, f"--{name}", value), shop.run("push"):
        assert (ran.code, ran.out, str(refusal.value) in ran.err) == (1, "", True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--items", "events", "--instruction", "pay_now"), "change one"),
        (("--items", "events", "--transfers"), "whole transaction"),
        (("--all-items",), "chooses among items"),
    ],
)
def test_options_that_contradict_each_other_are_refused(shop, flags, words):
    assert words in tail(shop, *flags).err
