"""Hand-made replies, and the rows that a reader would make of them."""

import json
from functools import cache

import based58
import msgspec

from reeflog.solana.envelope import build_envelope
from reeflog.solana.transaction import Transaction
from tests.support import recorded


def address(number):
    return based58.b58encode(bytes([number + 1]) * 32).decode()


PAYER, PROGRAM, OTHER, MINT, TOKEN_PROGRAM = map(address, range(5))


def header(signers=1, readonly_signers=0, readonly_others=0):
    return {
        "numRequiredSignatures": signers,
        "numReadonlySignedAccounts": readonly_signers,
        "numReadonlyUnsignedAccounts": readonly_others,
    }


def reply(message=(), **meta):
    message = {
        "accountKeys": [PAYER, PROGRAM, OTHER],
        "header": header(),
        "instructions": [],
        **dict(message),
    }
    return {
        "slot": 7,
        "transaction": {"signatures": ["signature"], "message": message},
        "meta": {"err": None, "fee": 5000, "preBalances": [], "postBalances": [], **meta},
    }


def call(program, data=b"", accounts=(), height=None):
    return {
        "programIdIndex": [PAYER, PROGRAM, OTHER].index(program),
        "accounts": list(accounts),
        "data": based58.b58encode(data).decode(),
        "stackHeight": height,
    }


def parse(result):
    return msgspec.json.decode(json.dumps(result), type=Transaction)


def envelope_of(result):
    return json.loads(msgspec.json.encode(build_envelope(parse(result))))


def row(logs=None, outer=None, inner=(), err=None):
    """A row without an envelope, unless `outer` is given. `inner` belongs to the first of those."""
    groups = None if inner is None else [{"index": 0, "instructions": list(inner)}]
    result = reply({"instructions": outer}, err=err, innerInstructions=groups)
    return _row(logs, err, None if outer is None else envelope_of(result))


@cache
def recorded_rows():
    return [row_of(each) for each in recorded.transactions()]


def row_of(result):
    return _row(result["meta"].get("logMessages"), result["meta"]["err"], envelope_of(result))


def _row(logs, err, envelope):
    return {
        "accounts": envelope,
        "addresses": [PROGRAM],
        "err": err and json.dumps(err),
        "logs": logs,
        "logs_truncated": "Log truncated" in (logs or ()),
        "seal": "confirmed",
    }


def frame(program, *lines, height=1):
    return [f"Program {program} invoke [{height}]", *lines, f"Program {program} success"]
