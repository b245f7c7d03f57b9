"""No byte of an error is lost, and it reads as Solana's own library reads it."""

import json

from solders.transaction_status import TransactionStatus

from reeflog.simnet.protobuf import encode_error
from reeflog.solana.yellowstone.bincode import decode_error
from tests.fuzz.damage import damaged_bytes
from tests.solana.yellowstone.test_bincode import AFTER, BEFORE, u32


def read_by_solders(raw):
    try:
        status = TransactionStatus.from_bytes(BEFORE + raw + AFTER)
    except ValueError:
        return None
    # Bytes after the error could pass for the status's last field.
    is_whole = bytes(status) == BEFORE + raw + AFTER and status.confirmation_status is None
    return json.loads(status.to_json())["err"] if is_whole else None


def case(rng):
    text = "é".encode() * rng.randrange(3)
    payloads = [b"", rng.randbytes(1), rng.randbytes(4), len(text).to_bytes(8, "little") + text]
    variant = rng.choice([rng.randrange(60), 25, 44])  # These two have a payload.
    raw = rng.choice([b"", u32(8) + rng.randbytes(1)]) + u32(variant) + rng.choice(payloads)
    if rng.random() < 0.5:
        raw = damaged_bytes(rng, raw)
    error = decode_error(raw)
    assert encode_error(error) == raw
    match error:
        case {"InstructionError": [_, {"BorshIoError": _}]}:
            yield "text"  # Which only older nodes send, and solders no longer reads.
        case {"Unknown": _}:
            assert read_by_solders(raw) is None
            yield "unknown"
        case _:
            assert read_by_solders(raw) == error
            yield "known"


def test_bincode(fuzz):
    fuzz(case, 2000, reaches=["known", "unknown", "text"])
