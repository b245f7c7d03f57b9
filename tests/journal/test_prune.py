import random

import pytest

from reeflog import Refused
from reeflog.journal import retention
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.commands import Bookmark, Prune
from reeflog.messages.ingest import Notified
from reeflog.messages.probe import Probed
from reeflog.messages.reorg import Stands
from tests.delivery.webhooks.support import write_config
from tests.support.journals import notified, seqs, whole
from tests.support.recorded import RAYDIUM
from tests.support.shelf import assert_refused, column, listing


def test_age_takes_the_old_events_in_small_steps_and_the_counts_follow(shelf):
    shelf.add_settled(1200)
    young = notified("young", 1300)
    shelf.writer.commit([[Notified("socket", "ws", [young])]], now_ms=2**42)
    shelf.prove(1300, young)

    shelf.commit(Prune(before_ms=2000, max_bytes=None))
    assert shelf.db.fact("pruned_events") == retention.EVENTS_PER_STEP
    done = shelf.prune()

    assert (done["complete"], done["pruned"], done["pruned_through_seq"]) == (True, 700, 1200)
    assert column(shelf.tail()) == column(shelf.tail("--settled")) == [1201]
    status = shelf.run("status").json
    assert (status["events"], status["finalized"], status["max_seq"]) == (1, 1, 1201)
    assert shelf.prune()["pruned"] == 0


def test_a_limit_of_size_is_met_and_the_file_stops_growing(shelf):
    noise = random.Random(0)
    sizes = []
    for _ in range(4):
        shelf.add_settled(1500, logs=lambda: [noise.randbytes(600).hex()])
        done = shelf.run("prune", "--retain-megabytes", 1).json
        assert 300_000 < done["used_bytes"] <= 1_000_000
        sizes.append(done["file_bytes"])
    assert sizes[-1] < sizes[1] * 1.1


def test_a_limit_must_be_given(shelf):
    assert_refused(shelf.run("prune"), "--retain-days")


def test_a_cursor_behind_the_edge_is_refused_with_the_way_to_resume(shelf):
    shelf.add_settled(5)
    for flags in ([], ["--settled"]):
        shelf.run("tail", *flags, "--cursor", shelf.directory / f"c{len(flags)}", "--limit", 2)
    shelf.prune()
    shelf.add_settled(1)

    for flags in ([], ["--settled"]):
        flags += ["--cursor", shelf.directory / f"c{len(flags)}"]
        before = flags[-1].read_bytes()
        assert_refused(shelf.run("tail", *flags), "pruned through 5", "--after 5")
        assert flags[-1].read_bytes() == before
        assert column(shelf.tail(*flags, "--after", 5)) == [6]
        assert shelf.tail(*flags) == []
    with pytest.raises(Refused, match="pruned through 5"):
        seqs(shelf.mailbox.changes(after=(2, 0)))


def test_it_stops_at_an_unsettled_event_and_says_so(shelf):
    shelf.add_settled(2)
    shelf.hear(notified("open", 110))
    ran = shelf.run("prune", "--retain-days", 1)
    assert (ran.code, ran.json["pruned"], ran.json["complete"]) == (3, 2, False)
    assert ran.err == "reeflog: INCOMPLETE: the limit is not met: seq 3 is not settled\n"


def test_it_waits_for_a_payload(shelf):
    bare = notified("bare", 100, logs=None)
    shelf.hear(bare)
    shelf.prove(100, bare)
    assert shelf.prune(code=3)["held_by"] == "the payload of seq 1 is owed"
    shelf.hydrate(whole("bare", 100))
    assert shelf.prune()["pruned"] == 1
    assert shelf.db.value("SELECT count(*) FROM envelopes") == 0


def test_it_waits_for_the_second_listing_and_for_what_that_finds(shelf):
    seen, overlooked = notified("seen", 105), whole("overlooked", 102)
    shelf.hear(seen)
    shelf.settle(seen)
    assert shelf.prune(code=3)["held_by"] == "slot 100 is owed its second listing"
    shelf.commit(listing(100, 105, overlooked, seen, again=True))
    assert "slot 102 has a signature that waits" in shelf.prune(code=3)["held_by"]
    shelf.hydrate(overlooked)
    assert column(shelf.tail("--settled"), "late") == [False, True]
    assert shelf.prune()["pruned"] == 2


