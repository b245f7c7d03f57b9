"""The proof on real processes and sockets. One daemon serves many checks, since a start is dear."""

from reeflog.journal.addresses import STREAMED_AFTER_SLOTS
from reeflog.simnet import PROGRAM, address
from tests.support.stack import assert_each_task_ended_once

OTHER = address("another program")
START_KEYS = {
    *("program", "seconds", "ws_new", "ws_dupes", "backfill_new", "disconnects", "reconnects"),
    *("seal_passes", "seal_promoted", "repair_passes", "repair_filled", "reorg_passes"),
    *("reorg_considered", "reorg_reverted", "reorg_incomplete_passes", "journal"),
}
STATUS_KEYS = {
    *("db", "program", "events", "with_err", "confirmed", "finalized", "error", "missing"),
    *("reverted", "unsealed", "gaps", "gaps_open", "backfilled", "payload_pending"),
    *("payload_unavailable", "payload_invalid", "accounts_held", "accounts_missing"),
    *("accounts_unreachable", "owners_held", "owners_missing", "account_data_held"),
    *("account_data_missing", "max_seq", "min_slot", "max_slot", "origin_slot"),
    "complete_through_slot",
}


def signatures(rows):
    return [row["signature"] for row in rows]


def test_a_rolled_back_ledger_retracts_exactly_the_undone_events(stack):
    stack.start(reorg_lookback=10**6)  # However far the chain runs while this test waits.
    kept = stack.land(3)
    undone = stack.land(3) + stack.land(2, notify=False) + stack.land(1, err="AccountInUse")
    stack.settle()
    assert len(stack.rows("settled")) == 9

    with stack.chain.lock:
        stack.chain.roll_back(kept[0].slot)
        reused = stack.land(2, notify=False)
        stack.chain.finalize()
    stack.until(lambda: stack.chain.advance() or stack.status()["reverted"] == len(undone))
    stack.settle()
    report = stack.stop()

    retractions = stack.run("reorg", "tail").rows
    assert sorted(signatures(retractions)) == sorted(tx.signature for tx in undone)
    assert {row["reason"] for row in retractions} == {"rollback"}
    settled = signatures(stack.run("tail", "--settled").rows)
    assert sorted(settled) == sorted(tx.signature for tx in kept + reused)
    assert stack.log("proof.voided")
    assert report.keys() >= START_KEYS
    assert report["reorg_reverted"] == len(undone)
    assert stack.run("status").json.keys() >= STATUS_KEYS
    assert_each_task_ended_once(stack.log())


def test_commands_go_through_a_running_daemon(stack):
    """Its own passes are off, so whatever changes is the work of a command."""
    stack.start(repair_every=0, seal_every=0, reorg_every=0, payload_limit=0)
    stack.land(2)
    stack.land(2, notify=False)
    stack.chain.phantom(stack.traffic.make())
    stack.until(lambda: stack.status()["events"] == 3)
    stack.chain.finalize()

    def ask(*command):
        ran = stack.run(*command, "--rpc", stack.rpc)
        assert ran.code == 0, ran
        return ran.json

    assert ask("seal")["seal_pass"]["finalized"] == 2
    assert ask("verify")["missing_count"] == 2
    assert ask("repair")["filled"] == 2
    assert ask("reorg", "check")["reverted"] == 1
    assert ask("hydrate")["hydrated"] == 2
    stack.assert_matches_chain()
    assert len(stack.log("event.retracted")) == len(stack.log("daemon.started")) == 1


def test_two_endpoints_and_two_addresses_while_running(stack):
    backup = stack.add_node()
    stack.endpoints.append({"name": "backup", "rpc": backup.rpc_url, "ws": backup.ws_url})
    stack.faults.old_dialect = backup.node.faults.old_dialect = True
    stack.start()
    assert stack.run("address", "add", OTHER).code == 0
    stack.until(lambda: stack.server.subscribers == backup.subscribers == 2)
    stack.chain.advance(STREAMED_AFTER_SLOTS)  # Until then, no socket is expected to have heard.
    stack.settle()

    stack.faults.drop_rate = 1
    with stack.chain.lock:
        mentions = [(OTHER,), (PROGRAM, OTHER), (PROGRAM,), (OTHER,)]
        txs = [stack.chain.submit(stack.traffic.make(*each)) for each in mentions]
        stack.chain.advance()
    stack.until(lambda: stack.status()["events"] == 4)
    stack.faults.error_rate = 1
    stack.settle()

    settled = stack.run("tail", "--settled").rows
    assert signatures(settled) == [tx.signature for tx in txs]
    assert [row["addresses"] for row in settled] == [sorted(each) for each in mentions]
    listed = stack.run("address", "list").json["addresses"]
    assert [each["address"] for each in listed] == sorted([PROGRAM, OTHER])
    assert all(each["proven_through_slot"] >= txs[0].slot for each in listed)

    stack.until(lambda: stack.status()["endpoints"][0]["benched"])
    primary, other = stack.run("status").json["endpoints"]
    assert primary["calls"] >= primary["errors"] > 0
    assert other["calls"] > other["errors"] == 0
    assert (primary["socket_missed"], other["socket_missed"]) == (4, 0)

    assert stack.run("address", "remove", PROGRAM).code == 1
    assert stack.run("init", "--program", OTHER).code == 1
    assert stack.run("address", "remove", OTHER).json["addresses"][0]["address"] == PROGRAM
    stack.until(lambda: backup.subscribers == 1)
    assert len(stack.rows()) == 4
