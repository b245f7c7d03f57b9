import msgspec
import pytest

from reeflog.base.errors import Refused
from reeflog.messages.filters import Filter
from tests.support.content import OTHER, PAYER, PROGRAM, call, frame, row

FAILED_FIRST = {"InstructionError": [0, {"Custom": 1}]}
CUT = [*frame(OTHER), "Log truncated"]


def test_an_empty_filter_is_falsy_and_matches_everything():
    assert not Filter()
    assert Filter(outcome="failed")
    assert Filter().matches(row())


def test_address_means_the_watched_ones_and_not_the_accounts():
    named = row([], [call(OTHER)])
    assert Filter(address=(PAYER, PROGRAM)).matches(named)
    assert not Filter(address=(OTHER,)).matches(named)


@pytest.mark.parametrize("err", [None, "AccountInUse", FAILED_FIRST])
def test_outcome(err):
    assert Filter(outcome="succeeded").matches(row(err=err)) == (err is None)
    assert Filter(outcome="failed").matches(row(err=err)) == (err is not None)


def test_every_condition_must_hold():
    assert not Filter(outcome="failed", invoked=PROGRAM).matches(row(frame(PROGRAM)))


@pytest.mark.parametrize(
    ("event", "delivered"),
    [
        (row(frame(OTHER, *frame(PROGRAM, height=2))), True),
        (row(frame(OTHER)), False),
        (row(frame(OTHER, f"Program log: Program {PROGRAM} invoke [2]")), False),
        (row(frame(OTHER, f"Program log: \nProgram {PROGRAM} invoke [2]")), False),
        (row(frame(OTHER), [call(OTHER), call(PROGRAM)], err=FAILED_FIRST), False),
        (row(CUT, [call(OTHER)], [call(PROGRAM, height=2)]), True),
        (row(CUT, [call(OTHER)]), False),
        (row(None, [call(OTHER)]), False),
        # Nothing can tell.
        (row(CUT), True),
        (row(None), True),
        (row(None, [call(OTHER)], inner=None), True),
    ],
)
def test_invoked(event, delivered):
    assert Filter(invoked=PROGRAM).matches(event) == delivered


@pytest.mark.parametrize(
    ("logs", "delivered"),
    [(["Program log: paid 5"], True), (["Paid"], False), ([], False), (CUT, True), (None, True)],
)
def test_log_contains(logs, delivered):
    assert Filter(log_contains="paid").matches(row(logs)) == delivered


@pytest.mark.parametrize(
    ("decoded", "delivered"),
    [
        ({"events": [{"name": None}, {"name": "Paid"}], "events_complete": True}, True),
        ({"events": [{"name": "PaidOut"}], "events_complete": True}, False),
        ({"events": [], "events_complete": False}, True),
        ({"events": []}, False),
        ({"events": ["Paid"]}, True),
        (None, True),
    ],
)
def test_event(decoded, delivered):
    assert Filter(event=("Paid", "Refunded")).matches(row() | {"decoded": decoded}) == delivered


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"address": ("abc",)}, "'abc'.*base58"),
        ({"invoked": ""}, "base58"),
        ({"outcome": "ok"}, "succeeded or failed"),
        ({"event": "Paid"}, "takes a list"),
        ({"log_contains": ""}, "empty text"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(given, words):
    with pytest.raises(Refused, match=words):
        Filter(**given)


def test_a_misspelt_key_is_refused():
    with pytest.raises(msgspec.ValidationError, match="events"):
        msgspec.convert({"events": ["Paid"]}, Filter)
