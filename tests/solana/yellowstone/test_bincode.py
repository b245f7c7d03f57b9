import json

import pytest
from solders.transaction_status import TransactionStatus

from reeflog.simnet.protobuf import encode_error
from reeflog.solana.yellowstone.bincode import decode_error

# solders has no bincode for an error alone, so it rides in a status: slot 0, no confirmations, Ok.
BEFORE, AFTER = bytes(13) + b"\x01", b"\x00"


def u32(number):
    return number.to_bytes(4, "little")


def known_to_solders(prefix):
    """The bytes and the JSON of every variant that may follow the prefix."""
    found = {}
    for number in range(256):
        for payload in (b"", b"\x03", u32(4_000_000_001)):
            raw = prefix + u32(number) + payload
            try:
                status = TransactionStatus.from_bytes(BEFORE + raw + AFTER)
            except ValueError:
                continue
            if bytes(status) == BEFORE + raw + AFTER:
                found[raw] = json.loads(status.to_json())["err"]
    return found


@pytest.mark.parametrize(
    ("prefix", "variants"), [(b"", 38), (u32(8) + b"\x02", 54)], ids=["transaction", "instruction"]
)
def test_every_variant_agrees_with_solders(prefix, variants):
    expected = known_to_solders(prefix)
    assert len(expected) == variants
    assert {raw: decode_error(raw) for raw in expected} == expected
    assert [encode_error(err) for err in expected.values()] == list(expected)


@pytest.mark.parametrize("text", ["", "Unknown", "für"])
def test_an_older_nodes_borsh_error_keeps_its_text(text):
    raw = u32(8) + b"\x01" + u32(44) + len(text.encode()).to_bytes(8, "little") + text.encode()
    assert decode_error(raw) == {"InstructionError": [1, {"BorshIoError": text}]}
    assert encode_error(decode_error(raw)) == raw


@pytest.mark.parametrize(
    "raw",
    [
        "",
        "0000",
        "27000000",  # The first variant that does not exist yet.
        "27000000 0102",
        "00000000 01",
        "08000000",
        "08000000 02",
        "08000000 02 36000000",
        "08000000 02 01000000 01",
        "08000000 02 19000000 7117",
        "08000000 02 2c000000 0000",
        "08000000 02 2c000000 0500000000000000 41",
        "08000000 02 2c000000 0100000000000000 ff",
        "1e000000",
        "1f000000 0102",
    ],
)
def test_an_unknown_or_malformed_error_is_kept_whole(raw):
    assert decode_error(bytes.fromhex(raw)) == {"Unknown": raw.replace(" ", "")}
