import base64

from reeflog.base.packing import pack
from reeflog.messages.ingest import Notified, TxRecord
from reeflog.runtime.client import JournalClient
from reeflog.simnet import address, jsonrpc


def hydrate(stack, *flags, **settings):
    return stack.run("hydrate", "--settings", stack.settings(**settings), *flags)


def listing(make_stack, *mentions):
    stack = make_stack(since_slot=1001)
    for named in mentions:
        stack.chain.submit(stack.traffic.make(stack.program, *named))
    stack.chain.finalize()
    stack.run("repair", "--rpc", stack.rpc)
    return stack


def test_a_second_run_makes_no_call(listed):
    report = hydrate(listed, "--owners").json
    assert report == {
        **{"complete": True, "error": None, "considered": 5, "hydrated": 5, "pending_left": 0},
        **{"unavailable": 0, "invalid": 0, "failed": 0},
        **{"unavailable_sample": [], "invalid_sample": []},
        "accounts": {"requested": False},
        "account_data": {"requested": False},
        "owners": {
            **{"requested": True, "complete": True, "error": None},
            **{"considered": 5, "stored": 5, "left": 0, "rpc_calls": 1},
        },
    }
    calls = listed.node.calls.total()
    assert hydrate(listed, "--accounts", "--owners").code == 0
    assert listed.node.calls.total() == calls


def test_what_is_left_exits_3(listed):
    ran = hydrate(listed, "--limit", 2)
    assert (ran.code, ran.json["hydrated"], ran.json["pending_left"]) == (3, 2, 3)
    assert "3 payloads still owed" in ran.err

    listed.faults.archive_down = True
    report = hydrate(listed).json
    assert (report["failed"], report["unavailable"], report["complete"]) == (3, 0, False)


def test_a_batch_of_0_turns_that_part_off(filled):
    ran = hydrate(filled, "--owners", "--owners-batch", 0, "--account-data")
    assert (ran.code, ran.json["owners"]) == (0, {"requested": False})
    assert (ran.json["account_data"]["stored"], filled.status()["owners_held"]) == (5, 0)


def test_a_provider_that_takes_five_keys_is_asked_for_five(filled):
    filled.faults.accounts_max = 5
    assert hydrate(filled, "--owners").json["owners"]["stored"] == 5


def test_captured_logs_are_never_overwritten(filled):
    [tx] = filled.land()
    captured = TxRecord(tx.signature, tx.slot, None, (filled.program,), pack(["as heard"]), False)
    with JournalClient(filled.db) as client:
        client.commit(Notified("test", "ws", [captured]))
    assert hydrate(filled).json["considered"] == 0
    assert hydrate(filled, "--accounts").json["accounts"]["stored"] == 1
    row = filled.rows()[-1]
    assert (row["logs"], row["accounts"]["slot"]) == (["as heard"], tx.slot)


def test_a_refused_key_is_invalid_and_holds_nobody(listed, monkeypatch):
    monkeypatch.setitem(jsonrpc._MESSAGES, -32602, "Invalid param: Invalid")
    listed.node.script("getTransaction", -32602)
    report = hydrate(listed).json
    assert (report["invalid"], report["hydrated"], report["complete"]) == (1, 4, True)
    assert report["invalid_sample"] == [listed.run("tail").rows[0]["signature"]]
    assert listed.run("tail").rows[0]["payload_state"] == "invalid"


def test_pruned_everywhere_is_unavailable_but_another_endpoint_is_asked_first(listed):
    listed.faults.first_available_slot = listed.chain.finalized_slot - 2
    listed.endpoints.append({"name": "archive", "rpc": listed.add_node().rpc_url})
    assert hydrate(listed, "--limit", 2).json["hydrated"] == 2

    listed.endpoints.pop()
    assert hydrate(listed).json["unavailable"] == 3
    listed.faults.first_available_slot = 0
    assert hydrate(listed).json["considered"] == 0
    assert hydrate(listed, "--retry").json["hydrated"] == 3


def test_a_block_replaces_many_calls_and_a_hidden_one_falls_back(make_stack):
    stack = make_stack(since_slot=1001)
    crowded, hidden, _ = stack.land(20), stack.land(10), stack.land(3)
    stack.chain.finalize()
    stack.run("repair", "--rpc", stack.rpc)
    stack.faults.hidden_blocks = {hidden[0].slot: -32004}
    stack.node.calls.clear()

    assert hydrate(stack, block_threshold=10).json["hydrated"] == 33
    blocks = stack.node.calls["getBlock"] - 2  # Less the probe's two headers.
    assert (blocks, stack.node.calls["getTransaction"]) == (2, 13)
    assert not any(stack.node.fetched[tx.signature] for tx in crowded)
    stack.assert_matches_chain()


def test_1100_addresses_cost_at_most_12_calls(make_stack):
    stack = listing(make_stack, *([address(f"{i} {j}") for j in range(21)] for i in range(50)))
    hydrate(stack)
    named = {each["address"] for row in stack.rows() for each in row["accounts"]["accounts"]}
    assert 1100 <= len(named) <= 1200

    report = hydrate(stack, "--owners").json["owners"]
    assert (report["stored"], report["complete"]) == (50, True)
    assert report["rpc_calls"] == stack.node.calls["getMultipleAccounts"] <= 12


def test_a_failed_batch_leaves_no_half_written_row(make_stack):
    stack = listing(make_stack, *([address(f"{i} {j}") for j in range(19)] for i in range(10)))
    stack.node.script("getMultipleAccounts", None, *["short_list"] * 4)
    ran = hydrate(stack, "--owners")
    assert ran.code == 3
    assert 0 < ran.json["owners"]["stored"] == 10 - ran.json["owners"]["left"] < 10

    for envelope in (row["accounts"] for row in stack.rows()):
        if found := envelope["account_owners"]:
            assert set(found["owners"]) == {each["address"] for each in envelope["accounts"]}
    assert hydrate(stack, "--owners").code == 0


def test_account_bytes_are_cut_at_the_cap_with_their_true_size(make_stack):
    huge, code, gone, owner = map(address, ("huge", "code", "gone", "owner"))
    stack = listing(make_stack, [huge, code, gone])
    data = bytes(range(256)) * 4096
    stack.chain.set_account(huge, owner=owner, data=data)
    stack.chain.set_account(code, owner=owner, data=b"elf", executable=True)
    stack.chain.close_account(gone)
    assert hydrate(stack, "--account-data", "--owners").code == 0

    [envelope] = (row["accounts"] for row in stack.run("tail", "--with-accounts").rows)
    found = envelope["account_data"]
    assert found["data"][huge] == {
        "state": "held",
        "encoding": "base64",
        "data": base64.b64encode(data[:16384]).decode(),
        "bytes": 2**20,
        "truncated": True,
        "truncation_verified": True,
    }
    assert found["data"][code] == {"state": "skipped_executable", "bytes": 3}
    assert code in found["skipped_executable"]
    assert found["missing"] == envelope["account_owners"]["missing"] == [gone]
    assert gone not in found["data"]
    assert envelope["account_owners"]["owners"][huge] == owner
