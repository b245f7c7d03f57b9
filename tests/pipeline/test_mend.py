"""Journals that took a wrong reply for the finalized slot, as the first release could."""

import pytest

from reeflog.messages.audit import Listed
from reeflog.messages.commands import Watch
from reeflog.messages.ingest import Notified
from reeflog.messages.probe import Probed
from reeflog.messages.reorg import Falls
from reeflog.pipeline import records
from reeflog.runtime.client import JournalClient
from reeflog.simnet import PROGRAM, address

FAR = 20_000_000


def commit(stack, *results):
    with JournalClient(stack.db) as client:
        for result in results:
            client.commit(result)


def run(stack, *command, code=0):
    ran = stack.run(*command, "--rpc", stack.rpc)
    assert ran.code == code, ran
    return ran


def catch_up(stack):
    stack.chain.finalize()
    run(stack, "repair")
    run(stack, "hydrate")


def test_a_journal_that_followed_another_cluster_says_so_and_gets_its_events_back(filled):
    retractions = [Falls(seq, "dropped", "another cluster", "default") for seq in range(1, 6)]
    proof = Listed(PROGRAM, 1001, FAR, [], "default", FAR)
    commit(filled, *retractions, Probed(FAR, None), proof)
    lost = filled.land(2)
    filled.chain.finalize()
    assert filled.status()["complete_through_slot"] == FAR

    assert "reeflog mend" in run(filled, "repair", code=3).err
    assert filled.log("journal.ahead")
    mended = run(filled, "mend").json
    assert mended["slots_ahead"] > 19_000_000
    assert mended["complete_through_slot"] == 1000
    catch_up(filled)

    settled = [row["signature"] for row in filled.rows("settled")]
    assert settled == [tx.signature for tx in (*filled.txs, *lost)]
    assert run(filled, "mend").json["slots_ahead"] == 0
    assert filled.status()["complete_through_slot"] >= lost[0].slot


def test_an_address_that_got_a_wild_origin_is_audited_after_all(filled):
    other = address("added later")
    commit(filled, Probed(FAR, None), Watch([other]))
    missed = filled.chain.submit(filled.traffic.make(other))
    filled.chain.finalize()
    run(filled, "mend")
    catch_up(filled)

    assert filled.rows("settled")[-1]["signature"] == missed.signature
    assert filled.status()["finalized_slot"] <= filled.chain.finalized_slot
    assert filled.status()["complete_through_slot"] >= missed.slot


def test_a_wild_origin_of_the_journal_goes_back_to_its_first_event(stack):
    commit(stack, Probed(FAR, stack.chain.genesis_hash))
    [heard], [missed] = stack.land(), stack.land()
    record = records.of_notification(heard.signature, heard.slot, None, heard.logs, (PROGRAM,))
    commit(stack, Notified("primary/ws", "ws", [record]))
    stack.chain.finalize()
    run(stack, "mend")
    catch_up(stack)

    assert [row["signature"] for row in stack.rows("settled")] == [
        heard.signature,
        missed.signature,
    ]


def test_slots_that_a_node_with_a_hole_proved_can_be_owed_again(filled):
    [missed], [later] = filled.land(), filled.land()
    filled.faults.holes = [(missed.slot, missed.slot)]
    catch_up(filled)
    filled.faults.holes = ()

    assert (
        run(filled, "mend", "--since-slot", missed.slot).json["complete_through_slot"] < missed.slot
    )
    catch_up(filled)
    found = [(row["signature"], row["late"]) for row in filled.rows("settled")[-2:]]
    assert found == [(later.signature, False), (missed.signature, True)]


def test_an_event_in_a_slot_that_will_never_come_is_retracted(filled):
    phantom = records.of_notification(filled.traffic.make().signature, FAR, None, [], (PROGRAM,))
    commit(filled, Notified("primary/ws", "ws", [phantom]))
    mark = filled.status()["complete_through_slot"]

    mended = run(filled, "mend").json
    assert (mended["retracted"], mended["complete_through_slot"]) == (1, mark)
    assert mended["finalized_slot"] < FAR


@pytest.mark.parametrize("flags", [(), ("--since-slot", 5)])
def test_a_new_journal_has_nothing_to_mend(stack, flags):
    assert "never started" in run(stack, "mend", *flags, code=1).err
