"""Writes the stored journal: `python -m tests.journal.make_format_1`.

Once format 1 is released, never run it again. The point of the files is that they stay as they are.
"""

import gzip
import json
import tempfile
from pathlib import Path

from reeflog.base.packing import pack
from reeflog.messages import commands, hydrate, ingest, seal, webhooks
from tests.support.journals import notified, whole
from tests.support.shelf import Shelf, listing
from tests.support.stack import run

STORED = Path(__file__).parent / "format-1"
FAILED = {"InstructionError": [0, {"Custom": 6001}]}


def outputs(db):
    """What a user reads from the journal. It takes no clock and no node."""
    commands = ["tail --no-logs", "tail --limit 10", "tail --settled", "reorg tail", "address list"]
    found = {command: run(*command.split(), "--db", db).rows for command in commands}
    status = run("status", "--db", db).json
    return found | {"status": [{key: status[key] for key in status.keys() - {"db"}}]}


def fill(shelf):
    shelf.add_settled(2)
    shelf.commit(
        commands.Bookmark("relay kept", "events", 1), commands.Bookmark("relay kept", "reorgs", 0)
    )
    shelf.commit(commands.Prune(before_ms=2000, max_bytes=None))
    failed, found = notified("failed", 102, err=FAILED), whole("found", 103)
    shelf.hear(failed)
    shelf.prove(103, failed, found)
    shelf.hydrate(found)
    shelf.commit(
        hydrate.Enriched("owners", {4: pack({"missing": [], "owners": {"payer": "system"}})})
    )

    shelf.hear(*(notified(name, 105) for name in ("confirmed", "missing", "moved")))
    shelf.hear(*(notified(name, 106, logs=None) for name in ("unavailable", "invalid")))
    shelf.commit(seal.Checked([], [], [], denied=[6], undecided=[]))
    misses = [hydrate.Miss(state, 106, state, "a reason") for state in ("unavailable", "invalid")]
    shelf.commit(hydrate.Fetched([], misses))
    shelf.retract(7, whole("moved", 107))
    shelf.hear(notified("owed", 108, logs=None))
    shelf.commit(listing(110, 110, whole("waiting", 110)), ingest.StreamsDown("closed", 109))

    shelf.commit(
        webhooks.Enrol("orders", "https://hooks.example/...", "0" * 64, "events", "earliest")
    )
    for seq in (2, 3, 4):
        item = webhooks.Item(seq, seq, b'{"seq":%d}' % seq)
        shelf.commit(webhooks.Freeze("orders", "event", seq - 1, seq - 1, [item]))
        shelf.commit(
            {
                2: webhooks.Delivered("orders", "event", 2, 1, "0" * 64),
                3: webhooks.Bounced("orders", "event", 3, 1, 1, 400, "HTTP 400", "quarantine"),
                4: webhooks.Bounced("orders", "event", 4, 1, 1, 503, "HTTP 503", "retry"),
            }[seq]
        )


def main():
    with tempfile.TemporaryDirectory() as directory:
        shelf = Shelf(Path(directory) / "reeflog.db")
        fill(shelf)
        shelf.close()
        (STORED / "events.cursor").unlink(missing_ok=True)
        shelf.run("tail", "--limit", 2, "--cursor", STORED / "events.cursor")
        (STORED / "reeflog.db.gz").write_bytes(
            gzip.compress(Path(shelf.path).read_bytes(), mtime=0)
        )
        expected = json.dumps(outputs(shelf.path), indent=1, sort_keys=True)
        (STORED / "expected.json").write_text(expected + "\n")


if __name__ == "__main__":
    main()
