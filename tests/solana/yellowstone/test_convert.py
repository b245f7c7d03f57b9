import gzip
import io
import re

import pytest
from based58 import b58encode
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reeflog.pipeline.records import of_transaction
from reeflog.simnet.protobuf import encode_update
from reeflog.solana.envelope import build_envelope
from reeflog.solana.yellowstone import base58
from reeflog.solana.yellowstone import geyser_pb2 as wire
from reeflog.solana.yellowstone.convert import DATA_MAX_BYTES, Malformed, to_transaction
from tests.solana.yellowstone.support import over_json, result
from tests.support import recorded


def update_of(result):
    sent = encode_update(result, result["slot"], result.get("transactionIndex", 0))
    return wire.Update.FromString(sent).transaction


def over_grpc(result):
    return of_transaction(to_transaction(update_of(result)))


def test_every_recorded_transaction_reads_as_it_does_over_json_rpc():
    results = recorded.transactions()
    assert len(results) > 1000
    for each in results:
        assert over_grpc(each) == over_json(each)


@pytest.mark.parametrize(
    "given",
    [
        result("legacy"),
        result(0),
        result(1),
        result(err=None),
        result(logMessages=None, innerInstructions=None),
        result(logMessages=[], innerInstructions=[]),
        result() | {"meta": None},
    ],
)
def test_versions_and_unknown_parts_read_as_they_do_over_json_rpc(given):
    assert over_grpc(given) == over_json(given)


def test_an_error_without_bytes_is_still_a_failure():
    assert to_transaction(update_of(result(err={"Unknown": ""}))).err == {"Unknown": ""}


@pytest.mark.parametrize(
    "damage",
    [
        lambda update: update.ClearField("executed"),
        lambda update: update.executed.ClearField("transaction"),
        lambda update: setattr(update, "slot", 2**63),
        lambda update: setattr(update.executed, "index", 2**63),
        lambda update: setattr(update.executed, "signature", bytes(64)),
        lambda update: setattr(update.executed, "signature", b"\x01" * 63),
        lambda update: update.executed.meta.loaded_readonly.append(b"\x01" * 33),
        lambda update: update.executed.transaction.message.instructions.add(
            data=bytes(DATA_MAX_BYTES + 1)
        ),
    ],
)
def test_what_no_node_can_have_sent_is_malformed(damage):
    update = update_of(result())
    damage(update)
    with pytest.raises(Malformed):
        to_transaction(update)


def test_the_recorded_grpc_transaction_agrees_with_its_own_logs_and_fee():
    raw = recorded.path("grpc/subscribe-update-transaction.bin").read_bytes()
    transaction = to_transaction(wire.TransactionUpdate.FromString(raw))
    envelope = build_envelope(transaction)
    calls = re.findall(r"^Program (\w+) invoke \[(\d)]$", "\n".join(transaction.logs), re.M)
    assert (transaction.slot, transaction.version, len(calls)) == (420_181_274, 0, 20)
    in_order = sorted(envelope.instructions, key=lambda each: each.outer)
    assert [(each.program_id, str(each.stack_height)) for each in in_order] == calls
    assert sum(change.delta for change in envelope.lamport_changes) == -envelope.fee < 0
    assert envelope.accounts_total == len(transaction.meta.pre_balances)


def test_the_recorded_stream_parses_and_confirms_each_slot_once():
    stream = io.BytesIO(
        gzip.decompress(recorded.path("grpc/subscribe-updates.bin.gz").read_bytes())
    )
    updates = []
    while length := stream.read(4):
        updates.append(wire.Update.FromString(stream.read(int.from_bytes(length))))
    kinds = [update.WhichOneof("kind") for update in updates]
    assert (kinds.count("slot"), kinds.count("ping"), kinds.count(None)) == (295, 1, 39_890)
    confirmed = [update.slot.slot for update in updates if update.slot.status == wire.CONFIRMED]
    assert confirmed == list(range(398_202_772, 398_202_821))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 70), st.binary(max_size=70) | st.binary(min_size=64, max_size=400))
@example(70, b"")
@example(0, (58**128).to_bytes(94))
@example(0, (58**128 - 1).to_bytes(94))
def test_base58_agrees_with_the_library(zeros, rest):
    data = bytes(zeros) + rest
    assert base58.encode(data) == b58encode(data).decode()
