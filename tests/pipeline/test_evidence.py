"""Evidence counts only if it is tied to the journal's chain. The referee watches every step."""

from collections import Counter

import pytest

from reeflog.messages.commands import Watch
from reeflog.messages.ingest import Notified
from reeflog.pipeline.records import of_notification
from reeflog.simnet import PROGRAM, Chain, Traffic, address

STAKE = "Stake11111111111111111111111111111111111111"


def miss_a_stretch(world, nodes):
    """The nodes are down for 300 slots, and restart from a snapshot that is past them."""
    world.settle()
    first = world.chain.slot + 1
    for node in nodes:
        node.http_down = node.socket_down = True
    missed = []
    for _ in range(10):
        missed += world.land(2, notify=False)
        world.chain.advance(28)
    for node in nodes:
        node.faults.lost_slots = [range(first, world.chain.slot + 1)]
        node.http_down = node.socket_down = False
    return first, missed


@pytest.mark.parametrize("restart", [False, True])
def test_a_node_that_restarted_from_a_snapshot_proves_nothing_of_what_it_missed(world, restart):
    first, missed = miss_a_stretch(world, [world.node])
    if restart:
        world.kill_journal()
        world.start_journal()
    world.run(5)
    [later] = world.land(notify=False)
    world.run(60)

    [gap] = world.status()["open_gaps"]
    assert f"has a hole in slots {first}-" in gap["detail"]
    assert world.watermark < missed[0].slot
    assert [row["signature"] for row in world.rows()] == [later.signature]

    world.faults.lost_slots = ()
    world.settle()
    assert world.status()["gaps_open"] == 0
    world.assert_matches_chain()


def test_another_endpoint_fills_the_hole(pair):
    _, missed = miss_a_stretch(pair, [pair.node])
    pair.settle()
    assert {tx.signature for tx in missed} == {row["signature"] for row in pair.rows("settled")}
    assert not pair.log("endpoint.unsound")
    pair.assert_matches_chain()


def test_a_hole_is_paid_for_once_however_many_addresses_there_are(make_world):
    def calls_with(count):
        world = make_world().start()
        world.submit(Watch([address(f"quiet {number}") for number in range(count)]))
        miss_a_stretch(world, [world.node])
        world.run(40)
        world.kill_journal()
        return world.node.calls["getBlocks"]

    assert calls_with(20) < 1.5 * calls_with(1)


@pytest.mark.parametrize("seconds", [5, 20])
@pytest.mark.parametrize("first_slot", [20_000_000, 100, "twin"])
def test_a_url_that_answers_as_another_cluster_changes_nothing(make_world, first_slot, seconds):
    world = make_world(reorg_every=1, seal_every=1, repair_every=1).start()
    world.run(15, per_turn=1)
    other = Chain(7, 8, world.chain.slot if first_slot == "twin" else first_slot)
    other.submit(Traffic(7).next())
    world.node.impostor = other
    for _ in range(2 * seconds):
        other.advance(2)
        world.land(notify=False)
    assert world.status()["endpoints"][0]["benched"] == "wrong_cluster"
    assert world.status()["finalized_slot"] <= world.chain.finalized_slot
    world.node.impostor = None
    world.settle()

    assert world.rows("reorgs") == []
    assert len(world.log("endpoint.refused")) == len(world.log("endpoint.restored")) == 1
    world.assert_matches_chain()


@pytest.mark.parametrize("nth", range(3))
@pytest.mark.parametrize(
    "method", ["getSlot", "getBlock", "getBlocks", "getTransaction", "getSignatureStatuses"]
)
def test_one_wild_reply_moves_nothing(make_world, method, nth):
    world = make_world(reorg_every=2, repair_every=1).start()
    world.run(6, per_turn=1)
    world.node.script(method, *[None] * nth, "wild")
    world.faults.drop_rate = 0.5
    world.run(6, per_turn=1)
    world.submit(Watch([added := address("added later")]))
    world.land(2, added)
    world.settle()

    assert world.status()["finalized_slot"] <= world.chain.finalized_slot
    assert world.rows("reorgs") == []
    world.assert_matches_chain()


