"""The versioned set, the two audits' shared proof, and histories."""

import pytest

from reeflog.journal import addresses, debts, status
from reeflog.journal.proof import coverage, histories
from reeflog.journal.proof.coverage import ALL, Span
from reeflog.messages.audit import Entry, Listed
from reeflog.messages.commands import Prune, Unwatch, UseAudit, Watch
from reeflog.messages.ingest import TxRecord
from reeflog.messages.probe import Probed
from reeflog.messages.seal import Claim
from reeflog.messages.wallets import Watchlist
from reeflog.simnet import address
from tests.support.journals import ORIGIN, notified, rows
from tests.support.recorded import RAYDIUM

ANN, BOB = address("ann"), address("bob")
SYSTEM, WRAPPED = "1" * 32, "So11111111111111111111111111111111111111112"


def listing(key, first, last, again=False, **slots):
    entries = [Entry(signature, slot, None, None) for signature, slot in slots.items()]
    return Listed(key, first, last, entries, "node", last, again=again, at_once=True)


def heard(signature, slot, *named, owners=()):
    return TxRecord(signature, slot, None, named, None, False, owners=owners)


def prove_blocks(journal, first, last):
    assert coverage.prove_all(journal.db, Span(first, last), addresses.version(journal.db))
    journal.commit(Probed(last, "genesis"))


def watermark(journal):
    return journal.db.fact("complete_through_slot")


def test_a_copy_of_the_set_follows_every_kind_of_change(journal):
    copy = Watchlist()
    for changes, plain, wallets in [
        ([], {RAYDIUM}, set()),
        ([Watch([ANN]), Watch([BOB], wallet=True)], {RAYDIUM, ANN}, {BOB}),
        ([Watch([ANN], wallet=True), Unwatch([BOB]), Watch([BOB])], {RAYDIUM, BOB}, {ANN}),
        ([Unwatch([ANN, BOB])], {RAYDIUM}, set()),
    ]:
        before = copy.version
        journal.commit(*changes)
        addresses.update(journal.db, copy)
        assert (copy.plain, copy.wallets) == (plain, wallets)
        assert before < copy.version == addresses.version(journal.db)
        assert addresses.counts(journal.db)[:2] == (len(plain | wallets), len(wallets))
    journal.commit(Watch([RAYDIUM]), Unwatch([ANN]))
    assert addresses.version(journal.db) == copy.version


def test_a_block_in_flight_counts_only_below_the_origin_of_an_address_added_since(journal):
    journal.commit(UseAudit("blocks"), Probed(120, "genesis"))
    old = addresses.version(journal.db)
    journal.commit(Watch([ANN], wallet=True))

    assert coverage.prove_all(journal.db, Span(ORIGIN, 120), old)
    assert not coverage.prove_all(journal.db, Span(121, 121), old)
    assert coverage.proven_through(journal.db) == 120
    assert coverage.owed(journal.db, ANN, Span(110, 125)) == [Span(110, 125)]
    prove_blocks(journal, 121, 123)
    assert coverage.owed(journal.db, ANN, Span(110, 125)) == [Span(110, 120), Span(124, 125)]
    assert status.address(journal.db, ANN).proven_through_slot == watermark(journal) == 123


def test_each_audit_goes_on_from_the_other(journal):
    db = journal.db
    journal.commit(Probed(120, "genesis"), listing(RAYDIUM, ORIGIN, 115))
    journal.commit(listing(RAYDIUM, ORIGIN, 110, again=True), UseAudit("blocks"))
    assert coverage.owed(db, ALL, Span(ORIGIN, 130)) == [Span(111, 130)]
    assert watermark(journal) == 115

    journal.commit(Watch([ANN], wallet=True))
    assert addresses.streamed(db) == (RAYDIUM,)
    prove_blocks(journal, 111, 130)
    assert db.rows("SELECT * FROM relistings") == []
    journal.commit(UseAudit("index"))
    assert coverage.proven_through(db) == 130
    assert addresses.streamed(db) == tuple(sorted([RAYDIUM, ANN]))

    journal.commit(Probed(140, "genesis"), listing(RAYDIUM, 131, 140), listing(ANN, 131, 140))
    assert watermark(journal) == 130, "the wallet's token accounts are not known yet"
    coverage.void_from(db, 125)
    assert coverage.proven_through(db) == coverage.run_end(db, ALL) == 124


