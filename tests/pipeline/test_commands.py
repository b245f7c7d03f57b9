"""`seal`, `verify`, `repair` and `reorg check` with no daemon, against a node on loopback."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from reeflog.base import clock
from reeflog.messages.ingest import Notified
from reeflog.messages.probe import Probed
from reeflog.pipeline import records
from reeflog.runtime.client import JournalClient
from reeflog.simnet import PROGRAM, Faults

SCAN_KEYS = {"complete", "error", "truncated", "pages", "anchor", "anchor_error", "missing_sample"}
KEYS = {
    "verify": SCAN_KEYS | {"program", "scanned_signatures", "missing_count", "journal_events"},
    "repair": SCAN_KEYS | {"found_missing", "filled"},
    "seal": {"confirmed", "finalized", "error", "missing", "reverted", "unsealed", "seal_pass"},
    "reorg check": {"complete", "error", "considered", "intact", "reverted", "invalid"}
    | {"incomplete", "more"},
}
SEAL_PASS_KEYS = {"asked", "finalized", "confirmed", "error", "missing", "undecided", "batches"}


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(clock, "BACKOFF_FIRST_S", 0.001)


def commit(stack, *results):
    with JournalClient(stack.db) as client:
        client.commit(*results)


def begin(stack):
    """Leave the journal as a daemon would that had run until now."""
    commit(stack, Probed(stack.chain.finalized_slot, stack.chain.genesis_hash))


def hear(stack, txs, slot=None):
    heard = [
        records.of_notification(tx.signature, slot or tx.slot, tx.err, tx.logs, (PROGRAM,))
        for tx in txs
    ]
    commit(stack, Notified("primary/ws", "ws", heard))


def ask(stack, command, *flags, code=0):
    ran = stack.run(*command.split(), "--rpc", stack.rpc, *flags)
    assert ran.code == code, ran
    assert KEYS[command] <= ran.json.keys()
    return ran.json


def pick(report, *keys):
    return tuple(report[key] for key in keys)


def test_the_commands_bring_a_journal_to_the_chain_without_a_daemon(stack):
    begin(stack)
    hear(stack, stack.land(3) + stack.land(1, err="AccountInUse"))
    unheard = stack.land(2)
    phantom = stack.traffic.make()
    hear(stack, [phantom], stack.chain.slot)
    stack.chain.finalize()

    sealed = ask(stack, "seal")["seal_pass"]
    assert sealed.keys() >= SEAL_PASS_KEYS
    assert pick(sealed, "asked", "finalized", "error", "missing", "complete") == (5, 3, 1, 1, True)
    assert stack.rows("reorgs") == []

    before = stack.status()
    verified = ask(stack, "verify")
    assert pick(verified, "complete", "scanned_signatures", "missing_count") == (True, 6, 2)
    assert set(verified["missing_sample"]) == {tx.signature for tx in unheard}
    assert stack.status() == before

    assert pick(ask(stack, "repair"), "found_missing", "filled") == (2, 2)
    assert ask(stack, "verify")["missing_count"] == 0
    assert stack.status()["complete_through_slot"] < unheard[0].slot  # The phantom is in doubt.

    checked = ask(stack, "reorg check")
    assert pick(checked, "considered", "intact", "reverted", "more") == (7, 6, 1, False)
    assert stack.run("hydrate", "--rpc", stack.rpc).code == 0
    stack.assert_matches_chain()

    calls = stack.node.calls.copy()
    assert pick(ask(stack, "reorg check", "--limit", 4), "intact", "more") == (4, True)
    calls = stack.node.calls - calls
    assert (calls["getSignatureStatuses"], calls["getTransaction"]) == (1, 0)
    assert calls["getBlock"] <= 2  # The probe's two headers.


@pytest.mark.parametrize("command", KEYS)
@pytest.mark.parametrize("trouble", ["unreachable", "lagging", "pruned", "pruned, old dialect"])
def test_a_node_that_cannot_tell_gives_exit_3_and_no_retraction(stack, command, trouble):
    begin(stack)
    stack.chain.advance(20)
    hear(stack, stack.land(3))
    stack.chain.advance(50)
    begin(stack)
    before = stack.status()["complete_through_slot"]
    if trouble == "unreachable":
        stack.cleanup.close()
    elif trouble == "lagging":
        stack.faults.lag_slots = 100
    else:
        stack.faults.first_available_slot = stack.chain.slot - 20
        stack.faults.old_dialect = "old" in trouble

    report = ask(stack, command, code=3)
    assert report.get("seal_pass", report)["complete"] is False
    assert stack.rows("reorgs") == []
    assert [row["seal"] for row in stack.rows()] == ["confirmed"] * 3
    assert stack.status()["complete_through_slot"] == before


def test_an_archive_outage_leaves_reorg_check_undecided(stack):
    begin(stack)
    hear(stack, stack.land(2))
    stack.chain.finalize()
    stack.faults.archive_down = True

    assert pick(ask(stack, "reorg check", code=3), "incomplete", "reverted") == (2, 0)
    stack.faults.archive_down = False
    assert pick(ask(stack, "reorg check"), "intact", "reverted") == (2, 0)


@pytest.mark.parametrize("command", ["verify", "repair"])
def test_a_journal_that_was_never_started_cannot_be_scanned(stack, command):
    assert "never started" in ask(stack, command, code=3)["error"]


@pytest.mark.parametrize("command", KEYS)
def test_a_command_turns_to_the_next_endpoint_for_pruned_slots(stack, command):
    begin(stack)
    hear(stack, stack.land(3))
    stack.chain.advance(50)
    stack.faults.first_available_slot = stack.chain.slot - 20
    stack.endpoints.append({"name": "archive", "rpc": stack.add_node(Faults()).rpc_url})

    ran = stack.run(*command.split(), "--settings", stack.settings())
    assert ran.code == 0, ran
    assert stack.status()["finalized"] == (0 if command == "verify" else 3)


def test_holes_216000_slots_deep_are_counted_and_filled_from_an_anchor(stack):
    begin(stack)
    planted = []
    for _ in range(10):
        txs = stack.land(8)
        planted += txs[2:5]
        hear(stack, txs[:2] + txs[5:])
    ceiling = stack.chain.slot
    for _ in range(100):
        stack.chain.advance(2159)
        stack.land(32)
    stack.chain.finalize()
    assert stack.chain.slot - ceiling > 216_000

    from_tip = ask(stack, "verify", "--pages", 3, code=3)
    assert pick(from_tip, "complete", "truncated", "pages") == (False, True, 3)

    listed = stack.node.rows_listed
    anchored = ask(stack, "verify", "--pages", 3, "--anchor-slot")
    assert pick(anchored, "complete", "scanned_signatures", "missing_count") == (True, 80, 30)
    assert anchored["anchor"]["slot"] == ceiling
    assert stack.node.rows_listed - listed <= 2 * 80

    repaired = ask(stack, "repair", "--pages", 3, "--anchor-slot", ceiling)
    assert pick(repaired, "found_missing", "filled") == (30, 30)
    assert ask(stack, "verify", "--anchor-slot", ceiling)["missing_count"] == 0
    filled = [row["signature"] for row in stack.rows(logs=False) if row["source"] == "repair"]
    assert sorted(filled) == sorted(tx.signature for tx in planted)
    assert stack.status()["complete_through_slot"] == ceiling


def test_a_scan_shows_its_progress_only_on_a_terminal(stack):
    begin(stack)
    stack.land(3)
    stack.chain.finalize()
    assert stack.run("verify", "--rpc", stack.rpc).err == ""

    screen, terminal = pty.openpty()
    command = ["verify", "--db", stack.db, "--rpc", stack.rpc]
    env = {**os.environ, "TERM": "xterm"}
    process = stack.spawn(*command, stdout=subprocess.PIPE, stderr=terminal, env=env)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # The terminal has closed.
        while drawn := os.read(screen, 4096):
            shown += drawn
    os.close(screen)

    assert b"verify: slots" in shown
    assert json.load(process.stdout)["missing_count"] == 3


def test_repair_adds_events_from_before_the_origin_and_keeps_them_off_the_settled_channel(stack):
    [older] = stack.land()
    stack.chain.finalize()
    begin(stack)
    [newer] = stack.land()
    stack.chain.finalize()

    assert ask(stack, "verify")["missing_count"] == 1
    assert ask(stack, "repair", "--since-slot", older.slot)["filled"] == 2
    assert [row["signature"] for row in stack.rows("settled", logs=False)] == [newer.signature]


def test_reorg_check_follows_a_rollback(stack):
    begin(stack)
    kept = stack.land(2)
    undone = stack.land(2) + stack.land(2)
    stack.chain.finalize()
    ask(stack, "repair")
    stack.chain.roll_back(kept[0].slot)
    assert ask(stack, "reorg check", code=3)["reverted"] == 0  # So far it only looks behind.
    stack.chain.finalize()

    assert ask(stack, "reorg check")["reverted"] == 4
    assert {row["signature"] for row in stack.rows("reorgs")} == {tx.signature for tx in undone}
    assert stack.status()["complete_through_slot"] <= kept[0].slot

    ask(stack, "repair")
    assert stack.status()["complete_through_slot"] > kept[0].slot + 2
    settled = stack.rows("settled", logs=False)
    assert [row["signature"] for row in settled] == [tx.signature for tx in kept]


def test_each_channel_has_a_cursor_of_its_own(stack, tmp_path):
    begin(stack)
    first, second = stack.land(2)
    hear(stack, [second, first])
    hear(stack, [stack.traffic.make(), stack.traffic.make()], stack.chain.slot)
    stack.chain.finalize()
    ask(stack, "repair")
    ask(stack, "reorg check")
    settled, reorgs = tmp_path / "settled.cursor", tmp_path / "reorgs.cursor"

    def read(*command):
        return [stack.run(*command, "--limit", 1).rows for _ in range(3)]

    pages = read("tail", "--settled", "--cursor", settled)
    places = [[pick(row, "position", "seq") for row in page] for page in pages]
    assert places == [[(1, 2)], [(2, 1)], []]
    pages = read("reorg", "tail", "--cursor", reorgs)
    assert [[row["reorg_id"] for row in page] for page in pages] == [[1], [2], []]
    assert pages[0][0].keys() == {
        *("reorg_id", "signature", "slot", "detected_at", "status_source", "tx_source", "detail"),
        *("seq", "reason", "replaced_by", "entry_ids"),
    }
    assert pick(json.loads(settled.read_text()), "channel", "value") == ("settled", 2)
    assert pick(json.loads(reorgs.read_text()), "channel", "value") == ("reorgs", 2)
    for command in (["tail", "--cursor", settled], ["tail", "--settled", "--cursor", reorgs]):
        assert stack.run(*command)[:2] == (1, "")