@pytest.mark.parametrize("dialect", ["ignores_min_context_slot", "old_faithful"])
def test_an_archive_that_lags_proves_nothing_above_its_own_tip(pair, dialect):
    archive = pair.nodes["backup"].faults
    setattr(archive, dialect, True)
    archive.lag_slots = 500
    pair.run(10)
    for _ in range(4):
        pair.land(2, notify=False)
        pair.node.script("getSignaturesForAddress", -32603)
        pair.run(6)
    pair.settle()
    pair.assert_matches_chain()


def test_an_archive_that_knows_only_an_address_s_own_anchors_gives_its_history(make_world):
    chain, traffic = Chain(finality_lag=8), Traffic(seed=99)
    for _ in range(10):
        chain.submit(traffic.next())
        chain.advance(20)
    world = make_world(chain=chain, since_slot=1000)
    world.faults.old_faithful = True
    world.faults.lost_slots = [range(1150, 1155)]
    world.start()
    world.until(lambda: world.watermark >= 1149)
    assert len(world.rows("settled")) == 8


def test_slots_that_the_index_writer_has_not_reached_are_not_proven(make_world):
    world = make_world(chain=Chain(finality_lag=0), repair_every=1)
    world.faults.index_lag_slots = 12
    world.start()
    world.node.socket_down = True
    world.run(20, per_turn=1)
    world.settle()

    assert not any(row["late"] for row in world.rows("settled"))
    world.assert_matches_chain()


def test_what_a_pool_s_lagging_index_leaves_out_comes_late(make_world):
    world = make_world(chain=Chain(finality_lag=0), repair_every=1).start()
    post = world.node.post

    def mixed(body):
        world.faults.index_lag_slots = 12 * (b"getSignaturesForAddress" in body)
        return post(body)

    world.run(2, per_turn=1)
    world.node.post = mixed
    [tx] = world.land(notify=False)
    world.referee.overlooked.add(tx.slot)
    world.until(lambda: world.watermark >= tx.slot)
    world.node.post, world.faults.index_lag_slots = post, 0
    world.settle()

    [row] = [row for row in world.rows("settled") if row["signature"] == tx.signature]
    assert row["late"]


def test_a_built_in_program_s_history_is_not_proven_empty_by_an_archive(make_world):
    world = make_world(since_slot=1000)
    world.kill_journal()
    world.start_journal()
    world.submit(Watch([STAKE]))
    world.kill_journal()
    old = world.land(3, STAKE)
    world.chain.advance(100)
    world.faults.local_from_slot = world.chain.slot - 50
    world.start_journal()
    world.run(60)

    [gap] = world.status()["open_gaps"]
    assert "no archive indexes a built-in program" in gap["detail"]
    assert world.watermark < old[0].slot


@pytest.mark.parametrize("when", ["settled", "heard", "unheard"])
def test_a_signature_that_is_recorded_again_as_failed_stands(make_world, when):
    world = make_world(reorg_every=2, seal_every=1).start()
    [tx] = world.land(notify=when != "unheard")
    if when == "settled":
        world.settle()
    world.chain.repeat_as_failed(tx)
    world.run(20)
    world.settle()

    assert world.rows("reorgs") == []
    first, *repeats = world.rows("settled")
    assert (first["slot"], first["err"], first["logs"]) == (tx.slot, None, tx.logs)
    # If the failed record was found first, it is an event as well.
    assert [row["err"] for row in repeats] == ['"AlreadyProcessed"'] * (when == "unheard")


def test_a_failure_that_grpc_brings_in_an_unknown_form_contradicts_nothing(make_world):
    world = make_world(reorg_every=2, seal_every=1).start()
    [tx] = world.land(notify=False, err="AccountInUse")
    record = of_notification(tx.signature, tx.slot, {"Unknown": "ff000000"}, tx.logs, (PROGRAM,))
    world.submit(Notified("primary/grpc", "grpc", [record]))
    world.referee.overlooked.add(tx.slot)  # It would expect the chain's own spelling of the error.
    world.run(20)
    world.settle()

    assert world.rows("reorgs") == []
    [row] = world.rows("settled")
    assert (row["source"], row["seal"], row["err"]) == ("grpc", "error", record.err)


