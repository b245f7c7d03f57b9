"""Keep a ledger of Raydium AMM v4 swaps, from the logs alone, and undo those that are retracted.

    python fill_watcher.py reeflog.db fills.db [--follow]

The position is stored in the same transaction as the fills, so each change takes effect once.
"""

import base64
import re
import sqlite3
import struct
import sys
from collections.abc import Iterator
from typing import NamedTuple

from reeflog import Event, Mailbox, Retraction

RAYDIUM = "675kPX9MHTjS2zt1qfr1NYHuzeLXfQM9H24wFSUt1Mp8"
RAY_LOG = "Program log: ray_log: "
# Only the runtime can write such a line: a program's own start with "Program log: ".
CALL = re.compile(r"Program (\w{32,44}) (invoke|success|failed)")
EXACT_IN, EXACT_OUT = 3, 4

SCHEMA = """
CREATE TABLE IF NOT EXISTS positions (journal TEXT PRIMARY KEY, seq INTEGER, reorg_id INTEGER);
CREATE TABLE IF NOT EXISTS fills (
    seq INTEGER, leg INTEGER, signature TEXT, direction INTEGER,
    amount_in TEXT, amount_out TEXT,  -- A u64 does not fit SQLite's integer.
    PRIMARY KEY (seq, leg)
);
"""


class Fill(NamedTuple):
    direction: int
    amount_in: int
    amount_out: int


def fills(logs: list[str]) -> Iterator[Fill]:
    """Any program can print `ray_log`, so a line counts only while Raydium is the one running."""
    running: list[str] = []
    for line in logs:
        if line == "Log truncated":
            return  # Calls are missing from here on, so no line's author is known.
        if call := CALL.match(line):
            running = [*running, call[1]] if call[2] == "invoke" else running[:-1]
        elif line.startswith(RAY_LOG) and running[-1:] == [RAYDIUM]:
            data = base64.b64decode(line.removeprefix(RAY_LOG))
            if len(data) == 57 and data[0] in (EXACT_IN, EXACT_OUT):
                kind, first, second, direction, _, _, _, last = struct.unpack("<B7Q", data)
                amounts = (first, last) if kind == EXACT_IN else (last, second)
                yield Fill(direction, *amounts)


def record(ledger: sqlite3.Connection, event: Event) -> Iterator[str]:
    if event.err is not None:
        return  # A failed transaction logs its swaps too, but moves no tokens.
    if event.logs is None or event.logs_truncated:
        yield f"seq {event.seq}: the logs are incomplete, so fills may be missing"
    for leg, fill in enumerate(fills(event.logs or [])):
        amounts = str(fill.amount_in), str(fill.amount_out)
        row = (event.seq, leg, event.signature, fill.direction, *amounts)
        ledger.execute("INSERT INTO fills VALUES (?, ?, ?, ?, ?, ?)", row)
        yield f"seq {event.seq}: filled {fill.amount_in} for {fill.amount_out}"


def undo(ledger: sqlite3.Connection, retraction: Retraction) -> Iterator[str]:
    undone = ledger.execute("DELETE FROM fills WHERE seq = ?", (retraction.seq,)).rowcount
    outcome = f"undid {undone} fill(s)" if undone else "not undoable, no fill was recorded"
    yield f"seq {retraction.seq}: {retraction.reason}; {outcome}"


def main(db: str, ledger_path: str, *flags: str) -> None:
    mailbox, ledger = Mailbox(db), sqlite3.connect(ledger_path)
    ledger.executescript(SCHEMA)
    journal, *position = ledger.execute("SELECT * FROM positions").fetchone() or [None]
    if journal not in (None, mailbox.journal_id):
        sys.exit(f"{ledger_path} is the ledger of another journal than {db}")
    after = (position[0], position[1]) if position else None
    for batch in mailbox.changes(after=after, follow="--follow" in flags):
        notes = [str(batch.hold)] if batch.hold else []
        with ledger:
            for row in batch:
                notes += record(ledger, row) if isinstance(row, Event) else undo(ledger, row)
            stored = (mailbox.journal_id, *batch.position)
            ledger.execute("INSERT OR REPLACE INTO positions VALUES (?, ?, ?)", stored)
        for note in notes:
            print(note, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
