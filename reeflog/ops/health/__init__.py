"""Judging a journal's health: facts in, causes out. Nothing here reads a clock or a file.

What the daemon mends by itself is a cause only once it has lasted. Each run starts those times
from zero, so a start raises no alarm.
"""

from collections.abc import Iterator

import msgspec

from reeflog.ops.facts import Facts
from reeflog.ops.health import daemon, journal
from reeflog.ops.health.causes import NAMES, Cause

PATIENCE_S = 60


class HealthReport(msgspec.Struct):
    db: str
    healthy: bool
    causes: list[Cause]
    notices: list[str]


def judge(facts: Facts, patience_s: float = PATIENCE_S) -> list[Cause]:
    """The likeliest root of the others comes first."""
    causes = journal.causes(facts, patience_s)
    if (seen := facts.snapshot) and facts.silent_s <= journal.SILENCE_MAX_S:
        causes += daemon.causes(facts, seen, patience_s)
    return sorted(causes, key=lambda cause: NAMES.index(cause.cause))


def report(facts: Facts, causes: list[Cause]) -> HealthReport:
    return HealthReport(facts.db, not causes, causes, list(_notices(facts)))


def _notices(facts: Facts) -> Iterator[str]:
    """Worth knowing, and nobody's fault."""
    if facts.daemon_since is not None and facts.snapshot is None:
        yield "the daemon has not reported yet"
    if facts.unwatched.plain:
        yield (
            f"plain addresses that own token accounts which nobody watches: {facts.unwatched.plain}"
            "; find them in `reeflog address list`, and add them with --wallet"
        )
    if facts.unwatched.wallets:
        yield (
            "wallets whose token accounts the index audit has no room for: "
            f"{facts.unwatched.wallets}; the proof waits for a start with --audit blocks"
        )
    if facts.snapshot and facts.snapshot.audit_every_s == 0:
        yield "the audit is off (repair_every = 0), so no slot is being proven"
    if facts.unavailable.rows and facts.unavailable.newest_seq is None:
        yield f"accepted: {journal.describe_unavailable(facts)}"
