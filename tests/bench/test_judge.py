import json

import pytest

from bench.kill import judge
from bench.kill.judge import Fact, Life, Truth

LOGS = ["Program log: paid"]
FACTS = [Fact.of("a", 10, None), Fact.of("b", 11, {"x": 1, "y": 2})]
TRUTH = Truth(dict.fromkeys(FACTS, LOGS), {}, of_program=FACTS)


def event(seq, signature, slot, err=None, **more):
    told = {"seq": seq, "signature": signature, "slot": slot, "err": err, "logs": LOGS}
    return told | {"entries": [], "seal": "confirmed", **more}


def retraction(reorg_id, of, reason="dropped"):
    fallen = {key: of[key] for key in ("seq", "signature", "slot")}
    return {"reorg_id": reorg_id, "reason": reason, **fallen}


A = event(1, "a", 10)
B = event(2, "b", 11, '{"y":2,"x":1}')
PHANTOM = event(3, "ghost", 11)
A_AGAIN = event(3, "a", 10)


def typed(rows):
    return [row | {"type": "reorg" if "reorg_id" in row else "event"} for row in rows]


def split(rows):
    return [[row for row in typed(rows) if row["type"] == kind] for kind in ("event", "reorg")]


def tailed(*rows, truth=TRUTH):
    return judge.of_tail(truth, *([Life(0, each)] for each in split(rows)))


def pushed(*rows, kills=0):
    return judge.of_webhook(TRUTH, list(map(json.dumps, typed(rows))), kills)


def streamed(*rows, truth=TRUTH):
    return judge.of_api(truth, typed(rows))


def settled(*rows, truth=TRUTH):
    events, retractions = split(rows)
    placed = [{"late": False, "position": place, **row} for place, row in enumerate(events, 1)]
    return judge.of_settled(truth, [Life(0, placed)], [Life(0, retractions)])


def sunk(*rows, truth=TRUTH):
    return judge.of_sink(truth, rows, [entry for row in rows for entry in row["entries"] or ()])


def kinds(verdict):
    return set(verdict.violations)


@pytest.mark.parametrize("consume", [tailed, pushed, streamed])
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
    a_unlisted, b_unlisted = (TRUTH._replace(may_be_late=[fact]) for fact in FACTS)
    assert kinds(settled(A, B)) == set()
    assert kinds(settled(B, A, truth=a_unlisted)) == {"out_of_order"}
    assert kinds(settled(B, A | {"late": True}, truth=a_unlisted)) == set()
    assert kinds(settled(B, A | {"late": True}, truth=b_unlisted)) == {"out_of_order"}
    assert kinds(settled(A, B, PHANTOM)) == {"untrue"}
    assert kinds(settled(A, B, A_AGAIN | {"late": True}, truth=a_unlisted)) == {"doubled"}
    assert kinds(settled(B)) == {"lost"}


def test_only_a_rollback_excuses_a_settled_row_or_a_skipped_position():
    rolled_back, fall = TRUTH._replace(undone=[Fact.claimed_by(PHANTOM)]), retraction(1, PHANTOM)
    assert kinds(settled(A, B, PHANTOM, fall, truth=rolled_back)) == set()
    assert kinds(settled(A, B, PHANTOM, retraction(7, PHANTOM), truth=rolled_back)) == set()
    assert kinds(settled(A, B, PHANTOM, truth=rolled_back)) == {"untrue"}
    assert kinds(settled(A, B, PHANTOM, fall)) == {"untrue"}
    assert kinds(settled(A, B, retraction(1, A))) == {"falsely_retracted", "lost"}
    assert kinds(settled(A, fall, B | {"position": 3}, truth=rolled_back)) == set()
    assert kinds(settled(A, fall, B | {"position": 4}, truth=rolled_back)) == {"out_of_order"}
    assert kinds(settled(A, fall, B | {"position": 3})) == {"out_of_order"}


def test_the_api_repeats_only_an_event_that_was_cut_off_from_its_retraction():
    fallen = PHANTOM | {"seal": "reverted"}
    assert kinds(streamed(A, B, fallen, fallen, retraction(1, PHANTOM))) == set()
    assert kinds(streamed(A, B, B)) == {"doubled"}
    assert kinds(streamed(A, B, A, B)) == {"doubled"}
    assert kinds(streamed(A, B | {"seq": 3})) == {"out_of_order"}
    assert kinds(streamed(A, B, retraction(1, PHANTOM), PHANTOM)) == {"out_of_order"}


def test_the_sinks_table_must_be_the_chain():
    assert kinds(sunk(B, A)) == set()
    assert kinds(sunk(A)) == {"lost"}
    assert kinds(sunk(A, B, A_AGAIN)) == {"doubled"}
    assert kinds(sunk(A, B, PHANTOM)) == {"untrue"}


def paying(row, delta, mint="usd", address="shop"):
    return row | {"entries": [{"address": address, "mint": mint, "delta": str(delta)}]}


PAID = TRUTH._replace(balances={("shop", "usd"): 5, ("shop", None): 0})


@pytest.mark.parametrize("consume", [settled, streamed, sunk])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([paying(A, 7), paying(B, -2)], set()),
        ([paying(A, 5), paying(B, 1, address="no wallet")], set()),
        ([paying(A, 7), B], {"unbalanced"}),
        ([A | {"entries": None}, B], {"unbalanced"}),
        ([paying(A, 5), paying(B, 1, mint=None)], {"unbalanced"}),
        ([paying(A, 5), paying(B, 1, mint="never held")], {"unbalanced"}),
    ],
)
def test_a_wallets_credits_must_add_up_to_its_balance(consume, rows, expected):
    assert kinds(consume(*rows, truth=PAID)) == expected


def test_a_retraction_takes_its_credit_back():
    rows = paying(A, 5), B, paying(PHANTOM, 1)
    assert kinds(streamed(*rows, retraction(1, PHANTOM), truth=PAID)) == set()
    assert kinds(streamed(*rows, truth=PAID)) == {"unbalanced", "untrue"}


def test_a_transaction_of_a_former_account_may_come_or_not():
    truth = TRUTH._replace(optional=[Fact.claimed_by(PHANTOM)])
    assert kinds(tailed(A, B, truth=truth)) == kinds(tailed(A, B, PHANTOM, truth=truth)) == set()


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