def test_a_proof_that_is_voided_below_the_watermark_is_not_written_off(shelf):
    copies = shelf.add_settled(5)
    shelf.commit(listing(102, 104, copies[2], copies[4]))  # It leaves out seq 4.
    assert shelf.prune(code=3)["held_by"] == "slot 102 has an event in doubt"
    shelf.commit(Stands(4))
    assert shelf.db.fact("complete_through_slot") == 104
    assert shelf.prune(code=3)["held_by"] == "slot 102 is not proven"
    assert column(shelf.tail()) == [3, 4, 5]


def test_history_that_came_later_is_kept_and_pruned_slots_are_not_fetched_again(shelf):
    live, old = notified("live", 200), whole("old", 120)
    shelf.hear(live)
    shelf.commit(Probed(200, "genesis"), listing(190, 200, live, again=True))
    assert shelf.prune(code=3)["pruned"] == 0
    shelf.prove(200, old, live)
    shelf.hydrate(old)
    assert column(shelf.tail("--settled")) == [2, 1]

    shelf.commit(Bookmark("a reader", "settled", 1))
    assert shelf.prune(code=3)["held_by"] == "seq 1 is still owed to a reader"
    shelf.commit(Bookmark("a reader", "settled", None), Bookmark("another", "events", 1))
    assert shelf.prune(code=3)["pruned_through_slot"] == 200

    shelf.commit(listing(100, 200, old, live))
    shelf.hear(live)
    assert column(shelf.tail(), "signature") == ["old"]
    assert shelf.run("status").json["waiting"] == 0
    floor = coverage.floors(shelf.db)[RAYDIUM]
    assert coverage.owed(shelf.db, RAYDIUM, Span(floor, LAST_SLOT))[0].first == 201
    assert_refused(shelf.run("tail", "--settled", "--after", 1), "--after 2")


def test_retractions_go_in_their_own_order_and_do_not_move_the_audits_floor(shelf):
    shelf.hear(notified("a", 900), notified("b", 901))
    shelf.retract(2)
    shelf.retract(1)
    shelf.commit(Bookmark("a reader", "events", 1))
    assert shelf.prune(code=3)["pruned_through_slot"] is None
    assert column(shelf.run("reorg", "tail").rows) == [2, 1]

    shelf.commit(Bookmark("a reader", "events", 2), Bookmark("a reader", "reorgs", 1))
    assert shelf.prune()["pruned"] == 1
    assert column(shelf.run("reorg", "tail").rows, "reorg_id") == [2]
    assert_refused(shelf.run("reorg", "tail", "--after", 0), "--after 1")


@pytest.mark.parametrize("settled", [False, True])
def test_it_waits_for_a_webhook_target_and_its_dead_letter(shelf, receiver, settled):
    hook = receiver.hook()
    target = hook.target(dead_letter_after=1, settled=settled)
    config = ["--config", write_config(shelf.directory / "hooks.json", target)]
    shelf.add_settled(6)
    hook.answer(400, only=("event", 4))

    shelf.run("webhook", "push", *config, "--limit", 2)
    assert shelf.prune(code=3)["held_by"] == f"seq 3 is still owed to webhook target {hook.name}"
    shelf.run("webhook", "push", *config)
    assert shelf.prune(code=3)["held_by"] == f"seq 4 is still owed to a dead letter of {hook.name}"
    hook.accept()
    assert shelf.run("webhook", "dlq", "replay", *config).code == 0

    assert shelf.prune()["pruned_through_seq"] == 6
    assert sorted(hook.accepted()) == [("event", seq) for seq in range(1, 7)]
    assert shelf.db.value("SELECT count(*) FROM webhook_receipts") == 0


def test_the_daemon_prunes_by_its_setting_and_for_the_command(stack):
    noise = random.Random(0)
    stack.start(retain_megabytes=1)
    for _ in range(3):
        stack.land(40, logs=[noise.randbytes(10_000).hex()])
    stack.settle()
    stack.until(lambda: stack.chain.advance() or stack.status()["pruned_through_seq"])
    stack.land(3)
    stack.settle()
    stack.until(lambda: stack.chain.advance() or stack.run("prune", "--retain-days", 0).code == 0)
    assert (stack.status()["events"], stack.status()["max_seq"]) == (0, 123)

    fetched = stack.node.fetched.copy()
    [later] = stack.land()
    stack.settle()
    scan = stack.run("repair", "--rpc", stack.rpc, "--since-slot", 1).json
    assert (scan["complete"], scan["found_missing"]) == (True, 0)
    assert column(stack.rows(), "signature") == [later.signature]
    assert set(stack.node.fetched - fetched) <= {later.signature}
    assert not stack.log("loop.crashed")
