import json

import pytest

from bench.kill import judge
from bench.kill.judge import Fact, Life

LOGS = ["Program log: paid"]
TRUTH = {Fact.of(*each): LOGS for each in [("a", 10, None), ("b", 11, {"x": 1, "y": 2})]}


def event(seq, signature, slot, err=None, **more):
    return {"seq": seq, "signature": signature, "slot": slot, "err": err, "logs": LOGS, **more}


def retraction(reorg_id, of, reason="dropped"):
    fallen = {key: of[key] for key in ("seq", "signature", "slot")}
    return {"reorg_id": reorg_id, "reason": reason, **fallen}


A = event(1, "a", 10)
B = event(2, "b", 11, '{"y":2,"x":1}')
PHANTOM = event(3, "ghost", 11)
A_AGAIN = event(3, "a", 10)


def tailed(*rows):
    events = [row for row in rows if "reorg_id" not in row]
    retractions = [row for row in rows if "reorg_id" in row]
    return judge.of_tail(TRUTH, [Life(0, events)], [Life(0, retractions)])


def pushed(*rows, kills=0):
    bodies = [json.dumps(row | {"type": "reorg" if "reorg_id" in row else "event"}) for row in rows]
    return judge.of_webhook(TRUTH, bodies, kills)


def settled(*rows, unlisted=()):
    placed = [{"late": False, **row, "position": place} for place, row in enumerate(rows, 1)]
    return judge.of_settled(TRUTH, [Life(0, placed)], unlisted)


def kinds(verdict):
    return set(verdict.violations)


@pytest.mark.parametrize("consume", [tailed, pushed])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([A, B], set()),
        ([A, B, PHANTOM, retraction(1, PHANTOM)], set()),
        ([A | {"slot": 9}, B, retraction(1, A | {"slot": 9}, "moved"), A_AGAIN], set()),
        ([A | {"err": '"Bad"'}, B, retraction(1, A, "mismatch"), A_AGAIN], set()),
        ([], {"lost"}),
        ([A], {"lost"}),
        ([A, B, PHANTOM], {"untrue"}),
        ([A, B | {"logs": None}], {"untrue"}),
        ([A, B | {"err": None}], {"lost", "untrue"}),
        ([A, B, A_AGAIN], {"doubled"}),
        ([A, B, A_AGAIN | {"slot": 12}], {"doubled", "untrue"}),
        ([A, B, PHANTOM, retraction(1, PHANTOM), retraction(2, PHANTOM)], {"doubled"}),
        ([A, B, retraction(1, A)], {"falsely_retracted", "lost"}),
        ([A, B, retraction(1, A, "mismatch"), A_AGAIN], {"falsely_retracted"}),
        ([A, B, PHANTOM, retraction(1, A_AGAIN)], {"falsely_retracted"}),
    ],
)
def test_events_less_retractions_must_be_the_chain(consume, rows, expected):
    assert kinds(consume(*rows)) == expected


@pytest.mark.parametrize(
    ("second_life", "expected"),
    [
        (Life(1, [B]), set()),
        (Life(0, [A | {"seal": "finalized"}, B]), set()),
        (Life(1, [A, B]), {"doubled"}),
        (Life(1, [B, B]), {"doubled"}),
        (Life(0, [A | {"slot": 9}, B]), {"doubled"}),
        (Life(0, [B]), {"out_of_order"}),
        (Life(2, []), {"lost"}),
    ],
)
def test_a_tail_repeats_only_what_its_cursor_had_not_passed(second_life, expected):
    assert kinds(judge.of_tail(TRUTH, [Life(0, [A]), second_life], [])) == expected


def test_the_settled_channel_is_in_chain_order_unless_a_listing_had_a_hole():
    assert kinds(settled(A, B)) == set()
    assert kinds(settled(B, A, unlisted={10})) == {"out_of_order"}
    assert kinds(settled(B, A | {"late": True}, unlisted={10})) == set()
    assert kinds(settled(B, A | {"late": True}, unlisted={11})) == {"out_of_order"}
    assert kinds(settled(A, B, PHANTOM)) == {"untrue"}
    assert kinds(settled(A, B, A_AGAIN | {"late": True}, unlisted={10})) == {"doubled"}
    assert kinds(settled(B)) == {"lost"}


def test_each_kill_of_the_sender_excuses_one_identical_request():
    assert kinds(pushed(A, A, B, B, kills=2)) == set()
    assert kinds(pushed(A, A, B, B, kills=1)) == {"doubled"}
    assert kinds(pushed(A, A | {"seal": "finalized"}, B, kills=1)) == {"doubled"}


def test_webhooks_come_in_order_and_never_after_their_retraction():
    assert kinds(pushed(B, A)) == {"out_of_order"}
    assert kinds(pushed(A, B, retraction(1, PHANTOM), PHANTOM)) == {"out_of_order"}


def test_the_retraction_of_an_event_that_was_never_pushed_is_judged_too():
    assert kinds(pushed(A, B, retraction(1, PHANTOM))) == set()
    assert kinds(pushed(retraction(1, A), B, A_AGAIN)) == {"falsely_retracted"}


def test_a_bare_subscriber_answers_for_all_that_it_heard():
    verdict = judge.of_subscriber(TRUTH, [A, A, PHANTOM])
    assert [fact.signature for fact in verdict.lost + verdict.untrue] == ["b", "ghost"]
    assert verdict.doubled == ["a stands 2 times"]
