"""The copy of reeflog's source that the test runs, and three ways to break it."""

import shutil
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
}


def copy_source(directory: Path, patch: Patch | None) -> None:
    """Make `directory` fit for PYTHONPATH."""
    package = directory / "reeflog"
    shutil.copytree(ROOT / "reeflog", package)
    shutil.copytree(ROOT / "services", package / "services")
    if patch:
        file = package / patch.path
        source = file.read_text()
        if source.count(patch.sound) != 1:
            raise LookupError(
                f"the sabotage no longer applies: {patch.path} must hold {patch.sound!r} once"
            )
        file.write_text(source.replace(patch.sound, patch.broken))