def test_an_address_is_not_found_inside_another(journal):
    journal.commit(Watch([SYSTEM, WRAPPED]))
    journal.hear(
        heard("both", 105, WRAPPED), heard("both", 105, SYSTEM), heard("one", 106, WRAPPED)
    )
    journal.commit(Probed(110, "genesis"), listing(SYSTEM, ORIGIN, 110, both=105))

    named = [row.addresses for row in rows(journal.mailbox.events(logs=False))]
    assert named == [[SYSTEM, WRAPPED], [WRAPPED]]
    assert status.counts(journal.db)["suspects"] == 0


def test_a_listing_of_a_wallet_need_not_have_what_it_only_owns(journal):
    journal.commit(Watch([ANN], wallet=True))
    journal.hear(heard("owned", 105, ANN, owners=(ANN,)), heard("keyed", 106, ANN))
    journal.commit(Probed(110, "genesis"), listing(ANN, ORIGIN, 110))

    assert [claim.signature for claim in debts.suspects(journal.db, 0, 10)] == ["keyed"]
    journal.commit(Unwatch([ANN]))
    watched = debts.addresses_for(journal.db, Claim(1, "owned", 105, None, False, 0))
    assert (watched.plain, watched.wallets) == ({RAYDIUM}, {ANN})


def test_a_history_holds_nothing_back_and_settles_late_even_from_before_the_origin(journal):
    db = journal.db
    journal.commit(Probed(110, "genesis"), Watch([ANN], since_slot=50))
    journal.commit(Probed(120, "genesis"), listing(RAYDIUM, ORIGIN, 120), listing(ANN, 111, 120))
    assert watermark(journal) == 120
    assert histories.owed_by(db, ANN) == [Span(50, 110)]
    assert histories.due(db, 0, limit=5) == [ANN]

    journal.commit(listing(ANN, 80, 110, old=90, newer=105))
    assert status.address(db, ANN).history == status.History(50, False, 30)
    assert status.counts(db)["gaps"] == 0
    journal.commit(listing(ANN, 40, 79, unasked=45, oldest=50))

    settled = db.rows("SELECT signature, late FROM events WHERE position > 0 ORDER BY position")
    assert settled == [("old", 1), ("newer", 1), ("oldest", 1)]
    assert status.address(db, ANN).history == status.History(50, True, 0)
    assert (status.counts(db)["histories_owed"], db.counter("settled_late")) == (0, 0)

    journal.commit(Watch([ANN], since_slot=45))
    assert histories.owed_by(db, ANN) == [Span(45, 49)]
    journal.commit(listing(ANN, 45, 49, unasked=45))
    assert db.value("SELECT position FROM events WHERE signature = 'unasked'") == 4


def test_pruning_takes_an_events_mentions_and_ends_a_history_below_it(journal):
    old, new = notified("old", 105), notified("new", 115)
    journal.hear(old)
    journal.settle(old)
    journal.commit(listing(RAYDIUM, ORIGIN, 105, again=True, old=105), Watch([ANN], since_slot=50))
    journal.hear(new)
    seen = status.read(journal.db)
    assert (seen.oldest_signature, seen.newest_signature, seen.histories_owed) == ("old", "new", 1)

    journal.commit(Prune(before_ms=2_000, max_bytes=None))
    assert journal.db.column("SELECT seq FROM mentions") == [2]
    assert status.read(journal.db).histories_owed == 0


@pytest.mark.parametrize("audit", ["index", "blocks"])
def test_the_work_of_a_commit_or_a_look_does_not_grow_with_the_set(journal, audit):
    def steps(number):
        taken = []
        journal.db.set_progress_handler(lambda: taken.append(1) or False, 10)
        journal.commit(Watch([f"one more {number}"]), Probed(ORIGIN + number, "genesis"))
        journal.hear(notified(f"s{number}", 200 + number))
        status.read(journal.db)
        coverage.is_proven(journal.db, Span(ORIGIN, 200))
        coverage.owed_by_laggards(journal.db, Span(ORIGIN, 200))
        journal.db.set_progress_handler(None)
        return len(taken)

    journal.commit(UseAudit(audit), Watch([f"a{n}" for n in range(50)], wallet=True))
    few = steps(1)
    journal.commit(Watch([f"b{n}" for n in range(5000)], wallet=True))
    assert steps(2) < 1.2 * few
