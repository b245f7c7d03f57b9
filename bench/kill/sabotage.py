"""The copy of reeflog's source that the test runs, and a way to break each guard."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from bench.measure import ROOT


class Patch(NamedTuple):
    path: str
    sound: str
    broken: str


SABOTAGES = {
    # A range counts as proven, though what only the listing has is never fetched.
    "audit": Patch("journal/proof/listings.py", "    _await(change, listed, span, missing)\n", ""),
    # A journal that starts again no longer honours its receipts.
    "receipts": Patch(
        "journal/webhooks/receipts.py",
        '    sql = "INSERT OR IGNORE INTO webhook_targets',
        '    for table in ("targets", "cursors", "outbox", "receipts"):\n'
        '        db.run(f"DELETE FROM webhook_{table}")\n'
        '    sql = "INSERT OR IGNORE INTO webhook_targets',
    ),
    # Two denials retract an event, and no block is read.
    "evidence": Patch(
        "pipeline/reorg/work.py",
        "return Denied(claim.seq)",
        'return Falls(claim.seq, "dropped", "denied twice", rpc.endpoint.name)',
    ),
    # A stream that reconnects starts from the beginning.
    "resume": Patch("api/feeds.py", "if last_event_id:", "if False:"),
    # The sink's cursor commits before its rows.
    "commit": Patch(
        "delivery/postgres/sink.py",
        "with store.transaction():\n            store.move(batch.after, batch.position)",
        "store.move(batch.after, batch.position)\n        with store.transaction():",
    ),
    # A node is taken to have every block of a range, whatever their heights say.
    "heights": Patch("solana/blocks.py", " and last_height == first_height + blocks - 1", ""),
    # An answer counts though the node no longer shows the journal's checkpoint.
    "checkpoints": Patch("solana/blocks.py", "assert rpc.checkpoint, ", "return "),
    # A balance need not begin where the last one ended.
    "balances": Patch("journal/proof/balances.py", "if not follows(earlier, later)", "if False"),
    # Checkpoints that the chain contradicts are dropped, and their slots stay proven.
    "rollback": Patch(
        "journal/proof/checkpoints.py", "    if undone > 1:\n", "    return\n    if undone > 1:\n"
    ),
    # The block audit matches a wallet by its key alone.
    "owners": Patch("pipeline/blocks/matching.py", "if balance.owner in wallets:", "if False:"),
    # A block need not have the hash that its child names.
    "links": Patch("pipeline/blocks/work.py", "block.blockhash != link.blockhash or (", "("),
    # One reply is enough to show that a block is empty.
    "hollow": Patch("pipeline/blocks/work.py", "if not block.transactions:", "if False:"),
}


def copy_source(directory: Path, patches: Iterable[Patch]) -> None:
    """Make `directory` fit for PYTHONPATH."""
    package = directory / "reeflog"
    shutil.copytree(ROOT / "reeflog", package)
    shutil.copytree(ROOT / "services", package / "services")
    for patch in patches:
        file = package / patch.path
        source = file.read_text()
        if source.count(patch.sound) != 1:
            raise LookupError(
                f"the sabotage no longer applies: {patch.path} must hold {patch.sound!r} once"
            )
        file.write_text(source.replace(patch.sound, patch.broken))
