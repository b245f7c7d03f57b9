"""Flat items, the filters on them, and the tables that hold them."""

import struct

import pytest

from reeflog.base.errors import Refused
from reeflog.decoding import load_idl, load_idls
from reeflog.decoding.filters import ItemFilter
from reeflog.decoding.items import items_of
from reeflog.decoding.schema import Field, Schema
from tests.decoding.support import (
    BODY,
    PAID,
    PAY,
    VALUES,
    current,
    data_line,
    emit,
    legacy,
    with_decoded,
)
from tests.support.content import MINT, OTHER, PAYER, PROGRAM, call, frame, row

BIG = 2**127 + 1
TYPES = {
    "max_cost": "u128",
    "rate": "f32",
    "open": "bool",
    "buyer": "pubkey",
    "note": "string",
    "blob": "bytes",
    "tip": {"option": "i8"},
    "side": {"defined": "Side"},
    "legs": {"vec": {"tuple": ["u8", "u8"]}},
}
SIDES = [{"name": "Bid"}, {"name": "Ask", "fields": [{"name": "price", "type": "u8"}]}]
RICH = b"".join(
    [
        BIG.to_bytes(16, "little") + struct.pack("<f", 0.1) + b"\1" + b"\4" * 32,
        b"\3\0\0\0a=b" + b"\1\0\0\0\xff" + b"\0" + b"\1\7" + b"\2\0\0\0\1\2\3\4",
    ]
)


def fields_of(types):
    return [{"name": name, "type": type_} for name, type_ in types.items()]


@pytest.fixture
def rich(save):
    document = current(fields_of(TYPES))
    document["types"].append({"name": "Side", "type": {"kind": "enum", "variants": SIDES}})
    return load_idl(save(document))


def paid(decode, body):
    [item] = items_of(with_decoded(decode, row(frame(PROGRAM, data_line(PAID + body)))), "event")
    return item


@pytest.mark.parametrize(
    ("logged", "called", "ids"),
    [
        (1, 1, ["log.1"]),
        (2, 2, ["log.1", "log.2"]),
        (1, 2, ["log.1", "ix.0.1"]),
        (0, 2, ["ix.0.0", "ix.0.1"]),
    ],
)
def test_an_event_is_counted_once_and_keeps_its_id_when_the_envelope_comes(
    save, logged, called, ids
):
    decode, logs = load_idl(save(current())), frame(PROGRAM, *[data_line()] * logged)
    early = items_of(with_decoded(decode, row(logs)), "event")
    late = items_of(with_decoded(decode, row(logs, [call(PROGRAM)], [emit()] * called)), "event")
    assert [item.id for item in late] == [f"sig:{each}" for each in ids]
    assert early == late[:logged]


@pytest.mark.parametrize("err", [None, "AccountInUse"])
def test_an_instruction_as_an_item(save, err):
    event = row([], [call(PROGRAM, PAY + BODY, [0, 2])], err=err)
    event["accounts"]["block_time"] = 99
    [item] = items_of(with_decoded(load_idl(save(current())), event), "instruction")
    assert (item.id, item.seq, item.slot, item.block_time) == ("sig:ix.0", 3, 7, 99)
    assert (item.name, item.fields, item.accounts["payer"]) == ("pay_now", VALUES, PAYER)
    assert item.happened == (err is None)


@pytest.mark.parametrize(
    ("true", "false"),
    [
        (f"max_cost={BIG}", f"max_cost={BIG - 1}"),
        (f"max_cost>{BIG - 1}", f"max_cost>{BIG}"),
        (f" max_cost < {BIG + 1}\r", f"max_cost<{BIG}"),
        (f"max_cost>={BIG}", f"max_cost!={BIG}"),
        ("rate=0.1", "rate>0.1"),
        ("open=True", "open=false"),
        (f"buyer={MINT}", f"buyer={PAYER}"),
        ("note=a=b", "note=null"),
        ("blob=/w==", "blob=AA=="),
        ("tip=null", "tip<1"),
        ("tip!=1", "tip!=null"),
        ("side=Ask", "side=Bid"),
        ("side.Ask.price=7", "side.Ask.price=8"),
        ("legs.1.0=3", "legs.0.0=3"),
        ("legs.0.1=2", "legs.5.1=2"),
    ],
)
def test_where(rich, true, false):
    item = paid(rich, RICH)
    assert ItemFilter(rich.idls, where=[true]).matches(item)
    assert not ItemFilter(rich.idls, where=[true, false]).matches(item)


