import asyncio
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
import pytest

import reeflog
from reeflog import Event, Filter, Mailbox, Refused, StorageError
from reeflog.delivery.rows import decode_event
from reeflog.journal.reader import Reader, View
from reeflog.messages.commands import Prune
from reeflog.messages.hydrate import GiveUp
from tests.support import recorded
from tests.support.journals import Journal, fetched, notified, rows, seqs, whole


def test_importing_the_package_is_cheap_and_reading_needs_no_network_library(journal):
    script = """
import sys, reeflog
assert not {"apsw", "msgspec"} & set(sys.modules)
mailbox = reeflog.Mailbox(sys.argv[1])
list(mailbox.changes("a")), mailbox.status()
import reeflog.fence
assert not {"zmq", "requests", "websockets", "click"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, journal.path], check=True)


def test_every_public_name_exists_and_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "consumers.md").read_text()
    for name in reeflog.__all__:
        assert getattr(reeflog, name).__name__ == name
        assert f"`{name}" in manual
    assert not hasattr(reeflog, "Postbox")


def test_each_consumer_has_its_own_cursor_file(journal):
    journal.fill(3)
    mailbox = journal.mailbox
    assert seqs(mailbox.events("one")) == [1, 2, 3]
    journal.fill(1)
    assert seqs(mailbox.events("one")) == [4]
    assert seqs(mailbox.events("two", limit=3)) == [1, 2, 3, 4]
    stored = json.loads(Path(f"{journal.path}.cursors/one.events").read_text())
    assert stored == {"v": 1, "channel": "events", "journal": mailbox.journal_id, "value": 4}


def test_an_unfinished_batch_comes_again(journal):
    journal.fill(5)
    for batch in journal.mailbox.events("a", limit=2):
        if batch.position == 4:
            break
    with pytest.raises(ZeroDivisionError):
        for batch in journal.mailbox.events("a", limit=2):
            batch.position / 0
    assert seqs(journal.mailbox.events("a", limit=2, until=lambda: True)) == [3, 4]
    assert seqs(journal.mailbox.events("a")) == [5]


def test_a_consumer_killed_mid_batch_resumes_with_nothing_skipped(journal):
    journal.fill(10)
    script = """
import os, sys, reeflog
for batch in reeflog.Mailbox(sys.argv[1]).events("a", limit=4):
    for event in batch:
        print(event.seq, flush=True)
        if event.seq == 6:
            os.kill(os.getpid(), 9)
