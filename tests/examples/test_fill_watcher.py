import base64
import runpy
import sqlite3
import struct
from collections import Counter
from contextlib import closing

import pytest
from based58 import b58decode

from tests.support import recorded
from tests.support.journals import EXAMPLES, Journal, fetched, notified, rows
from tests.support.recorded import RAYDIUM

watcher = runpy.run_path(str(EXAMPLES / "fill_watcher.py"))
ROUTER = "JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4"
SWAP_INSTRUCTIONS = (9, 11, 16, 17)
COIN_VAULT_AT = {18: 5, 17: 4, 8: 3}  # By the number of accounts. The pc vault comes next.
COIN_TO_PC = 2


def ray_log(kind, first, second, last):
    data = struct.pack("<B7Q", kind, first, second, COIN_TO_PC, 0, 0, 0, last)
    return f"Program log: ray_log: {base64.b64encode(data).decode()}"


def call(program, *lines):
    return [f"Program {program} invoke [1]", *lines, f"Program {program} success"]


def swap(signature, slot, amount_in, **more):
    return notified(signature, slot, call(RAYDIUM, ray_log(3, amount_in, 1, 7)), **more)


def watch(journal):
    ledger = f"{journal.path}.fills"
    watcher["main"](journal.path, ledger)
    with closing(sqlite3.connect(ledger)) as db:
        return db.execute("SELECT seq, direction, amount_in, amount_out FROM fills").fetchall()


@pytest.mark.parametrize(
    ("logs", "amounts"),
    [
        (call(RAYDIUM, ray_log(3, 2**64 - 1, 5, 7)), [(2**64 - 1, 7)]),
        (call(ROUTER, *call(RAYDIUM, ray_log(4, 100, 5, 90))), [(90, 5)]),
        (call(RAYDIUM, ray_log(1, 1, 1, 1)), []),
        (call(ROUTER, *call(RAYDIUM), ray_log(3, 1, 1, 1)), []),
        (call(ROUTER, f"Program log: Program {RAYDIUM} invoke [2]", ray_log(3, 1, 1, 1)), []),
        (call(RAYDIUM, "Log truncated", ray_log(3, 1, 1, 1)), []),
    ],
)
def test_only_raydiums_own_swap_lines_are_fills(logs, amounts):
    assert [fill[1:] for fill in watcher["fills"](logs)] == amounts


def test_a_retracted_fill_is_undone_once_and_one_never_made_is_not_undoable(journal, capsys):
    journal.hear(swap("a", 101, 10), swap("failed", 102, 20, err="Boom"))
    assert watch(journal) == [(1, COIN_TO_PC, "10", "7")]
    journal.retract(1, swap("a", 150, 11))
    journal.retract(2)
    assert watch(journal) == watch(journal) == [(3, COIN_TO_PC, "11", "7")]
    assert capsys.readouterr().out.splitlines() == [
        "seq 1: filled 10 for 7",
        "seq 1: moved; undid 1 fill(s)",
        "seq 2: dropped; not undoable, no fill was recorded",
        "seq 3: filled 11 for 7",
    ]


def test_a_ledger_belongs_to_one_journal(journal, tmp_path):
    journal.fill(1)
    watch(journal)
    Journal(tmp_path / "other.db").close()
    with pytest.raises(SystemExit, match="another journal"):
        watcher["main"](str(tmp_path / "other.db"), f"{journal.path}.fills")


def test_recorded_fills_equal_the_changes_in_their_pools_vaults(journal):
    copies = map(fetched, recorded.transactions())
    journal.hear(*(copy for copy in copies if copy.addresses))
    ledger, tally, unlogged = watch(journal), Counter(), []
    for event in rows(journal.mailbox.events()):
        fills = [fill[1:] for fill in ledger if fill[0] == event.seq]
        swaps = [
            each.accounts[COIN_VAULT_AT[len(each.accounts)] :][:2]
            for each in sorted(event.accounts.instructions, key=lambda each: each.outer)
            if each.program_id == RAYDIUM and b58decode(each.data.encode())[0] in SWAP_INSTRUCTIONS
        ]
        if event.err or not swaps:
            assert not fills
            tally["failed" if event.err else "no swap"] += 1
        elif not fills:
            unlogged.append((event.slot, len(swaps)))
        else:
            # Summed by vault, since balances show only the net of two swaps through one pool.
            expected = Counter()
            for vaults, (direction, paid, received) in zip(swaps, fills, strict=True):
                into, out_of = vaults if direction == COIN_TO_PC else reversed(vaults)
                expected[into] += int(paid)
                expected[out_of] -= int(received)
            actual = {each.address: int(each.delta) for each in event.accounts.token_changes}
            assert {vault: actual.get(vault) for vault in expected} == expected
            tally.update(matched=1, fills=len(fills))
    assert tally == {"matched": 34, "fills": 35, "failed": 196, "no swap": 1}
    assert unlogged == [(89_790_739, 2)]  # From August 2021, when Raydium logged prose instead.
