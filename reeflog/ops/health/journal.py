"""The causes that the journal's file and its disk show, whether or not a daemon runs."""

import shlex
from collections.abc import Iterator

from reeflog.ops.facts import Facts
from reeflog.ops.health.causes import Cause, because, command
from reeflog.ops.words import duration, plural, size
from reeflog.pipeline.balances.verdicts import fix_of

SILENCE_MAX_S = 20  # Ten snapshots.
DISK_LOW_SHARE = 0.1
DISK_ENOUGH_BYTES = 5 * 2**30
WAL_MAX_BYTES = 128 * 2**20  # Eight times the size at which it is emptied.
REASONS_SHOWN = 3


def causes(facts: Facts, patience_s: float) -> list[Cause]:
    at_once = [*_daemon(facts), *_disk(facts), *_content(facts), *_balances(facts)]
    return [*at_once, *_targets(facts, patience_s)]


def _daemon(facts: Facts) -> Iterator[Cause]:
    if facts.daemon_since is None:
        yield Cause(
            "daemon_down",
            "the daemon is not running",
            f"start it, with supervisorctl or {command(facts, 'start')}; "
            "the audit recovers what it missed",
        )
    elif facts.silent_s > SILENCE_MAX_S:
        yield Cause(
            "journal_stalled",
            f"the journal process runs, but has written nothing for {duration(facts.silent_s)}",
            "look for journal.unwritable on its stderr, and give the disk room; otherwise it is "
            "waiting for a one-shot command to end, or is frozen and needs a restart",
        )
    if facts.slots_ahead:
        yield Cause(
            "journal_ahead",
            f"the journal is {plural(facts.slots_ahead, 'slot')} ahead of its chain, since it once "
            "took a wrong reply for the finalized slot; transactions below that slot can be lost",
            f"run {command(facts, 'mend')}",
        )


def _disk(facts: Facts) -> Iterator[Cause]:
    disk = facts.disk
    if disk.free_bytes < min(disk.size_bytes * DISK_LOW_SHARE, DISK_ENOUGH_BYTES):
        yield Cause(
            "disk_low",
            f"the journal's disk has {size(disk.free_bytes)} free of {size(disk.size_bytes)}; "
            f"the journal takes {size(disk.journal_bytes)}",
            "make room, and set retain_days or retain_megabytes so that the journal stops growing",
        )
    if disk.wal_bytes > WAL_MAX_BYTES and facts.daemon_since is not None:
        yield Cause(
            "wal_growing",
            f"the journal's write-ahead log has grown to {size(disk.wal_bytes)}, since some "
            "program keeps a read transaction open",
            f"find it with `fuser -v {shlex.quote(facts.db)}`, and end the transaction or the "
            "program; the log then shrinks by itself, and must never be deleted",
        )


def _content(facts: Facts) -> Iterator[Cause]:
    if facts.unreachable:
        gap, more = facts.unreachable[0], len(facts.unreachable) - 1
        needed = "an archive endpoint"
        if " has a hole in " in gap.detail:
            needed = "an endpoint of another provider, which has every block of those slots,"
        yield Cause(
            "gap_unreachable",
            f"no endpoint keeps gap {gap.gap_id}, from slot {gap.first_slot}{because(gap.detail)}"
            + (f", nor {plural(more, 'other gap')}" if more else ""),
            f"add {needed} to the settings and restart the journal; "
            "until then nothing above the gap settles",
        )
    if facts.unreachable_history:
        yield Cause(
            "history_unreachable",
            f"no endpoint keeps the history of {facts.unreachable_history}",
            "add an archive endpoint to the settings and restart the journal",
        )
    if (undone := facts.rollbacks).events:
        accept = f"health --accept-rollbacks {undone.newest_reorg_id}"
        yield Cause(
            "rollback",
            f"a rollback from slot {undone.first_slot} took back "
            f"{plural(undone.events, 'finalized event')}, which consumers may have acted on",
            f"reconcile what {command(facts, 'reorg tail')} lists, and then run "
            f"{command(facts, accept)}",
        )
    if (newest := facts.unavailable.newest_seq) is not None:
        yield Cause(
            "payload_unavailable",
            describe_unavailable(facts),
            f"run {command(facts, 'hydrate --retry')} with an archive's --rpc, or accept the loss "
            f"with {command(facts, f'health --accept-through {newest}')}",
        )


def _balances(facts: Facts) -> Iterator[Cause]:
    if found := facts.first_break:
        _, account, mint = found.holding
        yield Cause(
            "balance_broken",
            f"the {mint or 'SOL'} balance of {account} went from {found.expected} to {found.found} "
            f"in slots {found.span} with no known transaction; "
            f"{plural(facts.open_breaks, 'break')} in all",
            fix_of(facts.db, found),
        )


def describe_unavailable(facts: Facts) -> str:
    rows, reasons = facts.unavailable.rows, facts.unavailable.reasons.most_common(REASONS_SHOWN)
    named = ", ".join(f"{count:,} of '{reason}'" for reason, count in reasons)
    among = "" if sum(count for _, count in reasons) == rows else "among them "
    return f"no payload can be had for {plural(rows, 'event')}: {among}{named}"


def _targets(facts: Facts, patience_s: float) -> Iterator[Cause]:
    for target in facts.targets:
        if target.error and target.failing_s >= patience_s:
            yield Cause(
                "target_blocked",
                f"webhook target {target.id} has been failing for {duration(target.failing_s)}"
                f"{because(target.error)}, with {plural(target.pending, 'item')} behind it",
                "mend the receiver, and delivery resumes by itself; if it is gone for good, "
                "take it out of the config and run `reeflog webhook forget`",
            )
        if target.dead_letters:
            yield Cause(
                "dead_letters",
                f"webhook target {target.id} has {plural(target.dead_letters, 'dead letter')}",
                "see `reeflog webhook dlq list`, mend the receiver, "
                "and run `reeflog webhook dlq replay`",
            )
