"""`backfill`, `init --since` and `address add --since`, against the simulated node."""

from contextlib import closing
from pathlib import Path

import pytest

from reeflog.base.moments import Slot, Time
from reeflog.base.settings import load_settings
from reeflog.journal import retention
from reeflog.journal.database import open_to_read
from reeflog.journal.proof import periods
from reeflog.pipeline.history import estimate, report
from reeflog.simnet import Bank, address
from reeflog.simnet.tx import block_time
from tests.support.stack import run

ANN, BOB, SIDE = map(address, ("ann", "bob", "side"))
ORIGIN = 1201


def date(slot):
    return str(Time(block_time(slot)))


def fill(stack, blocks=20, apart=10, per_block=lambda _: 1):
    for block in range(blocks):
        stack.land(per_block(block))
        stack.chain.advance(apart - 1)
    stack.chain.advance(20)
    stack.chain.finalize()
    return stack


@pytest.fixture
def past(make_stack):
    """A transaction in each of slots 1001, 1011 ... 1191, all before the journal's origin."""
    return fill(make_stack(since_slot=ORIGIN))


def backfill(stack, *flags):
    return stack.run("backfill", "--rpc", stack.rpc, *flags)


def slots(stack):
    rows = stack.rows("settled")
    assert all(row["late"] and row["payload_state"] == "held" for row in rows)
    return [row["slot"] for row in rows]


def history(stack):
    return stack.run("address", "list").json["addresses"][0]["history"]


def is_whole(stack, since, until):
    with closing(open_to_read(stack.db)) as db:
        span = periods.slots_of(db, Time(block_time(since)), Time(block_time(until)))
        return not periods.shortfalls(db, span)


def test_a_period_is_fetched_and_a_later_run_fills_in_the_rest(past):
    ran = backfill(past, "--since", date(1050), "--until", date(1100))
    assert (ran.code, ran.err) == (0, "")
    assert [ran.json[key] for key in ("first_slot", "last_slot", "events_added")] == [1050, 1099, 5]
    assert slots(past) == [*range(1051, 1100, 10)]
    assert history(past)["complete"]
    assert is_whole(past, 1050, 1100)
    assert not is_whole(past, 1045, 1100)
    assert not is_whole(past, 1050, 1105)

    assert backfill(past, "--since", 1011, "--until", 1021).json["events_added"] == 1
    assert backfill(past, "--since", 1011).json["events_added"] == 13
    assert backfill(past, "--since", 1011).json["events_added"] == 0
    assert sorted(slots(past)) == [*range(1011, ORIGIN, 10)]
    assert past.status()["complete_through_slot"] == ORIGIN - 1


def test_it_says_what_is_left_and_goes_on_from_there(past):
    ran = backfill(past, "--since", 1000, "--seconds", 0)
    assert ran.code == 3
    assert "INCOMPLETE: 1 histories (201 slots) and 0 payloads are still owed" in ran.err

    past.faults.archive_down = True
    ran = backfill(past, "--since", 1150)
    assert (ran.code, ran.json["histories_owed"], ran.json["payloads_owed"]) == (3, 0, 5)
    assert "the node answered null" in ran.err

    past.faults.archive_down = False
    assert backfill(past, "--since", 1000).code == 0
    assert slots(past) == [*range(1001, ORIGIN, 10)]


@pytest.mark.parametrize("since", [1000, date(1000)])
def test_what_is_pruned_is_named_and_the_rest_is_fetched(past, since):
    past.faults.first_available_slot = 1100
    ran = backfill(past, "--since", since)
    assert (ran.code, ran.json["complete"]) == (3, False)
    assert "1100" in ran.json["error"]
    assert slots(past) == [*range(1101, ORIGIN, 10)]


def test_a_journal_that_was_never_started_waits_for_its_origin_to_be_provable(stack):
    fill(stack, blocks=3).tick()
    assert backfill(stack, "--since", 1000).code == 0
    assert slots(stack) == [1001, 1011, 1021]


def test_one_wallet_with_its_token_accounts_open_and_closed(make_stack):
    stack = make_stack(since_slot=ORIGIN)
    bank = Bank(stack.chain)
    usd = bank.create_mint("usd")
    txs = []
    for make in (
        lambda: bank.deposit(ANN, 10**9),
        lambda: bank.deposit(ANN, 1, usd),
        lambda: bank.deposit(ANN, 2, usd),
        lambda: bank.open_account(SIDE, ANN, usd),
        lambda: bank.deposit(SIDE, 9, usd),
        lambda: bank.pay(SIDE, BOB, 9, usd),
        lambda: bank.close_account(SIDE, usd),
    ):
        txs.append(stack.chain.submit(make()))
        stack.chain.advance()
    fill(stack)
    stack.run("repair", "--rpc", stack.rpc, "--since-slot", ORIGIN)
    stack.run("address", "add", "--wallet", ANN)
    stack.chain.advance(20)

    ran = backfill(stack, "--since", 1000, "--until", txs[5].slot, "--address", ANN)
    assert ran.code == 0, ran.err
    named = {row["signature"] for row in stack.rows("settled") if ANN in row["addresses"]}
    assert named == {tx.signature for tx in txs}
    assert all(row["slot"] >= ORIGIN or ANN in row["addresses"] for row in stack.rows())