def test_a_condition_on_a_list_is_met_by_any_of_its_items(save):
    decode = load_idl(save(current(fields_of({"sizes": {"vec": "u8"}}))))
    item = paid(decode, b"\2\0\0\0\1\5")
    assert [ItemFilter(decode.idls, where=[f"sizes>{n}"]).matches(item) for n in (4, 5)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"event": ["paid"]}, "no event 'paid'; did you mean Paid"),
        ({"instruction": ["payNwo"]}, "did you mean pay_now"),
        ({"instruction": ["Paid"]}, "there are pay_now"),
        ({"mentions": ["abc"]}, "32 bytes of base58"),
        ({"where": ["max_cost"]}, "write FIELD=VALUE"),
        ({"where": ["maxCost=1"]}, "no field 'maxCost'; did you mean max_cost"),
        ({"where": ["side.Ask.prise=1"]}, "did you mean price"),
        ({"where": ["max_cost>1e9"]}, "whole number"),
        ({"where": ["note>a"]}, "not a number"),
        ({"where": ["open=1"]}, "true or false"),
        ({"where": ["buyer=abc"]}, "an address"),
        ({"where": ["side=ask"]}, "did you mean Ask"),
        ({"where": ["legs=1"]}, "not one value"),
    ],
)
def test_what_the_idl_lacks_is_refused(rich, asked, words):
    with pytest.raises(Refused, match=words):
        ItemFilter(rich.idls, **asked)


def test_mentions_looks_in_fields_and_accounts(rich):
    event = with_decoded(rich, row([], [call(PROGRAM, PAY + RICH, [0, 0, 0, 2])]))
    [item] = items_of(event, "instruction")
    found = [
        ItemFilter(rich.idls, mentions=[a]).matches(item) for a in (MINT, PAYER, OTHER, PROGRAM)
    ]
    assert found == [True, True, True, False]


def test_what_cannot_be_told_is_kept(rich):
    chosen = ItemFilter(rich.idls, event=["Paid"], where=["open=false"])
    assert chosen.matches(paid(rich, b"\1"))
    line = data_line(PAID + RICH)
    assert not chosen.may_match(with_decoded(rich, row(frame(PROGRAM, line))))
    assert chosen.may_match(with_decoded(rich, row(frame(PROGRAM, line, "Log truncated"))))


def test_a_table_gives_exact_values(rich):
    item = paid(rich, RICH)
    table = Schema(rich.idls).table_of(item)
    assert table.fields["max_cost"] == Field("max_cost", "integer", 128, signed=False)
    kinds = "integer float bool address text bytes integer nested nested"
    assert [field.kind for field in table.fields.values()] == kinds.split()
    rate = struct.unpack("<f", struct.pack("<f", 0.1))[0]
    values = [BIG, rate, True, MINT, "a=b", b"\xff", None, {"Ask": {"price": 7}}, [[1, 2], [3, 4]]]
    assert table.values(item) == dict(zip(TYPES, values, strict=True))


def test_versions_that_spell_a_name_differently_share_a_table_and_a_filter(save):
    older = legacy()
    older["instructions"][0]["args"] = fields_of({"maxCost": "i8"})
    newer = current(fields_of({"max_cost": "u8", "tip": "u8"}))
    decode = load_idls([save(newer), save(older, "older.json")])
    event = with_decoded(decode, row([], [call(PROGRAM, PAY + b"\xff", [0, 2])]))
    [item] = items_of(event, "instruction")
    assert (item.name, item.fields) == ("payNow", {"maxCost": -1})
    table = Schema(decode.idls).table_of(item)
    assert (table.name, table.values(item)) == ("pay_now", {"max_cost": -1, "tip": None})
    assert table.fields["max_cost"] == Field("max_cost", "integer", 16, signed=True)
    assert table.addresses(item) == {"payer": PAYER, "vault.owner": OTHER, "referrer": None}
    assert ItemFilter(decode.idls, instruction=["pay_now"], where=["max_cost<0"]).matches(item)