def test_the_history_of_a_cluster_whose_blocks_are_empty_is_listed_from_the_head(make_world):
    chain, traffic = Chain(finality_lag=0, empty_blocks=True), Traffic(seed=99)
    for _ in range(3):
        chain.submit(traffic.next())
        chain.advance(100)
    world = make_world(chain=chain, since_slot=1000).start()
    world.settle()

    assert len(world.rows("settled")) == 3
    assert not world.log("task.failed")
    assert world.status()["backfilled"] == 3
    world.assert_matches_chain()


@pytest.mark.parametrize("restart", [False, True])
def test_retries_resume_when_a_fast_clock_is_put_right(world, restart):
    world.clock.fast_by_s = 7200
    world.faults.archive_down = True
    world.land(15, notify=False)
    world.until(lambda: world.db.value("SELECT min(attempts) FROM waiting"))
    if restart:
        world.kill_journal()
    world.faults.archive_down, world.clock.fast_by_s = False, 0
    if restart:
        world.start_journal()

    world.until(lambda: len(world.rows("settled")) == 15, limit_s=10)
    world.settle()
    world.assert_matches_chain()


@pytest.mark.parametrize("has_block", [False, True])
def test_the_block_of_a_fork_is_read_once_for_all_of_its_events(make_world, has_block):
    world = make_world(seal_every=0).start()
    [real] = world.land()
    if has_block:
        for _ in range(200):
            world.chain.phantom(world.traffic.make(), real.slot)
    else:
        world.land(200)
        world.chain.fork(reland=0)
    world.settle()

    assert len(world.rows("reorgs")) == 200 + (not has_block)
    reads = [task for task in world.log("task.enqueued") if task.get("count", 0) >= 200]
    assert len(reads) == 1
    assert world.node.calls["getBlock"] < 100  # Nearly all are the probes'.
    world.assert_matches_chain()


@pytest.mark.parametrize("endpoints", [["primary"], ["primary", "backup"]])
@pytest.mark.parametrize("has_rows", [False, True])
def test_a_quiet_address_costs_one_call_a_cadence(make_world, has_rows, endpoints):
    world = make_world(endpoints=endpoints).start()
    quiet = [address(f"quiet {number}") for number in range(9)]
    world.submit(Watch(quiet))
    if has_rows:
        world.land(1, PROGRAM, *quiet)
    world.run(60)

    def calls():
        return sum((node.calls for node in world.nodes.values()), start=Counter())

    before = calls()
    world.run(200)
    spent, cadences = calls() - before, 40
    assert spent["getSignaturesForAddress"] <= 1.03 * 10 * cadences
    assert spent.total() - spent["getSignaturesForAddress"] <= 4.3 * cadences * len(endpoints)
    assert world.chain.finalized_slot - world.watermark <= 3 * 20
    oldest_owed = world.db.value("SELECT min(first_slot) FROM relistings")
    assert world.watermark - oldest_owed <= 7 * 20, "second listings keep up"


def test_a_rollback_of_quiet_slots_is_caught_though_the_daemon_was_stopped(world):
    world.land()
    world.run(60)
    world.kill_journal()
    world.referee.rolled_back = True
    world.chain.roll_back(world.chain.slot - 150)
    [unheard] = world.land(notify=False)
    world.chain.advance(400)
    world.start_journal()
    world.until(lambda: world.log("chain.diverged"))
    world.settle()

    assert world.rows("settled")[-1]["signature"] == unheard.signature
    world.assert_matches_chain()


def test_an_endpoint_on_a_fork_of_its_own_undoes_nothing(pair):
    pair.run(20, per_turn=1)
    fork = Chain(7, 8, pair.chain.slot, genesis_hash=pair.chain.genesis_hash)
    pair.nodes["backup"].impostor = fork
    for _ in range(80):
        fork.advance(3)
        pair.land(notify=False)
    assert pair.status()["endpoints"][1]["benched"] == "other_chain"
    pair.settle()

    assert not pair.log("chain.diverged")
    pair.assert_matches_chain()


def test_a_few_dozen_checkpoints_reach_back_to_the_first(make_world):
    world = make_world(repair_every=1, turn_s=1, slots_per_turn=50).start()
    first = world.db.value("SELECT min(slot) FROM checkpoints")
    world.run(400)
    slots = world.db.column("SELECT slot FROM checkpoints")
    assert slots[0] == first and len(slots) < 40