"""
    run = subprocess.run([sys.executable, "-c", script, journal.path], capture_output=True)
    assert (run.returncode, run.stdout) == (-signal.SIGKILL, b"1\n2\n3\n4\n5\n6\n")
    assert seqs(journal.mailbox.events("a")) == [5, 6, 7, 8, 9, 10]


def test_a_position_of_ones_own_touches_no_file(journal):
    journal.fill(3)
    assert seqs(journal.mailbox.events(after=1)) == [2, 3]
    assert not journal.mailbox.cursors.exists()


def test_one_name_has_one_loop_at_a_time(journal):
    journal.fill(1)
    for _ in journal.mailbox.events("a"):
        with pytest.raises(Refused, match="another loop is using"):
            rows(Mailbox(journal.path).events("a"))
    assert rows(journal.mailbox.events("a")) == []


def test_a_hold_names_the_owed_row_and_keeps_the_cursor_behind_it(journal):
    journal.hear(notified("a", 101), notified("b", 102, logs=None), notified("c", 103))
    [batch] = journal.mailbox.events("a")
    assert (seqs([batch]), batch.hold[:3]) == ([1], (2, "b", "payload"))
    assert "reeflog hydrate" in str(batch.hold)
    [again] = journal.mailbox.events("a")
    assert (again.rows, again.hold) == ([], batch.hold)
    assert seqs(journal.mailbox.events(logs=False)) == [1, 2, 3]
    journal.hydrate(whole("b", 102))
    assert seqs(journal.mailbox.events("a")) == [2, 3]


def test_following_reports_a_hold_once_and_waits_it_out(journal):
    journal.hear(notified("a", 101, logs=None))
    chores = [lambda: None, lambda: journal.fill(1), lambda: journal.hydrate(whole("a", 101))]
    seen = []

    def until():
        return chores.pop(0)() if chores else seen[-1][0]

    for batch in journal.mailbox.events(follow=True, until=until):
        seen.append((seqs([batch]), batch.hold and batch.hold.seq))
    assert seen == [([], 1), ([1, 2], None)]


def test_an_envelope_that_can_never_be_had_is_reported_and_passed(journal):
    journal.hear(notified("a", 101), whole("b", 102), notified("c", 103))
    journal.commit(GiveUp(1))
    [batch] = journal.mailbox.events(with_accounts=True)
    assert (batch.skipped, batch.hold.owed) == ([(1, "a", "unavailable")], "envelope")
    assert [event.accounts.lamport_changes[0].delta for event in batch] == [-5]


def test_the_position_moves_past_rows_that_a_filter_leaves_out(journal):
    journal.hear(notified("a", 101, err="Boom"), notified("b", 102), notified("c", 103))
    feed = journal.mailbox.events(filter=Filter(outcome="failed"), limit=2)
    assert [(seqs([batch]), batch.position) for batch in feed] == [([1], 2), ([], 3)]


def test_settled_events_come_in_chain_order_and_retractions_on_their_own(journal):
    early, late = notified("early", 101), notified("late", 102)
    journal.hear(late, early, notified("ghost", 103))
    journal.settle(early, late)
    journal.retract(3)
    settled = rows(journal.mailbox.settled("a"))
    assert [(event.position, event.signature) for event in settled] == [(1, "early"), (2, "late")]
    [retraction] = rows(journal.mailbox.retractions("a"))
    assert (retraction.seq, retraction.reason, retraction.replaced_by) == (3, "dropped", None)
    assert journal.mailbox.status()["reverted"] == 1


def test_a_cursor_behind_the_pruned_edge_is_refused(journal):
    journal.hear(notified("a", 101), notified("b", 102))
    journal.retract(1)
    journal.commit(Prune(before_ms=2_000, max_bytes=None))
    assert seqs(journal.mailbox.changes()) == seqs(journal.mailbox.events()) == [2]
    for feed in (journal.mailbox.events(after=0), journal.mailbox.changes(after=(1, 0))):
        with pytest.raises(Refused, match="pruned through 1"):
            rows(feed)


def test_async_following_is_woken_and_a_cancelled_batch_comes_again(journal):
    journal.fill(1)
    seen, readers = asyncio.Queue(), set()

    async def consume():
        def until():
            readers.add(threading.current_thread())

        async for batch in journal.mailbox.events("a", follow=True, until=until):
            seen.put_nowait(seqs([batch]))
            if batch.position == 2:
                await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(consume())
        assert await seen.get() == [1]
        journal.fill(1)
        assert await seen.get() == [2]
        task.cancel()
        await asyncio.wait([task])
        return [event.seq async for batch in journal.mailbox.events("a") for event in batch]

    assert asyncio.run(main()) == [2]
    assert readers and threading.current_thread() not in readers
    assert rows(journal.mailbox.events("a")) == []


def test_rows_tolerate_keys_and_states_that_are_added_later(journal):
    journal.hear(whole("a", 101))
    with Reader(journal.path) as reader:
        row = json.loads(reader.read("events", None, 1, View()).rows[0].json)
    row |= {"novel": 1, "seal": "notarized"}
    row["accounts"]["instructions"][0]["novel"] = 1
    assert decode_event(json.dumps(row)).seal == "notarized"


def contains(typed, plain):
    if isinstance(plain, dict):
        return all(key in typed and contains(typed[key], value) for key, value in plain.items())
    if isinstance(plain, list):
        return all(contains(*pair) for pair in zip(typed, plain, strict=True))
    return typed == plain


def test_typed_rows_keep_every_key_of_the_recorded_transactions(journal):
    copies = map(fetched, recorded.transactions()[::5])
    journal.hear(*(msgspec.structs.replace(each, addresses=(recorded.RAYDIUM,)) for each in copies))
    with Reader(journal.path) as reader:
        plain = [json.loads(row.json) for row in reader.read("events", None, 1000, View()).rows]
    typed = rows(journal.mailbox.events())
    assert len(typed) > 200 and all(isinstance(event, Event) for event in typed)
    assert contains(msgspec.to_builtins(typed), plain)


def test_an_idl_decodes_and_filters_events(journal, tmp_path):
    idl = tmp_path / "idl.json"
    fields = [{"name": "amount", "type": "u8"}]
    idl.write_text(
        json.dumps(
            {
                "instructions": [],
                "events": [{"name": "Paid", "discriminator": [0] * 8}],
                "types": [{"name": "Paid", "type": {"kind": "struct", "fields": fields}}],
            }
        )
    )
    start, end = f"Program {recorded.RAYDIUM} invoke [1]", f"Program {recorded.RAYDIUM} success"
    paid = [start, "Program data: AAAAAAAAAAAH", end]
    journal.hear(notified("a", 101, paid))
    [event] = rows(journal.mailbox.events(idl=idl, filter=Filter(event=("Paid",))))
    assert [each["name"] for each in event.decoded["events"]] == ["Paid"]


def test_a_decoder_of_ones_own_fills_decoded_and_feeds_the_filter(journal):
    def decode(row):
        return {"events": [{"name": line} for line in row["logs"]]}

    journal.hear(notified("a", 101, ["Paid"]), notified("b", 102, ["Quoted"]))
    [event] = rows(journal.mailbox.events(decoder=decode, filter=Filter(event=("Quoted",))))
    assert (event.signature, event.decoded) == ("b", {"events": [{"name": "Quoted"}]})
    counted = rows(journal.mailbox.events(decoder=lambda row: len(row["logs"][0]), logs=False))
    assert [(event.decoded, event.logs) for event in counted] == [(4, None), (6, None)]


def test_a_decoder_that_raises_leaves_the_cursor_before_the_batch(journal):
    journal.hear(notified("a", 101))
    with pytest.raises(ZeroDivisionError):
        rows(journal.mailbox.events("bot", decoder=lambda row: 1 / 0))
    assert [event.signature for event in rows(journal.mailbox.events("bot"))] == ["a"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda mailbox: mailbox.events(idl=["a.json"]), "give one path"),
        (lambda mailbox: mailbox.events(decoder="a.json"), "give a function"),
        (lambda mailbox: mailbox.events(idl="a.json", decoder=len), "not both"),
        (lambda mailbox: Mailbox(f"{mailbox.db}.absent"), "reeflog init --db"),
        (lambda mailbox: mailbox.events("../up"), "cannot name a consumer"),
        (lambda mailbox: mailbox.events("a", after=1), "not both"),
        (lambda mailbox: mailbox.events(after=-1), "after is -1"),
        (lambda mailbox: mailbox.settled(after="7"), "after is '7'"),
        (lambda mailbox: mailbox.changes(after=7), r"\(seq, reorg_id\)"),
        (lambda mailbox: mailbox.events(filter=Filter(address=("1" * 32,))), "does not watch"),
        (lambda mailbox: mailbox.events(limit=0), "limit is 0"),
        (lambda mailbox: mailbox.events(folow=True), "'folow' is no option"),
        (lambda mailbox: mailbox.retractions(logs=False), "'logs' is no option"),
        (lambda mailbox: mailbox.events(filter=Filter(event=("Paid",))), "needs the program's IDL"),
    ],
)
def test_a_mistake_is_refused_before_the_loop_starts(journal, call, words):
    with pytest.raises(Refused, match=words):
        call(journal.mailbox)


def test_cursors_of_another_journal_or_in_an_impossible_place_are_refused(journal, tmp_path):
    journal.fill(1)
    rows(journal.mailbox.events("a"))
    Journal(other := tmp_path / "other.db").close()
    with pytest.raises(Refused, match="is for journal"):
        rows(Mailbox(other, cursors=journal.mailbox.cursors).events("a"))
    with pytest.raises(StorageError, match="cannot keep cursors"):
        rows(Mailbox(other, cursors=other).events("a"))


def test_a_journal_that_was_swapped_is_refused(tmp_path):
    first, second = Journal(tmp_path / "first.db"), Journal(tmp_path / "second.db")
    first.close(), second.close()
    Path(second.path).replace(first.path)
    with pytest.raises(Refused, match="now another journal"):
        rows(first.mailbox.events(after=5))
