"""Codama's nodes against bytes written out by hand."""

import pytest

from reeflog.decoding import load_idl
from tests.decoding.support import BODY, PAID, VALUES, codama, data_line, node, number, tagged
from tests.support.content import OTHER, PAYER, PROGRAM, call, frame, row

U8, KEY, TEXT = number("u8"), node("publicKeyType"), node("stringType", encoding="utf8")
REST, COUNTED = node("remainderCount"), node("prefixedCount", prefix=U8)
SIDES = [
    {"name": "bid"},
    {"name": "ask", "discriminator": 5, "tuple": node("tupleType", items=[U8])},
]
FROM_ONE = node("enumType", variants=[{"name": "on", "discriminator": 1}])
DEFINED = [
    {"name": "side", "type": node("enumType", variants=SIDES, size=number("u16"))},
    {"name": "itself", "type": node("definedTypeLink", name="itself")},
]


def first_instruction(save, document, data, program=PROGRAM):
    return load_idl(save(document))(row([], [call(program, data, [0])]))["instructions"][0]


def read(save, type_, data):
    document = codama(tagged("set", 4, {"name": "to", "type": type_}), definedTypes=DEFINED)
    return first_instruction(save, document, b"\4" + data)


@pytest.mark.parametrize(
    ("type_", "data", "value"),
    [
        (number("u16", endian="be"), b"\1\0", 256),
        (node("solAmountType", number=number("u64")), b"\xff" * 8, str(2**64 - 1)),
        (node("booleanType", size=number("u32")), b"\1\0\0\0", True),
        (TEXT, b"to the end", "to the end"),
        (node("sizePrefixType", type=TEXT, prefix=number("u64")), b"\1" + bytes(7) + b"a", "a"),
        (node("fixedSizeType", type=TEXT, size=4), b"ab\0\0", "ab"),
        (node("fixedSizeType", type=node("bytesType"), size=1), b"\xff", "/w=="),
        (node("fixedSizeType", type=U8, size=3), b"\7\0\0", 7),
        (node("optionType", item=KEY), b"\1" * 33, PAYER),
        (node("optionType", item=KEY, fixed=True, prefix=number("u32")), bytes(36), None),
        (node("zeroableOptionType", item=KEY), bytes(32), None),
        (node("zeroableOptionType", item=KEY), b"\1" * 32, PAYER),
        (node("zeroableOptionType", item=FROM_ONE), b"\0", None),
        (node("optionType", item=FROM_ONE, fixed=True), b"\0\0", None),
        (node("remainderOptionType", item=U8), b"", None),
        (node("arrayType", item=U8, count=REST), b"\1\2", [1, 2]),
        (node("setType", item=U8, count=node("fixedCount", value=1)), b"\7", [7]),
        (node("mapType", key=U8, value=U8, count=COUNTED), b"\1\2\3", [[2, 3]]),
        (node("definedTypeLink", name="side"), b"\0\0", {"bid": {}}),
        (node("definedTypeLink", name="side"), b"\5\0\7", {"ask": [7]}),
    ],
)
def test_a_value(save, type_, data, value):
    instruction = read(save, type_, data)
    assert (instruction["state"], instruction["args"]) == ("decoded", {"to": value})


@pytest.mark.parametrize(
    ("type_", "words"),
    [
        (node("sentinelType"), "'sentinelTypeNode' is not supported"),
        (number("shortU16"), "'shortU16' is not supported"),
        (node("definedTypeLink", name="absent"), "does not define the type absent"),
        (node("definedTypeLink", name="itself"), "more than 64 deep"),
        (node("arrayType", item=node("structType"), count=REST), "more than 65536 values"),
        (node("fixedSizeType", type=number("u16"), size=1), "too short"),
    ],
)
def test_what_cannot_be_read_says_why(save, type_, words):
    assert words in read(save, type_, b"\1\1")["reason"]


def test_a_discriminator_of_two_fields(save):
    nested = tagged("enable", 4, tagged("", 1)["arguments"][0] | {"name": "sub"}, accounts=["mint"])
    nested["discriminators"].append(node("fieldDiscriminator", name="sub", offset=1))
    read = first_instruction(save, codama(tagged("other", 4), nested), b"\4\1")
    assert (read["name"], read["args"], read["accounts"]) == ("enable", {}, {"mint": PAYER})


def test_only_a_sole_instruction_needs_no_discriminator(save):
    memo = {"name": "memo", "arguments": [{"name": "text", "type": TEXT}]}
    assert first_instruction(save, codama(memo), b"hi")["args"] == {"text": "hi"}
    assert first_instruction(save, codama(memo, tagged("other", 4)), b"hi")["state"] == "unknown"


def test_an_additional_program_is_read_too(save):
    other = codama(tagged("close", 9), name="other", publicKey=OTHER)["program"]
    document = codama() | {"additionalPrograms": [other]}
    assert first_instruction(save, document, b"\x09", OTHER)["name"] == "close"


def test_an_event(save):
    prefix = {
        "type": node("fixedSizeType", size=8, type=node("bytesType")),
        "value": node("bytesValue", encoding="base16", data=PAID.hex()),
    }
    fields = [{"name": "amount", "type": number("u64")}, {"name": "tip", "type": number("u16")}]
    paid = {
        "name": "paid",
        "data": node("hiddenPrefixType", prefix=[prefix], type=node("structType", fields=fields)),
        "discriminators": [node("constantDiscriminator", constant=prefix, offset=0)],
    }
    decoded = load_idl(save(codama(events=[paid])))(row(frame(PROGRAM, data_line(PAID + BODY))))
    assert [event["fields"] for event in decoded["events"]] == [VALUES]
