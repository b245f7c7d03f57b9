"""What the tables hold, how they follow an IDL, and whose they are."""

import json
import struct
from decimal import Decimal

import pytest
from msgspec.structs import replace

from reeflog.delivery.postgres import sink, store
from reeflog.journal import consumers
from reeflog.messages.commands import Prune
from tests.decoding.support import FIELDS, PAID, data_line
from tests.decoding.test_recorded_formats import DRIFT
from tests.delivery.postgres.support import Tables, idl, paid
from tests.support import recorded
from tests.support.content import frame
from tests.support.journals import ORIGIN, Journal, fetched, notified, whole
from tests.support.postgres import PASSWORD
from tests.support.recorded import RAYDIUM
from tests.support.stack import run

pytestmark = pytest.mark.integration

IDL = idl(RAYDIUM)
NOTE = {"name": "note", "type": "u8"}


def call(number, logs=None):
    logs = logs or paid(RAYDIUM, number)
    return replace(whole(f"s{number}", ORIGIN + number), logs=notified("", 0, logs).logs)


def final(journal, *copies):
    journal.hear(*copies)
    journal.settle(*copies)


def prune(journal):
    journal.db.run("DELETE FROM relistings")
    journal.commit(Prune(before_ms=10**15, max_bytes=None))
    return journal.db.fact("pruned_events")


def refusal(ran):
    assert ran.code == 1, ran
    return ran.err


def test_values_are_exact_and_names_and_text_stay_data(journal, tables):
    hostile = 'x"; DROP TABLE transactions; --%s{}\0' + "y" * 70
    text = "a\0b\t\\N\n␀'"
    encoded = struct.pack("<I", len(text.encode())) + text.encode()
    given = {
        "select": ("u64", b"\xff" * 8, Decimal(2**64 - 1)),
        "slot": ("i128", bytes(15) + b"\x80", Decimal(-(2**127))),
        "ratio": ("f64", struct.pack("<d", float("-inf")), float("-inf")),
        hostile: ("string", encoded, "a␀0b\t\\N\n␀1'"),
        "notes": ({"vec": "string"}, b"\1\0\0\0" + encoded, ["a␀0b\t\\N\n␀1'"]),
        "blob": ("bytes", b"\2\0\0\0\0\\", b"\0\\"),
        "tip": ({"option": "u8"}, b"\0", None),
        "ok": ("bool", b"\1", True),
    }
    types, data, expected = zip(*given.values(), strict=True)
    fields = [{"name": name, "type": each} for name, each in zip(given, types, strict=True)]
    journal.hear(call(1, frame(RAYDIUM, data_line(PAID + b"".join(data)), data_line(b"?" * 8))))
    for _ in range(2):
        tables.catch_up(journal.path, idl=idl(RAYDIUM, fields))
    [row] = tables("SELECT * FROM reeflog.event_paid")
    assert row == (1, "s1", ORIGIN + 1, None, "s1:log.1", "decoded", None, "log", *expected)
    assert tables("SELECT raw FROM reeflog.unknown_items WHERE kind = 'event'") == [(b"?" * 8,)]


def test_recorded_transactions_land_in_typed_tables(journal, tables):
    results = {each["transaction"]["signatures"][0]: each for each in recorded.transactions()}
    journal.hear(*(replace(fetched(each), addresses=(RAYDIUM,)) for each in results.values()))
    drift = recorded.path("../idls/drift.legacy.json").read_text()
    drift = tables.save({**json.loads(drift), "address": DRIFT})
    idls = [drift, recorded.path("../idls/phoenix.shank.json")]
    idls += [recorded.path(f"idl/pump_fun{age}.json") for age in ("", ".legacy")]
    ran = tables.catch_up(journal.path, *(word for path in idls for word in ("--idl", path)))
    assert ran.json["written"] == len(results)
    fees = sum(each["meta"]["fee"] for each in results.values())
    assert tables("SELECT sum(amount) FROM reeflog.transfers WHERE kind = 'fee'") == [(fees,)]

    def sums(table, columns):
        return tables(f"SELECT count(*), {columns} FROM reeflog.{table}")[0]

    assert sums("event_trade_event", "sum(sol_amount)") == (16, 14_218_928_806)
    assert sums("event_order_action_record", "min(source)") == (7, "log_text")
    priced = "bool_or((order_packet #>> '{Limit,price_in_ticks}')::numeric = 165799)"
    assert sums("instruction_place_limit_order", f"{priced}, min(account_market)") == (
        6,
        True,
        "2sTMN9A1D1qeZLF95XQgJCUPiKe5DiV52jLfZGqMP46m",
    )