def test_a_running_daemon_does_the_work_and_finds_a_date_by_itself(past):
    past.chain.submit(past.traffic.make(ANN))
    past.chain.advance(20)
    past.start()
    past.tick()
    assert backfill(past, "--since", date(1100)).json["events_added"] == 10
    assert any(line.get("slots") == "1100-1200" for line in past.log("task.discovered"))

    assert past.run("address", "add", ANN, "--since", date(1100)).code == 0
    past.until(lambda: len(slots(past)) == 11)


def test_progress_reaches_its_totals(past):
    seen = {}
    settings = load_settings(db=past.db, rpc=past.rpc)
    request = report.Request(Slot(1101))
    report.backfill(settings, request, lambda name, *counts: seen.update({name: counts}))
    assert seen == {"slots listed": (100, 100), "events fetched": (10, 10)}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("backfill --since 1100 --until 1100", "is not after"),
        ("backfill --since 01/02/2026", "is ambiguous"),
        ("backfill --since 2999-01-01", "in the future"),
        (f"backfill --since 5 --address {ANN}", "does not watch"),
        ("init --since 5 --since-slot 5", "keep one"),
        (f"init --since {date(1100)}", "cannot move the origin"),
    ],
)
def test_refusals(past, flags, words):
    ran = past.run(*flags.split(), "--rpc", past.rpc)
    assert (ran.code, ran.out) == (1, "")
    assert words in ran.err
    assert past.status()["histories_owed"] == 0


def test_init_finds_a_dates_slot_or_makes_nothing(past, tmp_path):
    path = tmp_path / "new.db"
    init = ("init", "--db", path, "--program", past.program, "--since", date(1100))
    assert "give --rpc or --settings" in run(*init).err
    past.faults.first_available_slot = 1150
    assert "it starts at slot 1150" in run(*init, "--rpc", past.rpc).err
    assert not path.exists()

    past.faults.first_available_slot = 0
    assert [run(*init, "--settings", past.settings()).code for _ in range(2)] == [0, 0]
    with closing(open_to_read(str(path))) as db:
        assert periods.slots_of(db, Time(block_time(1100)), None).first == 1100
        assert db.fact("origin_slot") == 1100
        assert db.fact("genesis_hash")


def test_a_dry_run_counts_a_short_history_exactly(past):
    assert backfill(past, "--since", 0, "--dry-run").json["events"] == 20
    assert backfill(past, "--since", 1100).code == 0
    assert backfill(past, "--since", 0, "--dry-run").json["events"] == 10


def test_a_dry_run_writes_nothing_and_is_near_the_truth(make_stack, monkeypatch):
    stack = fill(make_stack(since_slot=ORIGIN), 100, 2, per_block=lambda block: 10 + block // 5)
    monkeypatch.setattr(estimate, "ROWS_SAMPLED", 100)  # So that it sees a third of the rows.
    stack.endpoints[0] |= {"calls_per_second": 200, "batch": 50}
    flags = ("backfill", "--since", 1000, "--settings", stack.settings())
    before = Path(stack.db).read_bytes()
    dry = stack.run(*flags, "--dry-run")
    guess = dry.json
    assert (dry.code, guess["estimated"]) == (0, True)
    assert "estimated from a sample" in dry.err
    assert Path(stack.db).read_bytes() == before
    assert stack.status()["finalized_slot"] is None

    def used_bytes():
        with closing(open_to_read(stack.db)) as db:
            return retention.used_bytes(db)

    del stack.endpoints[0]["calls_per_second"]
    stack.settings()
    empty, calls_before = used_bytes(), stack.node.calls.total()
    events = stack.run(*flags).json["events_added"]
    calls = stack.node.calls.total() - calls_before
    assert guess["sampled_calls"] < calls / 10
    assert guess["events"] == pytest.approx(events, rel=0.1)
    assert guess["calls"] == pytest.approx(calls, rel=0.1)
    assert guess["disk_bytes"] == pytest.approx(used_bytes() - empty, rel=0.25)
    assert guess["seconds"] == pytest.approx(calls / 200, rel=0.2)
