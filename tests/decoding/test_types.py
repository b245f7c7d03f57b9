"""An IDL's types against bytes written out by hand."""

import struct

import msgspec
import pytest

from reeflog.decoding.anchor import Definition, Types
from reeflog.decoding.borsh import Cursor, Undecodable
from tests.support.content import PAYER


def defined(name, *generics):
    return {"defined": {"name": name, "generics": list(generics)}}


def structure(name, fields, *generics):
    body = {"kind": "struct", "fields": fields}
    return {"name": name, "type": body, "generics": [{"name": each} for each in generics]}


def of_type(described):
    return {"kind": "type", "type": described}


VARIANTS = [
    {"name": "Stop"},
    {"name": "Go", "fields": ["u8", "bool"]},
    {"name": "Turn", "fields": [{"name": "by", "type": "i8"}]},
]
T, N = {"generic": "T"}, {"generic": "N"}
DEFINITIONS = [
    {"name": "Move", "type": {"kind": "enum", "variants": VARIANTS}},
    {"name": "New", "type": {"kind": "type", "alias": "u16"}},
    {"name": "Old", "type": {"kind": "alias", "value": "u16"}},
    {"name": "Itself", "type": {"kind": "type", "alias": defined("Itself")}},
    structure("Empty", None),
    structure("Chain", [{"name": "next", "type": {"option": {"defined": "Chain"}}}]),
    structure("Row", [{"array": [T, N]}], "T", "N"),
    structure("Grid", [defined("Row", of_type(T), of_type(N))], "T", "N"),
    structure("Grows", [defined("Grows", of_type({"vec": T}))], "T"),
    structure("Own", []) | {"serialization": {"custom": "rkyv"}},
    structure("Twice0", []),
    *(structure(f"Twice{n + 1}", [defined(f"Twice{n}")] * 2) for n in range(40)),
]
TYPES = Types(msgspec.convert(DEFINITIONS, list[Definition]))


def read(described, data):
    cursor = Cursor(data)
    [value] = TYPES.fields([described], {}).read(cursor)
    return value, data[cursor.offset :]


@pytest.mark.parametrize(
    ("described", "data", "value"),
    [
        ("u32", b"\xff" * 4, 2**32 - 1),
        ("i16", b"\xfe\xff", -2),
        ("u64", b"\1" + bytes(7), "1"),
        ("i64", b"\xff" * 8, "-1"),
        ("u128", b"\xff" * 16, str(2**128 - 1)),
        ("i256", bytes(31) + b"\x80", str(-(2**255))),
        ("f32", struct.pack("<f", 1.5), 1.5),
        ("f64", struct.pack("<d", float("-inf")), "-Infinity"),
        ("string", b"\2\0\0\0\xc3\xa9", "é"),
        ("bytes", b"\1\0\0\0\xff", "/w=="),
        ("pubkey", b"\1" * 32, PAYER),
        ("publicKey", b"\1" * 32, PAYER),
        ({"option": "u8"}, b"\0", None),
        ({"option": "u8"}, b"\1\5", 5),
        ({"option": "Unheard"}, b"\0", None),
        ({"vec": {"array": ["u8", 2]}}, b"\2\0\0\0\1\2\3\4", [[1, 2], [3, 4]]),
        ({"hashMap": ["u8", "bool"]}, b"\1\0\0\0\7\1", [[7, True]]),
        ({"bTreeMap": ["u8", "u8"]}, bytes(4), []),
        ({"hashSet": "u8"}, b"\2\0\0\0\1\2", [1, 2]),
        ({"bTreeSet": "i8"}, b"\1\0\0\0\xff", [-1]),
        ({"tuple": ["u8", "bool"]}, b"\7\0", [7, False]),
        ({"coption": "u16"}, b"\1\0\0\0\7\0", 7),
        ({"coption": "u16"}, bytes(6), None),
        ({"coption": "bool"}, bytes(4) + b"\7", None),
        (defined("Move"), b"\0", {"Stop": {}}),
        (defined("Move"), b"\1\5\1", {"Go": [5, True]}),
        (defined("Move"), b"\2\xff", {"Turn": {"by": -1}}),
        (defined("New"), b"\1\1", 257),
        ({"defined": "Old"}, b"\1\1", 257),
        (defined("Chain"), b"\1\0", {"next": {"next": None}}),
        (defined("Grid", of_type("i8"), {"kind": "const", "value": "2"}), b"\1\xff", [[[1, -1]]]),
    ],
)
def test_a_value(described, data, value):
    assert read(described, data + b"rest") == (value, b"rest")


@pytest.mark.parametrize(
    ("described", "data", "words"),
    [
        ("bool", b"\2", "2 where 0 or 1"),
        ({"option": "u8"}, b"\2\0", "2 where 0 or 1"),
        ("string", b"\1\0\0\0\xff", "not UTF-8"),
        ("string", b"\xff\xff\xff\xff", "too short"),
        ("f32", struct.pack("<f", float("nan")), "NaN"),
        (defined("Move"), b"\3", "variant 3 of an enum that has 3"),
        (defined("Move"), b"\2", "Turn.by: too short"),
        (defined("Absent"), b"", "does not define the type Absent"),
        (defined("Own"), b"", "serialization of its own"),
        (defined("Row"), b"", "no value for the length N"),
        ({"heap": "u8"}, b"", "not supported"),
        ({"vec": defined("Empty")}, b"\xff\xff\xff\xff", "more than 65536 values"),
        ({"array": [defined("Empty"), 2**60]}, b"", "more than 65536 values"),
        (defined("Twice40"), b"", "more than 65536 values"),
        (defined("Chain"), b"\1" * 5000, "more than 64 deep"),
        (defined("Itself"), b"", "more than 64 deep"),
        (defined("Grows", of_type("u8")), b"", "more than 64 deep"),
    ],
)
def test_what_cannot_be_read_says_why(described, data, words):
    with pytest.raises(Undecodable, match=words):
        read(described, data)
