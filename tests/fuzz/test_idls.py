"""A damaged IDL is refused or loads, and what loads serves every use without raising."""

import json
from contextlib import suppress

import msgspec

from reeflog.base.errors import Refused
from reeflog.decoding import load_idls
from reeflog.decoding.check import inspect
from reeflog.decoding.filters import ItemFilter
from reeflog.decoding.items import items_of
from reeflog.decoding.schema import Schema
from reeflog.delivery.postgres import layout
from tests.decoding.support import PAID, data_line, legacy, node, number, with_decoded
from tests.fuzz.damage import damaged_bytes, damaged_json
from tests.fuzz.shapes import NAMES, Shapes
from tests.support.content import PROGRAM, call, frame, row

LINK = node("definedTypeLink", name="Type0")
JUNK = [
    *(None, True, -1, 0, 255, 2**31, 2**70, 0.5, float("nan"), [], {}, [[]], [{}]),
    *("", "\0", "\ud800", "x" * 300, "²", "u256", "f32", "shortU16", "Type0", "Paid", *NAMES),
    *({"defined": "Type0"}, {"defined": "Paid"}, {"generic": "T"}, {"tuple": []}, LINK),
    *(node(kind, item=LINK) for kind in ("zeroableOptionType", "remainderOptionType")),
    node("fixedSizeType", type=LINK, size=2),
    node("amountType", number=number("i8")),
    node("tupleType", items=[LINK, LINK]),
    node("remainderCount"),
]
SYNTAX = [each.encode() for each in ("[" * 5000, "9" * 5000, "1e999", "\\ud800", *'"{}[],:\\')]
VALUES = ["0", "-1", "1.5", "true", "null", "Is0", PROGRAM, ""]
ERRORS = [{"code": 1, "name": "Broke", "msg": "no funds", "message": "no funds"}]


def sound_idl(rng):
    """An IDL of any format, its instruction's discriminator, and a body for it and for `Paid`."""
    is_codama = rng.random() < 0.5
    document, start, write = Shapes(rng, is_codama).program()
    if is_codama:
        program = document["program"]
        value = node("bytesValue", encoding="base16", data=PAID.hex())
        tag = {"type": node("fixedSizeType", type=node("bytesType"), size=8), "value": value}
        data = node("hiddenPrefixType", prefix=[tag], type=program["definedTypes"][-1]["type"])
        discriminators = [node("constantDiscriminator", constant=tag)]
        events = [{"name": "Paid", "data": data, "discriminators": discriminators}]
        program |= {"events": events, "errors": ERRORS}
        return document, start, write()[1]
    if rng.random() < 0.5:
        args, types = document["instructions"][0]["args"], document["types"]
        document = legacy() | {"types": types}
        document["instructions"][0]["args"] = document["events"][0]["fields"] = args
        if rng.random() < 0.5:  # As Shank writes it.
            document["instructions"][0]["discriminant"], start = {"type": "u8", "value": 4}, b"\4"
    return document | {"errors": ERRORS}, start, write()[1]


def some_filter(rng, idls):
    path = ".".join(rng.choices([*NAMES, "Is0"], k=rng.choice([1, 1, 2, 3])))
    with suppress(Refused):
        return ItemFilter(idls, where=[path + rng.choice(["=", "!=", "<"]) + rng.choice(VALUES)])
    return ItemFilter(idls, mentions=[PROGRAM])


def test_idls(fuzz, tmp_path):
    sound, damaged = tmp_path / "sound.json", tmp_path / "damaged.json"

    def case(rng):
        document, start, body = sound_idl(rng)
        sound.write_text(json.dumps(document))
        text = json.dumps(damaged_json(rng, document, JUNK)).encode()
        damaged.write_bytes(damaged_bytes(rng, text, SYNTAX) if rng.random() < 0.1 else text)
        # Beside the sound one, it is another version of the same program.
        paths = rng.choice([[damaged], [damaged, sound], [sound, damaged]])
        try:
            decode = load_idls(paths)
        except Refused:
            yield "refused"
            return
        msgspec.json.encode([inspect(idl) for idl in decode.idls])
        schema, chosen = Schema(decode.idls), some_filter(rng, decode.idls)
        for change in layout.changes([], layout.wanted(schema)):
            names = [column.name for column in change.new.columns]
            assert len(set(names)) == len(names)
            assert all(0 < len(name.encode()) <= 63 for name in (change.new.name, *names))
        body = rng.choice([body, damaged_bytes(rng, body)])
        logs, calls = frame(PROGRAM, data_line(PAID + body)), [call(PROGRAM, start + body, [0, 2])]
        err = rng.choice([None, {"InstructionError": [0, {"Custom": 1}]}])
        event = with_decoded(decode, row(logs, calls, err=err))
        assert msgspec.json.decode(msgspec.json.encode(event)) == event
        for item in items_of(event, "event") + items_of(event, "instruction"):
            chosen.matches(item)
            if table := schema.table_of(item):
                assert list(table.values(item)) == list(table.fields)
                assert list(table.addresses(item)) == table.accounts
        yield item.state if event["decoded"]["instructions"] else "another program's"

    fuzz(case, 200, reaches=["refused", "decoded", "extra_bytes", "undecodable", "unknown"])
