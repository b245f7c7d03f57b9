"""Names, types and changes, with no database."""

import json
import re

import pytest
from psycopg.conninfo import conninfo_to_dict

from reeflog.base.errors import Refused
from reeflog.decoding.schema import Field, Schema, Table
from reeflog.delivery.postgres import layout, records
from reeflog.delivery.postgres.store import conninfo_of
from tests.support.content import OTHER, PROGRAM
from tests.support.stack import run

U8, U64, TEXT = ("integer", 8), ("integer", 64), ("text",)


def event(name="Paid", program=PROGRAM, **fields):
    return Table("event", program, name, {key: Field(key, *each) for key, each in fields.items()})


def changes(stored, *tables):
    schema = Schema([])
    schema.tables = list(tables)
    return layout.changes([*layout.FIXED, *stored], layout.wanted(schema))[len(layout.FIXED) :]


def made(*tables):
    return [change.new for change in changes([], *tables)]


def fields(table):
    return {column.idl_name: (column.name, column.type) for column in table.columns if column.role}


@pytest.mark.parametrize(
    ("bits", "unsigned", "signed"),
    [
        (8, "smallint", "smallint"),
        (16, "integer", "smallint"),
        (32, "bigint", "integer"),
        (64, "numeric", "bigint"),
        (128, "numeric", "numeric"),
    ],
)
def test_an_integer_gets_the_least_type_that_holds_it(bits, unsigned, signed):
    types = [layout.type_of(Field("n", "integer", bits, sign)) for sign in (False, True)]
    assert types == [unsigned, signed]


def test_names_are_as_sql_is_typed_and_give_way_to_the_columns_of_every_table():
    [table] = made(event("NFTSwapV2", maxSolCost=U64, slot=U64, xmin=U8, field_slot=U8))
    assert table.name == "event_nft_swap_v2"
    names = [name for name, _ in fields(table).values()]
    assert names == ["max_sol_cost", "field_slot", "field_xmin", "field_field_slot"]


def test_no_two_names_meet_however_long_or_strange():
    names = ["a" * 70, "a" * 70 + "b", "a" * 63, "aB", "a_b", "A_B", "", "é", "ü", 'x"; --\0%s']
    each = dict.fromkeys(names, U8)
    tables = made(*(event(name, program, **each) for name in names for program in (PROGRAM, OTHER)))
    for given in ([table.name for table in tables], [c.name for c in tables[0].columns]):
        assert len(set(given)) == len(given) > len(names)
        assert all(re.fullmatch("[a-z0-9_]{1,63}", name) for name in given)


def test_a_name_stays_with_its_owner_when_a_rival_is_put_before_it():
    stored = made(event(a_b=U8))
    rival, own = changes(stored, event(program=OTHER), event(aB=TEXT, a_b=U8))
    assert (own.new.name, rival.new.name) == ("event_paid", f"event_paid_{layout.snake(OTHER[:8])}")
    assert fields(own.new) == {"aB": ("field_a_b", "text"), "a_b": ("a_b", "smallint")}


def test_another_spelling_and_another_width_keep_the_column():
    stored = made(event("payNow", token0Cost=U8, tip=U64))
    [change] = changes(stored, event("pay_now", token_0_cost=U64, tip=U8))
    assert (change.old, change.conflict) == (stored[0], None)
    assert fields(change.new) == {
        "token_0_cost": ("token0_cost", "numeric"),
        "tip": ("tip", "numeric"),
    }


@pytest.mark.parametrize(
    ("now", "conflict"),
    [
        ([event(tip=TEXT)], "its column tip is smallint, and would have to be text"),
        ([event()], "no --idl has its column tip"),
        ([], f"no --idl has the event 'Paid' of {PROGRAM}"),
    ],
)
def test_a_change_that_would_lose_something_is_named(now, conflict):
    assert [change.conflict for change in changes(made(event(tip=U8)), *now)] == [conflict]


@pytest.mark.parametrize("text", ["", "plain", "a\0b", "␀", "␀0", "␀1\0", "\\u0000", "\\\0"])
def test_nul_can_be_recovered_from_text_and_from_json(text):
    stored = records.text(text)
    assert "\0" not in stored
    assert stored.replace("␀0", "\0").replace("␀1", "␀") == text
    assert json.loads(records.jsonb({text: [text]})) == {stored: [stored]}


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:sesame@more@127.0.0.1/db",
        "postgresql://me:sesame/more@127.0.0.1/db",
        "postgresql://me:sesame%zz@127.0.0.1/db",
        "postgresql://127.0.0.1/db?password=a&sesame",
        "mysql://me:sesame@127.0.0.1/db",
        "password=sesame",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(Refused, match="percent-encode") as refusal:
        conninfo_of(url)
    assert "sesame" not in str(refusal.value)


def test_a_url_as_people_save_it():
    given = conninfo_to_dict(
        conninfo_of("POSTGRES://me:p%40ss@127.0.0.1:5/db?connect_timeout=3\r\n")
    )
    assert given.items() >= {"password": "p@ss", "dbname": "db", "connect_timeout": "3"}.items()


def test_a_database_that_is_down_leaves_no_bookmark(journal, tmp_path, monkeypatch):
    monkeypatch.setenv("REEFLOG_SINK_URL", f"postgresql://me:sesame@/db?host={tmp_path}")
    ran = run("sink", "--db", journal.path, "--once")
    assert (ran.code, "cannot write to PostgreSQL" in ran.err) == (3, True)
    assert "sesame" not in ran.out + ran.err
    assert journal.db.rows("SELECT * FROM bookmarks") == []
