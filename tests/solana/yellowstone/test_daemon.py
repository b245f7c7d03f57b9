"""The real daemon on the simulated node's gRPC."""

import json
from collections import Counter

from reeflog.base.packing import unpack
from reeflog.journal.reader import Reader
from reeflog.simnet import Replay
from reeflog.simnet.geyser import Geyser
from reeflog.simnet.tx import block_time
from reeflog.solana.replies import err_text
from tests.solana.yellowstone.support import TOKEN, over_json
from tests.support import recorded

# The chain stands still between steps, and that is not a stall.
PATIENT = {"stall_seconds": 600, "timeout_seconds": 60}


def serve_grpc(stack, socket=False):
    geyser = stack.cleanup.enter_context(Geyser(stack.node, token=TOKEN))
    geyser.faults.replay_slots = 10**6
    stack.endpoints[0] |= {"grpc": geyser.url, "token": TOKEN}
    if not socket:
        del stack.endpoints[0]["ws"]
    return geyser


def envelope_over_json(tx):
    envelope = json.loads(unpack(over_json(tx.result()).envelope))
    return envelope | {"account_data": None, "account_owners": None}


def addresses_covering(txs):
    """A few addresses, of which each transaction mentions one."""
    while txs:
        [(address, _)] = Counter(key for tx in txs for key in tx.keys).most_common(1)
        txs = [tx for tx in txs if address not in tx.keys]
        yield address


def test_every_recorded_transaction_is_journaled_whole_with_no_call(make_stack):
    txs = list(iter(Replay(recorded.transactions()).next, None))
    program, *others = addresses_covering(txs)
    stack = make_stack(program=program)
    for address in others:
        assert stack.run("address", "add", address).code == 0
    serve_grpc(stack)
    stack.start("--accounts", **PATIENT)
    with stack.chain.lock:
        for tx in txs:
            stack.chain.submit(tx)
        stack.chain.advance()
    stack.until(lambda: stack.status()["events"] == len(recorded.transactions()))
    stack.settle()

    rows = stack.run("tail", "--with-accounts", "--limit", len(txs)).rows
    for row, tx in zip(rows, txs, strict=True):
        assert (row["signature"], row["source"]) == (tx.signature, "grpc")
        assert (row["logs"], row["err"]) == (tx.logs, err_text(tx.err))
        assert row["accounts"] == envelope_over_json(tx)
    assert stack.node.calls["getTransaction"] == 0
    with Reader(str(stack.db)) as reader:
        assert (reader.db.counter("grpc_new"), reader.db.counter("ws_new")) == (len(txs), 0)
    stack.stop()


def test_beside_a_socket_there_is_one_event_and_grpc_brings_its_envelope(stack):
    geyser = serve_grpc(stack, socket=True)
    stack.faults.null_for_slots = 10**6  # So that no call can bring the envelope.
    stack.start("--accounts", **PATIENT)
    stack.until(lambda: stack.chain.advance() or len(stack.log("stream.connected")) == 2)
    geyser.faults.stall = True
    [tx] = stack.land()
    stack.until(lambda: stack.status()["accounts_missing"] == 1)

    geyser.drop_readers()  # The replay after this holds the gRPC copy.
    stack.until(lambda: stack.status()["accounts_missing"] == 0)
    [row] = stack.run("tail", "--with-accounts").rows
    assert (row["signature"], row["source"]) == (tx.signature, "ws")
    assert row["accounts"] == envelope_over_json(tx)

    assert row["block_time"] is None  # gRPC carries none.
    stack.settle()
    assert stack.rows("settled")[0]["block_time"] == block_time(tx.slot)
    stack.stop()


def test_a_wrong_token_is_named_in_the_event_log_and_shown_nowhere(stack):
    geyser = serve_grpc(stack)
    geyser.token = "another"
    stack.endpoints[0]["grpc"] += f"/{TOKEN}-path"
    stack.start(wait=False, **PATIENT)
    failure, *_ = stack.until(lambda: stack.log("stream.failed"))
    report = stack.stop()

    assert (failure["stream"], failure["reason"]) == ("primary/grpc", "unauthenticated")
    assert "No valid auth token" in failure["detail"]
    written = b"".join(
        path.read_bytes() for path in stack.directory.glob("reeflog.db*") if path.is_file()
    )
    assert TOKEN.encode() not in written
    assert TOKEN not in f"{report}{stack.stderr()}"


def test_whatever_becomes_of_a_replay_it_goes_live_and_the_audit_fills_the_gap(stack):
    geyser = serve_grpc(stack)
    stack.start(**PATIENT)

    def break_stream(lagged=False):
        """Lose a transaction in a break. Gives each `from_slot` asked for until it is live."""
        asked = len(geyser.subscriptions)
        with stack.chain.lock:
            geyser.drop_readers(lagged)
            lost.extend(stack.land())
        stack.until(lambda: geyser.subscribers)
        live.extend(stack.land())
        stack.until(lambda: live[-1].signature in sources())
        return geyser.subscriptions[asked:]

    def sources():
        return {row["signature"]: row["source"] for row in stack.rows(logs=False)}

    lost, live = [], []
    assert break_stream(lagged=True) == [None]
    geyser.faults.replay_slots = 0
    refused, then = break_stream()
    assert refused < lost[-1].slot and then is None
    geyser.faults.ignore_from_slot = True
    [ignored] = break_stream()
    assert ignored < lost[-1].slot

    stack.settle()
    stack.until(lambda: stack.status()["gaps_open"] == 0)
    stack.assert_matches_chain()
    assert [sources()[tx.signature] == "grpc" for tx in live + lost] == [True] * 3 + [False] * 3
    reasons = [line["reason"] for line in stack.log("stream.failed")]
    assert reasons == ["lagged", "transport_error", "replay_refused", "transport_error"]
    assert geyser.attempts == 5
    stack.stop()
