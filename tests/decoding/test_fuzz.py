"""A damaged IDL is refused or loads, and what loads reads any bytes without raising."""

import copy
import random
from collections import Counter
from contextlib import suppress

import msgspec

from reeflog.base.errors import Refused
from reeflog.decoding import load_idl
from reeflog.decoding.check import inspect
from reeflog.decoding.filters import ItemFilter
from reeflog.decoding.items import items_of
from reeflog.decoding.schema import Schema
from tests.decoding.support import (
    PAID,
    PAY,
    codama,
    current,
    data_line,
    legacy,
    node,
    number,
    tagged,
    with_decoded,
)
from tests.support.content import PROGRAM, call, frame, row

LINK = node("definedTypeLink", name="own")
NODES = [
    LINK,
    number("i128"),
    node("optionType", item=LINK, fixed=True),
    node("sizePrefixType", type=node("stringType", encoding="utf8"), prefix=number("u8")),
    node("mapType", key=number("u8"), value=LINK, count=node("remainderCount")),
    node("enumType", variants=[{"name": "a"}, {"name": "b", "tuple": LINK}]),
]
TYPES = ["f32", "bytes", {"defined": "Paid"}, {"vec": "i64"}, {"coption": "pubkey"}, {"tuple": []}]
JUNK = [None, True, -1, 0, 2**70, 0.5, "", "amount", [], {}, [[]], [{}], *NODES, *TYPES]


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def damaged(rng):
    arguments = [{"name": name, "type": rng.choice(NODES)} for name in ("amount", "tip")]
    own = [{"name": "own", "type": rng.choice(NODES[1:4])}]
    fields = [{"name": name, "type": rng.choice(TYPES)} for name in ("amount", "tip")]
    formats = [codama(tagged("pay", 4, *arguments), definedTypes=own), current(fields), legacy()]
    document = copy.deepcopy(rng.choice(formats))
    for _ in range(rng.randrange(3)):
        holder, key = rng.choice(list(slots(document)))
        holder[key] = copy.deepcopy(rng.choice(JUNK))
    return document


def test_damaged_idls_and_random_bytes(save):
    rng, outcomes = random.Random(1), Counter()
    for _ in range(300):
        try:
            decode = load_idl(save(damaged(rng)))
        except Refused:
            outcomes["refused"] += 1
            continue
        inspect(decode.idls[0])
        schema, chosen = Schema(decode.idls), ItemFilter(decode.idls)
        with suppress(Refused):
            chosen = ItemFilter(decode.idls, where=["amount>0"])
        body = bytes(rng.choices([0, 0, 0, 1, 2, 255], k=rng.choice([0, 4, 8, 10, 16, 50])))
        calls = [call(PROGRAM, start + body, [0, 2]) for start in (PAY, b"\4")]
        event = with_decoded(decode, row(frame(PROGRAM, data_line(PAID + body)), calls))
        assert msgspec.json.decode(msgspec.json.encode(event)) == event
        for item in items_of(event, "event") + items_of(event, "instruction"):
            outcomes[item.state] += 1
            chosen.matches(item)
            if table := schema.table_of(item):
                assert list(table.values(item)) == list(table.fields)
    assert outcomes.keys() >= {"refused", "decoded", "extra_bytes", "missing_fields", "undecodable"}
