"""A journal and a cursor file as format 1 wrote them. Every release must open both."""

import gzip
import json
import shutil
from contextlib import closing

import pytest

from reeflog.journal import addresses
from reeflog.journal.proof import coverage
from reeflog.journal.webhooks import deliveries
from reeflog.journal.writer import Writer
from reeflog.messages.ingest import Notified
from reeflog.messages.wallets import Watchlist
from tests.journal.make_format_1 import STORED, outputs
from tests.support.journals import notified
from tests.support.recorded import RAYDIUM
from tests.support.shelf import column
from tests.support.stack import run


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "stored.db"
    path.write_bytes(gzip.decompress((STORED / "reeflog.db.gz").read_bytes()))
    with closing(Writer(str(path))) as writer:
        yield writer


def with_keys_of(then, now):
    """A release may add keys, at any depth."""
    if isinstance(then, dict):
        return {key: with_keys_of(value, now[key]) for key, value in then.items()}
    if isinstance(then, list):
        return [with_keys_of(*pair) for pair in zip(then, now, strict=True)]
    return now


def test_its_rows_read_as_they_did(stored):
    expected = json.loads((STORED / "expected.json").read_text())
    for command, rows in outputs(stored.db.path).items():
        for row, then in zip(rows, expected[command], strict=True):
            assert with_keys_of(then, row) == then
    seals = set(column(expected["tail --no-logs"], "seal"))
    assert seals == {"confirmed", "finalized", "error", "missing", "reverted"}


def test_once_upgraded_it_has_the_schema_of_a_new_journal(stored, shelf):
    sql = "SELECT type, name, sql FROM sqlite_schema ORDER BY name"
    assert stored.db.rows(sql) == shelf.db.rows(sql), "a change of schema needs a migration"


def test_its_events_are_found_by_address_and_its_proof_stands(stored):
    db = stored.db
    mentioned = db.rows("SELECT address, slot, seq, via FROM mentions ORDER BY seq")
    assert mentioned == db.rows("SELECT ?, slot, seq, '' FROM events ORDER BY seq", RAYDIUM) != []
    assert coverage.proven_through(db) == coverage.run_end(db, RAYDIUM) == 103
    assert addresses.counts(db) == (1, 0, 0, 0)
    addresses.update(db, watchlist := Watchlist())
    assert watchlist == Watchlist({RAYDIUM}, set(), 0)


def test_its_readers_and_its_writer_go_on_where_they_were(stored, tmp_path):
    cursor = shutil.copy(STORED / "events.cursor", tmp_path)
    stored.commit(
        [[Notified("socket", "ws", [notified("confirmed", 105), notified("new", 120)])]], 0
    )
    rows = run("tail", "--no-logs", "--db", stored.db.path, "--cursor", cursor).rows
    assert (column(rows), rows[-1]["signature"]) == (list(range(4, 13)), "new")

    [target] = deliveries.overview(stored.db)
    assert (target.next_seq, target.delivered, target.dead_letters) == (3, 1, 1)
    assert column(deliveries.outbox(stored.db, "orders", "event", 10), 2) == [b'{"seq":4}']
    held_by = run("prune", "--retain-days", 0, "--db", stored.db.path).json["held_by"]
    assert held_by == "seq 2 is still owed to relay kept"
