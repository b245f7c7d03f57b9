"""What the gRPC tests share: one full transaction, a server that follows a script, and a reader."""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager

import grpc
import msgspec
from based58 import b58encode

from reeflog.pipeline.records import of_transaction
from reeflog.solana.failures import StreamError
from reeflog.solana.transaction import Transaction
from reeflog.solana.yellowstone import geyser_pb2 as wire
from reeflog.solana.yellowstone.stream import subscribe

TOKEN = "s3cret-Token"
PING = wire.Update(ping=wire.Ping()).SerializeToString()


def key(number, size=32):
    return b58encode(bytes([number]) * size).decode()


def _balance(amount, **known):
    stated = {"amount": amount, "decimals": 6}
    return {"accountIndex": 4, "mint": key(20), "uiTokenAmount": stated, **known}


PROGRAM = key(7)

# Neighbouring fields differ, so that two which changed places would show.
_RESULT = {
    "slot": 2**40,
    "transactionIndex": 17,
    "version": 0,
    "transaction": {
        "signatures": [key(99, 64)],
        "message": {
            "header": {
                "numRequiredSignatures": 3,
                "numReadonlySignedAccounts": 1,
                "numReadonlyUnsignedAccounts": 2,
            },
            "accountKeys": [key(number) for number in range(1, 8)],
            "instructions": [{"programIdIndex": 6, "accounts": [0, 9, 7], "data": key(5, 90)}],
        },
    },
    "meta": {
        "err": {"InstructionError": [0, {"Custom": 6001}]},
        "fee": 5000,
        "computeUnitsConsumed": 1234,
        "preBalances": [2**64 - 1, *range(9)],
        "postBalances": [2**64 - 5001, *range(9)],
        "logMessages": ["Program log: für", "Log truncated"],
        "innerInstructions": [
            {
                "index": 1,
                "instructions": [
                    {"programIdIndex": 5, "accounts": [8], "data": "11", "stackHeight": 3},
                    {"programIdIndex": 6, "accounts": [], "data": ""},
                ],
            }
        ],
        "preTokenBalances": [_balance("10")],
        "postTokenBalances": [_balance("25", owner=key(21), programId=key(22))],
        "loadedAddresses": {"writable": [key(8)], "readonly": [key(9), key(10)]},
    },
}


def result(version=0, **meta):
    """A `getTransaction` result that has every field reeflog reads."""
    made = copy.deepcopy(_RESULT) | {"version": version}
    made["meta"] |= meta
    return made


def over_json(result):
    """What the journal gets from this result over JSON-RPC, block time aside."""
    same = {"transactionIndex": 0} | result | {"blockTime": None}
    return of_transaction(msgspec.convert(same, Transaction))


def slot_update(slot, status=wire.CONFIRMED):
    return wire.Update(slot=wire.SlotUpdate(slot=slot, status=status)).SerializeToString()


@contextmanager
def scripted(script):
    """Serve Subscribe with a generator `script(requests, context)` of bytes. Gives the URL."""
    handler = grpc.stream_stream_rpc_method_handler(script, wire.Request.FromString)
    service = grpc.method_handlers_generic_handler("geyser.Geyser", {"Subscribe": handler})
    server = grpc.server(ThreadPoolExecutor(), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def read(url, token=None, addresses=(PROGRAM,), from_slot=None, timeout_s=60, each=None):
    """Read until the stream ends or `each(item)` is true. Gives the items, and the error if any."""

    async def run():
        items = []
        try:
            async with aclosing(subscribe(url, token, addresses, from_slot, timeout_s)) as stream:
                async for item in stream:
                    items.append(item)
                    if each and each(item):
                        return items, None
        except StreamError as error:
            return items, error
        raise AssertionError("the stream ended without an error")

    return asyncio.run(run())
