import csv
import io
import json
import signal
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pytest

from reeflog.delivery.export import parquet, period, tables
from reeflog.delivery.export.period import Period
from reeflog.journal.reader import Reader, View
from reeflog.messages.commands import Prune
from reeflog.messages.hydrate import GiveUp
from tests.decoding.support import PAID, current, data_line
from tests.support.content import PROGRAM, frame
from tests.support.journals import notified
from tests.support.payments import ALICE, BOB, USDC, payment, settle, watch_wallets
from tests.support.shelf import assert_refused
from tests.support.stack import run

MOST = 2**64 - 1


@pytest.fixture
def paid(journal):
    watch_wallets(journal, label="=1+1")
    settle(journal, payment("a", 101), payment("b", 102, MOST, memo=' @SUM(1),"x"\n\x1b'))
    return journal


def export(journal, *args):
    return run("export", *args, "--db", journal.path)


def lines(ran):
    return list(csv.DictReader(io.StringIO(ran.out)))


def query(sql):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        return connection.sql(sql).fetchall()


def test_amounts_are_exact_and_text_stays_text_in_a_spreadsheet(paid):
    ran = export(paid, "entries", "--address", BOB)
    first, second = lines(ran)
    assert (ran.code, first["id"], first["label"]) == (0, f"a:{BOB}:{USDC}", "'=1+1")
    assert (first["block_time"], first["memo"]) == ("2023-11-14T22:15:01Z", "inv-7")
    assert (second["delta"], second["delta_tokens"]) == (str(MOST), "18446744073709.551615")
    assert second["memo"] == '\' @SUM(1),"x"\\n\\x1b'
    fee = lines(export(paid, "entries", "--address", ALICE))[0]
    assert (fee["mint"], fee["delta"], fee["delta_tokens"]) == ("", "-5000", "-0.000005000")


def test_json_lines_have_the_same_columns_and_the_text_as_it_is(paid):
    rows = export(paid, "transfers", "--format", "jsonl").rows
    assert list(rows[0]) == list(lines(export(paid, "transfers"))[0])
    assert [(row["slot"], row["kind"]) for row in rows[:2]] == [(101, "fee"), (101, "transfer")]
    assert rows[-1]["memo"] == ' @SUM(1),"x"\n\x1b'
    his = export(paid, "transfers", "--format", "jsonl", "--address", BOB).rows
    assert his == rows[1::2]


def test_duckdb_reads_the_parquet_without_rounding(paid, tmp_path, monkeypatch):
    monkeypatch.setattr(period, "PAGE_ROWS_MAX", 1)
    monkeypatch.setattr(parquet, "GROUP_BYTES", 1)
    settle(paid, payment("c", 103, 7, decimals=19))
    path = tmp_path / "entries.parquet"
    assert export(paid, "entries", "--address", BOB, "--to", path).code == 0
    assert query(f"SELECT delta, delta_tokens, label FROM '{path}'") == [
        (1_500_000, Decimal("1.5"), "=1+1"),
        (MOST, Decimal("18446744073709.551615"), "=1+1"),
        (7, None, "=1+1"),
    ]
    types = {name: kind for name, kind, *_ in query(f"DESCRIBE FROM '{path}'")}
    assert (types["slot"], types["delta"]) == ("BIGINT", "DECIMAL(38,0)")
    assert types["block_time"] == "TIMESTAMP WITH TIME ZONE"
    assert query(f"SELECT epoch(min(block_time)) FROM '{path}'") == [(1_700_000_101,)]


def test_items_of_one_name_get_typed_columns(journal, tmp_path):
    types = {"Slot": "u64", "cost": "u128", "tip": "i8", "ok": "bool", "legs": {"vec": "u8"}}
    idl, path = tmp_path / "shop.json", tmp_path / "paid.parquet"
    idl.write_text(json.dumps(current([{"name": k, "type": v} for k, v in types.items()])))
    body = b"\xff" * 25 + b"\1" + b"\1\0\0\0\7"
    settle(journal, notified("a", 101, frame(PROGRAM, data_line(PAID + body))))
    flags = "events", "--items", "events", "--idl", idl
    assert export(journal, *flags, "--event", "Paid", "--to", path).code == 0
    columns = "slot, field_Slot, cost::UHUGEINT, tip, ok, legs"
    assert query(f"SELECT {columns} FROM '{path}'") == [(101, MOST, 2**128 - 1, -1, True, "[7]")]
    [typed] = export(journal, *flags, "--event", "Paid", "--format", "jsonl").rows
    assert (typed["field_Slot"], typed["tip"]) == (str(MOST), -1)
    assert json.loads(lines(export(journal, *flags))[0]["fields"])["Slot"] == str(MOST)