def test_a_hold_keeps_the_mark_below_it(journal, tables):
    final(journal, call(1), notified("s2", ORIGIN + 2), call(3))
    for flags in ((), ("--settled", "--schema", "final")):
        ran = tables.sink(journal.path, *flags)
        assert (ran.code, ran.json["complete_through_slot"]) == (3, ORIGIN + 1)
        assert "HELD at seq 2" in ran.err
    journal.hydrate(call(2))
    assert tables.catch_up(journal.path).json["written"] == 2
    assert (tables.mark(), tables.mark("final")) == (ORIGIN + 3, ORIGIN + 1)


def test_a_new_field_adds_a_column_and_a_rebuild_fills_it(journal, tables):
    journal.hear(call(1, paid(RAYDIUM, 1, b"\5")))
    tables.catch_up(journal.path, idl=IDL)
    tables("CREATE VIEW mine AS SELECT amount FROM reeflog.event_paid")
    journal.hear(call(2, paid(RAYDIUM, 2, b"\6")))
    newer = idl(RAYDIUM, [*FIELDS, NOTE])
    ran = tables.catch_up(journal.path, idl=newer)
    assert f"added note to event_paid, from slot {ORIGIN + 2} on" in ran.err
    notes = "SELECT state, note FROM reeflog.event_paid ORDER BY seq"
    changed = "SELECT changed_at_slot FROM reeflog.tables WHERE name = 'event_paid'"
    assert (tables(notes), tables.column(changed)) == (
        [("extra_bytes", None), ("decoded", 6)],
        [ORIGIN + 2],
    )
    assert tables.catch_up(journal.path, "--rebuild", idl=newer).json["written"] == 2
    assert (tables(notes), tables.column(changed)) == ([("decoded", 5), ("decoded", 6)], [None])
    assert tables.column("SELECT * FROM mine") == [1, 2]


def test_a_change_that_cannot_be_applied_is_refused_until_a_rebuild(journal, tables):
    journal.hear(call(1))
    tables.catch_up(journal.path, idl=IDL)
    other = idl(RAYDIUM, [FIELDS[0], {"name": "tip", "type": {"array": ["u8", 2]}}])
    said = refusal(tables.sink(journal.path, idl=other))
    assert "reeflog.event_paid: its column tip is integer, and would have to be" in said
    assert "no --idl has the event 'Paid'" in refusal(tables.sink(journal.path))
    tables("CREATE VIEW mine AS SELECT tip FROM reeflog.event_paid")
    assert "view mine depends on" in refusal(tables.sink(journal.path, "--rebuild", idl=other))
    assert tables.column("SELECT * FROM mine") == [7]
    tables("DROP VIEW mine")
    tables.catch_up(journal.path, "--rebuild", idl=other)
    assert tables.column("SELECT pg_typeof(tip)::text FROM reeflog.event_paid") != ["integer"]


def test_a_dropped_table_is_named_and_a_rebuild_makes_it_again(journal, tables):
    journal.hear(call(1))
    tables.catch_up(journal.path, idl=IDL)
    tables("DROP TABLE reeflog.event_paid")
    for _ in range(2):
        assert "event_paid was dropped; run once" in refusal(tables.sink(journal.path, idl=IDL))
    tables.catch_up(journal.path, "--rebuild", idl=IDL)
    assert tables.column("SELECT amount FROM reeflog.event_paid") == [1]
    tables("DROP TABLE reeflog.transactions")
    assert "another --schema" in refusal(tables.sink(journal.path, "--rebuild", idl=IDL))


def test_a_table_of_the_users_own_is_left_alone(journal, tables):
    tables("CREATE TABLE public.entries AS SELECT 7 AS mine")
    said = refusal(tables.sink(journal.path, "--schema", "public", "--rebuild"))
    assert "already exists; give another --schema" in said
    assert tables.column("SELECT mine FROM public.entries") == [7]


@pytest.mark.parametrize("flags", [(), ("--settled",)])
def test_pruning_waits_and_a_rebuild_keeps_what_was_pruned(journal, tables, flags):
    final(journal, call(1))
    tables.catch_up(journal.path, *flags, idl=IDL)
    final(journal, call(2))
    assert prune(journal) == 1
    for _ in range(2):
        ran = tables.catch_up(journal.path, *flags, "--rebuild", idl=IDL)
        assert (ran.json["written"], ran.json["complete_from_slot"]) == (1, ORIGIN)
    assert tables.column("SELECT amount FROM reeflog.event_paid ORDER BY seq") == [1, 2]
    said = refusal(tables.sink(journal.path, *flags, "--rebuild"))
    assert "has rows that the journal has pruned" in said
    late = tables.catch_up(journal.path, *flags, "--schema", "late")
    assert late.json["complete_from_slot"] == ORIGIN + 2


