"""The tables against the simulated chain, through trouble."""

import random
from contextlib import suppress

import psycopg
import pytest

from reeflog.delivery.postgres import sink
from reeflog.messages.commands import Watch
from reeflog.messages.ingest import Notified
from reeflog.pipeline.records import of_notification
from reeflog.simnet import PROGRAM, Faults
from tests.delivery.postgres.support import idl, paid
from tests.support.postgres import PASSWORD

pytestmark = pytest.mark.integration

SINKS = {"events": (), "final": ("--settled",)}


def pay(source, luck, count):
    for _ in range(count):
        err = "AccountInUse" if luck.random() < 0.1 else None
        tx = source.traffic.make(PROGRAM, err=err, logs=paid(PROGRAM, luck.getrandbits(64)))
        source.chain.submit(tx, notify=luck.random() < 0.8)


def test_the_mark_is_true_after_every_commit_through_forks_and_a_rollback(
    make_world, tables, monkeypatch
):
    world, luck = make_world(accounts=True).start(), random.Random(0)
    commit, marks, undone = sink.Sink._commit, {name: [] for name in SINKS}, []

    def checked(self, store, *args):
        commit(self, store, *args)
        if not undone:
            truth = world.chain.truth(PROGRAM)
            marks[store.schema].append(tables.assert_true_through_mark(truth, store.schema))

    def catch_up():
        for schema, flags in SINKS.items():
            ran = tables.sink(world.path, "--schema", schema, *flags, idl=idl(PROGRAM))
            assert ran.code in (0, 3), ran.err
            yield ran.json

    monkeypatch.setattr(sink, "BATCH_ROWS", 7)
    monkeypatch.setattr(sink.Sink, "_commit", checked)
    retracted = 0
    for round_ in range(8):
        for _ in range(5):
            pay(world, luck, 2)
            world.turn()
        retracted += sum(report["retracted"] for report in catch_up())
        if round_ % 2:
            world.chain.fork()
    world.settle()
    list(catch_up())
    assert retracted and all(len(set(each)) > 4 for each in marks.values())

    high, truth = world.watermark, world.chain.truth(PROGRAM)
    world.referee.rolled_back = True
    undone += world.chain.roll_back(truth[-10].slot)
    world.until(lambda: world.watermark < high)
    assert all(report["complete_through_slot"] < high for report in catch_up())
    pay(world, luck, 5)
    world.settle()
    undone.clear()
    list(catch_up())
    for schema in SINKS:
        tables.assert_equal(world.chain.truth(PROGRAM), schema)

    before = world.watermark
    world.until(lambda: world.watermark > before)
    quiet = [(report["written"], report["complete_through_slot"]) for report in catch_up()]
    assert quiet == [(0, world.watermark)] * 2


def test_a_row_gains_an_address_that_only_the_audit_found(make_world, tables):
    world = make_world(accounts=True).start()
    tx = world.traffic.make(PROGRAM)
    payer = tx.content.keys[0]
    world.submit(Watch([payer]))
    world.chain.submit(tx, notify=False)
    world.turn()
    world.submit(
        Notified(
            "socket", "ws", [of_notification(tx.signature, tx.slot, None, tx.logs, (PROGRAM,))]
        )
    )
    world.until(lambda: world.rows(with_accounts=True))
    tables.catch_up(world.path)
    entries = "SELECT address FROM reeflog.entries"
    addresses = "SELECT addresses FROM reeflog.transactions"
    assert (tables.column(addresses), tables.column(entries)) == ([[PROGRAM]], [payer])
    world.settle()
    tables.catch_up(world.path)
    assert (tables.signatures(), tables.column(entries)) == ([tx.signature], [payer])
    assert tables.column(addresses) == [sorted([PROGRAM, payer])]


def test_sigkills_of_the_sink_and_of_the_database(make_stack, server, tables, monkeypatch):
    stack, luck = make_stack(faults=Faults(drop_rate=0.1)), random.Random(0)
    monkeypatch.setenv("REEFLOG_SINK_URL", tables.url)
    log = stack.directory / "sink.log"
    command = ["sink", "--db", stack.db, "--idl", tables.save(idl(PROGRAM))]

    def start():
        with log.open("ab") as out:
            return stack.spawn(*command, stdout=out, stderr=out)

    def traffic():
        assert process.poll() is None, log.read_text()
        with stack.chain.lock:
            pay(stack, luck, luck.random() < 0.3)
            stack.chain.advance(luck.random() < 0.3)

    def cursor():
        with suppress(psycopg.errors.UndefinedTable):
            return tables.column("SELECT cursor FROM reeflog.progress")[0]
        return 0

    def goes_on():
        before = cursor()
        stack.until(lambda: traffic() or cursor() > before)

    def stalls_within_a_commit(connection):
        """It has moved the cursor and written a transaction, and waits to write its event."""
        connection.execute("LOCK reeflog.event_paid IN SHARE MODE")
        stack.until(lambda: traffic() or tables("SELECT 1 FROM pg_locks WHERE NOT granted"))

    stack.start("--accounts")
    process = start()
    for victim in ("sink", "database", "sink"):
        goes_on()
        stack.chain.fork()
        with suppress(psycopg.OperationalError), psycopg.connect(tables.url) as connection:
            stalls_within_a_commit(connection)
            if victim == "sink":
                process.kill()
                process.wait()
            else:
                server.kill()
        if victim == "database":
            stack.until(lambda: traffic() or log.read_text().count("trying again") >= 2)
            server.start()
        else:
            process = start()
    goes_on()
    assert "is running on" in stack.run(*command[:1], "--once").err
    stack.settle()
    complete = stack.status()["complete_through_slot"]
    stack.until(lambda: tables.mark() >= complete)
    tables.assert_equal(stack.truth())
    process.terminate()
    assert process.wait() == 0
    assert PASSWORD not in log.read_text()
