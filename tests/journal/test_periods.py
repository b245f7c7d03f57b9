"""What of a period the journal cannot vouch for, and where a time lies among the slots."""

import pytest

from reeflog.base.moments import Slot, Time
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.journal.proof.periods import Shortfall, shortfalls, slots_of
from reeflog.messages.audit import Entry, Listed
from reeflog.messages.commands import Prune, Watch
from reeflog.messages.history import AskHistory, AskHistorySince
from reeflog.messages.probe import Probed
from reeflog.simnet import address
from tests.support.journals import ORIGIN, notified, whole
from tests.support.recorded import RAYDIUM

ANN = address("ann")


def listing(key, first, last, *entries, again=False):
    return Listed(key, first, last, list(entries), "node", last, again=again)


def short(journal, first, last, key=None):
    found = shortfalls(journal.db, Span(first, last), key)
    return [(each.first_slot, each.last_slot, each.reason) for each in found]


@pytest.fixture
def journal(journal):
    journal.commit(Probed(200, "genesis"), listing(RAYDIUM, ORIGIN, 200))
    return journal


@pytest.mark.parametrize("key", [None, RAYDIUM])
def test_a_period_is_whole_from_the_origin_through_the_watermark(journal, key):
    assert short(journal, ORIGIN, 200, key) == short(journal, 300, 299, key) == []
    assert short(journal, 0, LAST_SLOT, key) == [(0, 99, "before_origin"), (201, None, "unproven")]
    assert str(Shortfall(201, None, "unproven")) == "slots from 201 on are not proven yet"

    coverage.void(journal.db, RAYDIUM, Span(150, 160))
    assert short(journal, ORIGIN, 200, key) == [(150, 160, "unproven")]


@pytest.mark.parametrize("key", [None, RAYDIUM])
def test_history_counts_once_it_is_listed_and_fetched(journal, key):
    journal.commit(AskHistory([RAYDIUM], 50, 69))
    assert short(journal, 40, 120, key) == [
        (40, 49, "before_origin"),
        (50, 69, "history_owed"),
        (70, 99, "before_origin"),
    ]
    journal.commit(listing(RAYDIUM, 50, 69, Entry("old", 60, None, 0)))
    assert short(journal, 50, 69, key) == [(60, 60, "waiting")]
    journal.hydrate(whole("old", 60))
    assert short(journal, 50, 69, key) == []

    journal.commit(AskHistory([RAYDIUM], 60))
    assert short(journal, 70, 120, key) == [(70, 99, "history_owed")]


def test_a_later_address_counts_from_its_own_origin_until_its_history_is_asked_for(journal):
    journal.commit(Watch([ANN]))
    assert short(journal, ORIGIN, 200) == []
    assert short(journal, ORIGIN, 200, ANN) == [(ORIGIN, 200, "before_origin")]

    journal.commit(AskHistory([ANN], 180))
    assert short(journal, ORIGIN, 200) == [(180, 200, "history_owed")]
    assert short(journal, ORIGIN, 200, RAYDIUM) == []
    journal.commit(AskHistorySince([ANN], 5))
    assert short(journal, ORIGIN, 200) == [(ORIGIN, 200, "history_owed")]


def test_a_wallets_history_is_not_whole_before_its_accounts_are_known(journal):
    journal.commit(Watch([ANN], wallet=True), AskHistory([ANN], 180), listing(ANN, 180, 200))
    assert short(journal, 180, 200, ANN) == short(journal, 180, 200) == [(180, 200, "history_owed")]


def test_what_was_pruned_is_not_whole(journal):
    journal.hear(notified("gone", 205))
    entry = Entry("gone", 205, None, 0)
    journal.commit(Probed(210, "genesis"), listing(RAYDIUM, 201, 210, entry))
    journal.commit(listing(RAYDIUM, ORIGIN, 210, entry, again=True), Prune(2_000, None))
    assert short(journal, ORIGIN, 210) == [(ORIGIN, 205, "pruned")]


def test_a_time_is_placed_by_sealed_events_and_probes_and_never_too_tightly(journal):
    def slots(since, until):
        return slots_of(journal.db, Time(since), Time(until))

    assert slots(1000, 2000) == slots_of(journal.db, None, None) == (0, LAST_SLOT)
    assert slots_of(journal.db, Slot(5), Slot(9)) == (5, 8)
    timed = {210: 1000, 220: 1005, 221: 1005, 230: 1010}
    journal.hear(*(notified(f"s{slot}", slot) for slot in timed))
    entries = [Entry(f"s{slot}", slot, None, 0, time) for slot, time in timed.items()]
    journal.commit(Probed(300, "genesis", block_time=1040), listing(RAYDIUM, 201, 296, *entries))

    assert slots(1005, 1006) == (211, 229)
    assert slots(1006, 1010) == (222, 229)
    assert slots(1000, 1020) == (0, 299)
    assert slots(1041, 1042) == (301, LAST_SLOT)


def test_probes_times_are_thinned_to_about_one_a_minute(journal):
    for slot in range(210, 1210, 10):
        probe = Probed(slot, "genesis", block_time=slot // 2)
        journal.commit(probe, listing(RAYDIUM, slot - 13, slot - 4))
    kept = journal.db.column("SELECT slot FROM block_times")
    assert kept[-2:] == [1190, 1200]
    assert 9 <= len(kept) <= 13