def test_a_period_leaves_out_its_end_and_whatever_is_not_settled(paid):
    settle(paid, payment("c", 103), payment("d", 104))
    paid.hear(payment("e", 105))

    def signatures(*flags):
        ran = export(paid, "events", *flags)
        return ran.code, "".join(line["signature"] for line in lines(ran))

    second, fourth = (datetime.fromtimestamp(1_700_000_000 + n, UTC) for n in (102, 104))
    assert signatures() == (0, "abcd")
    assert signatures("--since", 102, "--until", 104) == (0, "bc")
    assert signatures("--since", second.isoformat(), "--until", fourth.isoformat()) == (0, "bc")
    assert signatures("--until", 106) == signatures("--since", 50) == (3, "abcd")
    assert signatures("--since", 105) == (3, "")
    assert "through slot 104" in export(paid, "events").err
    day = second.date().isoformat()
    for since, until in (104, 102), (day, day), (104, second.isoformat()):
        assert_refused(export(paid, "events", "--since", since, "--until", until), "is empty")


def test_a_file_is_written_whole_or_not_at_all(paid, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (path := folder / "entries.csv").write_text("last month")
    settle(paid, notified("c", 103))
    assert "HELD at seq 3" in export(paid, "entries", "--to", path).err
    paid.commit(GiveUp(3))
    ran = export(paid, "entries", "--to", path)
    assert (ran.code, "from seq 3" in ran.err) == (3, True)
    assert [each.read_text() for each in folder.iterdir()] == ["last month"]
    path.chmod(0o600)
    assert export(paid, "entries", "--to", path, "--until", 103).code == 0
    assert (path.read_text().count("\n"), path.stat().st_mode & 0o777) == (7, 0o600)
    assert export(paid, "entries", "--to", "-", "--until", 103).out.count("\n") == 7
    for target in paid.path, folder, folder / "no" / "file":
        assert export(paid, "entries", "--format", "csv", "--to", target).code == 1
    assert_refused(export(paid, "entries", "--to", folder / "entries.xlsx"), "give --format")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_a_file_is_written_leaves_nothing_behind(paid, tmp_path, number):
    (folder := tmp_path / "out").mkdir()
    program = f"""if True:
        import os, signal, reeflog.cli
        signal.signal({number}, signal.SIG_DFL)
        os.fsync = lambda _: signal.raise_signal({number})
        reeflog.cli.main()"""
    command = ["export", "entries", "--db", paid.path, "--to", folder / "entries.csv"]
    ran = subprocess.run([sys.executable, "-c", program, *command])
    assert (ran.returncode, list(folder.iterdir())) == (128 + number, [])


@pytest.mark.parametrize(
    ("meanwhile", "count", "doubt"),
    [
        (lambda journal: settle(journal, payment("c", 103)), 2, None),
        (lambda journal: journal.retract(1), 2, "rolled back"),
        (lambda journal: journal.commit(Prune(before_ms=2000, max_bytes=None)), 1, "pruned"),
    ],
)
def test_a_reading_is_of_one_moment_or_says_why_not(paid, monkeypatch, meanwhile, count, doubt):
    monkeypatch.setattr(period, "PAGE_ROWS_MAX", 1)
    with Reader(paid.path) as reader:
        reading = Period(reader, None, None, None)
        pages = reading.pages(View(), tables.events(View()))
        first = next(pages)
        assert not reader.db.in_transaction
        meanwhile(paid)
        assert len(sum(pages, first)) == count
    assert any(doubt in each for each in reading.doubts) if doubt else not reading.doubts
