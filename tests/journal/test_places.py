"""Reading events by seq, and by range of slots."""

import json

import pytest

from reeflog.base.errors import Refused
from reeflog.journal.places import Range
from reeflog.journal.reader import Reader, View
from tests.support.journals import notified, whole
from tests.support.payments import BOB, payment, watch_wallets


@pytest.fixture
def reader(journal):
    watch_wallets(journal)
    places = {"d": (103, 0), "c": (101, 9), "a": (101, 2), "b": (101, 5)}
    journal.hear(*(payment(name, slot, index=index) for name, (slot, index) in places.items()))
    journal.hear(whole("x", 102), notified("y", 104))
    with Reader(journal.path) as reader:
        yield reader


def signatures(page):
    return "".join(json.loads(row.json)["signature"] for row in page.rows)


def walk(reader, wanted, limit):
    found, after = "", None
    while (page := reader.read_range(wanted, after, limit, View())).cursor != page.after:
        found, after = found + signatures(page), page.cursor
    return found


@pytest.mark.parametrize("limit", [1, 2, 1000])
def test_a_range_comes_in_chain_order_whatever_the_pages(reader, limit):
    assert walk(reader, Range(), limit) == "abcxdy"
    assert walk(reader, Range(BOB), limit) == "abcd"
    assert walk(reader, Range(BOB, 102, 103), limit) == "d"
    assert walk(reader, Range(last_slot=102), limit) == "abcx"
    assert walk(reader, Range(settled=True), limit) == ""


def test_it_goes_on_behind_an_event_that_was_retracted_meanwhile(reader, journal):
    page = reader.read_range(Range(BOB), None, 2, View())
    journal.retract(page.cursor)
    assert signatures(reader.read_range(Range(BOB), page.cursor, 9, View())) == "cd"
    assert walk(reader, Range(BOB), 1) == "acd"
    assert json.loads(reader.retraction_of(page.cursor).json)["signature"] == "b"
    with pytest.raises(Refused, match="after seq 99"):
        reader.read_range(Range(), 99, 1, View())


def test_seqs_come_as_given_and_a_look_up_need_not_wait(reader):
    assert signatures(reader.read_seqs([5, 99, 1], View())) == "xd"
    assert reader.read_seqs([6], View(transfers=True)).hold.seq == 6
    [row] = reader.read_seqs([6], View(transfers=True, waits=False)).rows
    assert json.loads(row.json)["entries"] is None
