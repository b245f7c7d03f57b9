"""Our messages against those of Yellowstone's makers, both ways, over real connections."""

import base64
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from based58 import b58decode

from reeflog.pipeline.records import of_transaction
from reeflog.simnet import Chain, Node, Replay
from reeflog.simnet.geyser import Geyser
from reeflog.simnet.protobuf import encode_error
from tests.solana.yellowstone.support import PROGRAM, TOKEN, key, over_json, read, result

PYTHON = os.environ.get("REEFLOG_TEST_STUBS_PYTHON")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="REEFLOG_TEST_STUBS_PYTHON is unset; see .ci/install-stubs"
)

REQUEST = {
    "slots": {"reeflog": {"filter_by_commitment": True}},
    "transactions": {"reeflog": {"account_include": [PROGRAM]}},
    "commitment": "CONFIRMED",
    "from_slot": "1001",
}
PING = {"ping": {"id": 1}}
RESULTS = [
    result("legacy", err=None, logMessages=None),
    result(0),
    result(1, innerInstructions=None),
]


@contextmanager
def makers(role, **arguments):
    """Gives a function that reads the peer's next line."""
    command = [PYTHON, Path(__file__).with_name("makers.py"), role]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        print(json.dumps(arguments), file=peer.stdin, flush=True)
        yield lambda: json.loads(peer.stdout.readline())
    assert peer.returncode == 0


def raw(data):
    return base64.b64encode(b58decode(data.encode()) if isinstance(data, str) else data).decode()


def present(**fields):
    """Protobuf leaves out a field that has its default."""
    return {name: value for name, value in fields.items() if value or value == {}}


def their_instruction(each):
    return present(
        program_id_index=each["programIdIndex"],
        accounts=raw(bytes(each["accounts"])),
        data=raw(each["data"]),
        stack_height=each.get("stackHeight"),
    )


def their_balance(each):
    return present(
        account_index=each["accountIndex"],
        mint=each["mint"],
        ui_token_amount=each["uiTokenAmount"],
        owner=each.get("owner"),
        program_id=each.get("programId"),
    )


def their_update(result):
    """The result under the makers' field names, so that only their stubs supply the numbers."""
    message, meta = result["transaction"]["message"], result["meta"]
    header = message["header"]
    their_message = present(
        header={
            "num_required_signatures": header["numRequiredSignatures"],
            "num_readonly_signed_accounts": header["numReadonlySignedAccounts"],
            "num_readonly_unsigned_accounts": header["numReadonlyUnsignedAccounts"],
        },
        account_keys=[*map(raw, message["accountKeys"])],
        instructions=[*map(their_instruction, message["instructions"])],
        versioned=result["version"] != "legacy",
        config={} if result["version"] == 1 else None,
    )
    their_meta = present(
        err=meta["err"] and {"err": raw(encode_error(meta["err"]))},
        fee=str(meta["fee"]),
        pre_balances=[*map(str, meta["preBalances"])],
        post_balances=[*map(str, meta["postBalances"])],
        inner_instructions=[
            group | {"instructions": [*map(their_instruction, group["instructions"])]}
            for group in meta["innerInstructions"] or ()
        ],
        inner_instructions_none=meta["innerInstructions"] is None,
        log_messages=meta["logMessages"],
        log_messages_none=meta["logMessages"] is None,
        pre_token_balances=[*map(their_balance, meta["preTokenBalances"])],
        post_token_balances=[*map(their_balance, meta["postTokenBalances"])],
        loaded_writable_addresses=[*map(raw, meta["loadedAddresses"]["writable"])],
        loaded_readonly_addresses=[*map(raw, meta["loadedAddresses"]["readonly"])],
        compute_units_consumed=str(meta.get("computeUnitsConsumed", "")),
    )
    info = {
        "signature": raw(result["transaction"]["signatures"][0]),
        "transaction": {"message": their_message},
        "meta": their_meta,
        "index": str(result["transactionIndex"]),
    }
    return {"transaction": {"transaction": info, "slot": str(result["slot"])}}


def test_their_server_understands_our_requests_and_we_its_updates():
    updates = [
        {"pong": {"id": 1}},
        *(their_update(each) | {"filters": ["reeflog"]} for each in RESULTS),
        {"block_meta": {"slot": 7}},
        {"slot": {"slot": 7, "parent": 6, "status": "SLOT_CONFIRMED", "bank_id": 3}},
        {"slot": {"slot": 8, "status": "SLOT_DEAD", "dead_error": "bad entry"}},
    ]
    with makers("serve", updates=updates) as said:
        (*transactions, slot), error = read(said(), TOKEN, from_slot=1001)
        assert [said(), said(), said()] == [TOKEN, REQUEST, PING]
    assert [*map(of_transaction, transactions)] == [*map(over_json, RESULTS)]
    assert (slot, error.reason) == (7, "closed")


def test_their_client_understands_the_simulated_node():
    chain = Chain()
    txs = [chain.submit(tx) for tx in iter(Replay(_signed_apart(RESULTS)).next, None)]
    chain.advance()
    expected = [
        {"ping": {}},
        *(their_update(tx.result()) for tx in txs),
        {"slot": {"slot": "1001", "status": "SLOT_CONFIRMED"}},
        {"pong": {"id": 1}},
    ]
    with Geyser(Node(chain)) as geyser:
        target = geyser.url.removeprefix("http://")
        with makers("subscribe", target=target, requests=[REQUEST, PING], count=6) as said:
            assert said() == expected


def _signed_apart(results):
    for number, each in enumerate(results, 1):
        yield each | {"transaction": each["transaction"] | {"signatures": [key(number, 64)]}}