def test_a_pruned_cursor_is_refused_and_never_moved(journal, tables):
    final(journal, call(1))
    tables.catch_up(journal.path)
    assert run("sink", "--db", journal.path, "--forget", "reeflog").code == 0
    final(journal, call(2), call(3))
    assert prune(journal) == 3
    before = tables("SELECT * FROM reeflog.progress")
    for flags in ((), ("--rebuild",)):
        assert "is pruned through 3" in refusal(tables.sink(journal.path, *flags))
    assert (tables("SELECT * FROM reeflog.progress"), tables.signatures()) == (before, ["s1"])


def test_tables_of_another_journal_or_channel_are_refused(journal, tables, tmp_path):
    journal.hear(call(1))
    tables.catch_up(journal.path)
    Journal(tmp_path / "other.db").close()
    for flags in ((), ("--rebuild",)):
        assert "is of journal" in refusal(tables.sink(tmp_path / "other.db", *flags))
        assert "leave out --settled" in refusal(tables.sink(journal.path, "--settled", *flags))
    assert tables.signatures() == ["s1"]


@pytest.mark.parametrize("lost", ["event", "retraction"])
def test_a_journal_restored_to_before_the_cursor_needs_a_rebuild(journal, tables, tmp_path, lost):
    journal.hear(call(1))
    assert run("backup", "--db", journal.path, "--to", tmp_path / "copy.db").code == 0
    journal.hear(call(2)) if lost == "event" else journal.retract(1)
    tables.catch_up(journal.path)
    restored = tmp_path / "restored.db"
    assert run("restore", "--db", restored, "--from", tmp_path / "copy.db").code == 0
    assert "as after a restore; run once with --rebuild" in refusal(tables.sink(restored))
    tables.catch_up(restored, "--rebuild")
    assert tables.signatures() == ["s1"]


def test_a_second_sink_is_refused(journal, tables, monkeypatch):
    monkeypatch.setattr(store, "LOCK_WAIT", "10ms")
    with store.connect(store.conninfo_of(tables.url), "reeflog"):
        assert "another sink is writing" in refusal(tables.sink(journal.path))
        tables.catch_up(journal.path, "--schema", "other")
    monkeypatch.undo()
    tables.catch_up(journal.path)


def test_a_batch_that_fails_leaves_neither_rows_nor_cursor(journal, tables, monkeypatch):
    monkeypatch.setattr(sink, "BATCH_ROWS", 1)
    tables.catch_up(journal.path, idl=IDL)
    tables("ALTER TABLE reeflog.event_paid ADD CONSTRAINT small CHECK (amount < 2)")
    final(journal, call(1), call(2))
    assert '"small"' in refusal(tables.sink(journal.path, idl=IDL))
    assert (tables.signatures(), tables.mark()) == (["s1"], ORIGIN + 1)


def test_a_wrong_password_or_encoding_is_named_and_no_password_is_shown(journal, server, tmp_path):
    latin = Tables(server.new_database("ENCODING LATIN1 TEMPLATE template0"), tmp_path)
    assert "encoding is LATIN1" in refusal(latin.sink(journal.path))
    ran = Tables(server.url().replace(PASSWORD, f"{PASSWORD}x"), tmp_path).sink(journal.path)
    assert (ran.code, "authentication failed" in ran.err) == (3, True)
    assert PASSWORD not in ran.out + ran.err


def test_health_hears_of_a_lasting_hold_an_outage_and_a_refusal(journal, tables, monkeypatch):
    def error_after(*flags, url=tables.url):
        Tables(url, None).sink(journal.path, *flags)
        return consumers.errors(journal.db).get("sink reeflog")

    journal.hear(notified("s1", ORIGIN + 1))
    assert error_after() is None
    monkeypatch.setattr(sink, "HOLD_ROUTINE_S", 0)
    assert "HELD at seq 1" in error_after()
    assert "cannot write to PostgreSQL" in error_after(url=f"{tables.url}/absent")
    assert "leave out --settled" in error_after("--settled")
    assert [place.consumer for place in consumers.behind(journal.db)] == ["sink reeflog"]
    journal.hydrate(call(1))
    assert error_after() is None
