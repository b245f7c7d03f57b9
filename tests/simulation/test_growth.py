"""No statement of the daemon, or of a consumer that keeps up, does more as the journal grows."""

from collections import Counter

import apsw
import pytest

from reeflog.delivery import lookups
from reeflog.delivery.cursor import Position
from reeflog.delivery.feed import read_changes
from reeflog.journal import debts, signatures
from reeflog.journal.events import recent
from reeflog.journal.progress import Watermark
from reeflog.journal.reader import Reader, View, hold_after, rows_after
from reeflog.messages.commands import Watch
from reeflog.ops import facts
from reeflog.simnet import PROGRAM, Bank, address
from tests.simulation.world import World

WALLET = address("customer")
GROWTH_EVENTS = 1500


def consume(reader, tx):
    db = reader.db
    for channel in ("events", "settled"):
        after = reader.last(channel) - 5
        assert read_changes(reader, Position(after, 0), channel, View(transfers=True), 10).rows
        assert rows_after(db, channel, after) == 5
        hold_after(db, channel, after, needs_envelope=True)
        debts.envelopes_ahead(db, channel, after, 0, 10, 0)
        Watermark(db, channel).at(after, 0, None)
    assert lookups.show(reader, tx.signature).found
    for each in (PROGRAM, WALLET):
        lookups.history(reader, lookups.history_range(db, each), View(), after=None, limit=5)
    facts.gather(db, 0)


def most_steps(world, bank):
    """For each statement, the most instructions that SQLite ran for it while some events passed."""
    steps = Counter()

    def note(run):
        steps[run["sql"]] = max(steps[run["sql"]], run["stmt_status"]["SQLITE_STMTSTATUS_VM_STEP"])

    with Reader(world.path) as reader:
        for db in (world.db, reader.db):
            db.trace_v2(apsw.SQLITE_TRACE_PROFILE, note)
        for _ in range(5):
            world.chain.submit(bank.deposit(WALLET, 100))
            [tx] = world.land(1, PROGRAM)
        world.land(1, PROGRAM, notify=False)
        for _ in range(40):
            world.turn()
        consume(reader, tx)
        world.db.trace_v2(0, None)
    return steps


@pytest.mark.parametrize("audit", ["index", "blocks"])
def test_the_work_of_a_statement_does_not_grow_with_the_journal(tmp_path, monkeypatch, audit):
    monkeypatch.setattr(recent, "SETTLED_KEPT", 5)
    monkeypatch.setattr(signatures, "EVENTS_PER_STEP", 8)
    often = {"repair_every": 1, "reorg_every": 5, "reorg_limit": 5}
    with World(tmp_path, audit=audit, accounts=True, **often) as world:
        world.referee.after_step = lambda: None  # It reads the whole journal.
        bank = Bank(world.chain)
        world.start().submit(Watch([WALLET], wallet=True))
        world.run(5)
        most_steps(world, bank)
        early = most_steps(world, bank)

        for _ in range(GROWTH_EVENTS // 30):
            for _ in range(10):
                world.chain.submit(bank.deposit(WALLET, 100))
            world.land(20, PROGRAM)
        world.settle()
        world.run(30)
        assert world.db.counter("position") > GROWTH_EVENTS

        late = most_steps(world, bank)
    assert len(early) > 100
    grown = [f"{early[sql]}, then {n}: {sql}" for sql, n in late.items() if n > early[sql] + 1000]
    assert not grown, "\n".join(grown)
