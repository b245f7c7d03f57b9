"""Judging a journal's health: facts in, causes out. Nothing here reads a clock or a file.

What the daemon mends by itself is a cause only once it has lasted. Each run starts those times
from zero, so a start raises no alarm.
"""

import math
import shlex
from collections.abc import Iterator
from typing import Literal, get_args

import msgspec

from reeflog.journal.consumers import TARGET
from reeflog.journal.snapshot import Snapshot
from reeflog.ops.facts import Facts
from reeflog.ops.words import duration, plural, size
from reeflog.pipeline.balances.verdicts import fix_of

PATIENCE_S = 60
SILENCE_MAX_S = 20  # Ten snapshots.
BACKLOG_HARMLESS_S = 10  # A backlog that takes no longer than this to fetch is only in transit.
DISK_LOW_SHARE = 0.1
DISK_ENOUGH_BYTES = 5 * 2**30
WAL_MAX_BYTES = 128 * 2**20  # Eight times the size at which it is emptied.
REASONS_SHOWN = 3
ABSENT_PATIENCES = 5  # A consumer that tells of no trouble may only be between two polls.
_NOT_OURS = {"wrong_cluster", "other_chain"}

Name = Literal[
    "daemon_down",
    "journal_stalled",
    "journal_ahead",
    "disk_low",
    "wal_growing",
    "service_missing",
    "node_unreachable",
    "endpoint_refused",
    "endpoint_benched",
    "budget_short",
    "stream_stalled",
    "stream_refused",
    "tip_stalled",
    "gap_unreachable",
    "history_unreachable",
    "suspect_undecided",
    "proof_lagging",
    "backlog_growing",
    "payload_stuck",
    "payload_unavailable",
    "rollback",
    "balance_broken",
    "target_blocked",
    "consumer_stalled",
    "dead_letters",
]
NAMES: tuple[Name, ...] = get_args(Name)


class Cause(msgspec.Struct, frozen=True):
    cause: Name
    what: str
    fix: str


class HealthReport(msgspec.Struct):
    db: str
    healthy: bool
    causes: list[Cause]
    notices: list[str]


def judge(facts: Facts, patience_s: float = PATIENCE_S) -> list[Cause]:
    """The likeliest root of the others comes first."""
    causes = [*_daemon(facts), *_disk(facts), *_content(facts), *_balances(facts)]
    causes += _targets(facts, patience_s)
    if (seen := facts.snapshot) and facts.silent_s <= SILENCE_MAX_S:
        for check in (_services, _reach, _endpoints, _streams, _proof, _backlog, _consumers):
            causes += check(facts, seen, patience_s)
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
        yield f"accepted: {_unavailable(facts)}"


def _command(facts: Facts, words: str) -> str:
    return f"`reeflog {words} --db {shlex.quote(facts.db)}`"


def _because(why: str | None) -> str:
    return f" ({why})" if why else ""


def _daemon(facts: Facts) -> Iterator[Cause]:
    if facts.daemon_since is None:
        yield Cause(
            "daemon_down",
            "the daemon is not running",
            f"start it, with supervisorctl or {_command(facts, 'start')}; "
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
            f"run {_command(facts, 'mend')}",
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


def _services(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    for role, absent_s in seen.absent_s.items():
        if absent_s >= patience_s:
            yield Cause(
                "service_missing",
                f"no {role} has been heard from for {duration(absent_s)}",
                f"read its stderr, and run {_command(facts, f'service {role}')} "
                "as the daemon's user, with the daemon's /tmp",
            )


def _reach(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    failing = [each for each in seen.endpoints if each.benched not in _NOT_OURS]
    if failing and seen.unanswered_s >= patience_s + seen.audit_every_s:
        yield Cause(
            "node_unreachable",
            f"no endpoint can be reached{_because(failing[0].last_error)}, and nothing has been "
            f"proven for {duration(seen.proof_still_s)}",
            "check the network, the provider and the key, or add another endpoint; "
            "the audit then recovers what was missed",
        )
    if (short := seen.shortfall) and short.lasted_s >= patience_s:
        yield Cause(
            "budget_short",
            f"the rate budget cannot pay for {short.keys:,} addresses and token accounts: auditing "
            f"them every {seen.audit_every_s} s takes {short.needed_per_second:g} calls a second, "
            f"and the budget needs {duration(short.round_s)} for one round",
            "raise calls_per_second or the provider's plan, add an endpoint, set repair_every to "
            f"{math.ceil(2 * short.round_s)}, or start with --audit blocks",
        )


def _endpoints(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    for endpoint in seen.endpoints:
        if endpoint.benched == "wrong_cluster":
            yield Cause(
                "endpoint_refused",
                f"endpoint {endpoint.name} is of another cluster, and is not used",
                "if its URL is wrong, correct it and restart the journal; otherwise it is used "
                "again by itself, once it answers as the journal's cluster",
            )
        elif endpoint.benched == "other_chain" and endpoint.benched_s >= patience_s:
            yield Cause(
                "endpoint_refused",
                f"endpoint {endpoint.name} has been on another chain than the journal's for "
                f"{duration(endpoint.benched_s)}{_because(endpoint.last_error)}",
                "tell its provider; it is used again by itself once it is back on this chain. "
                "If its ledger was reset, as a test validator's can be, begin a new journal",
            )
        elif endpoint.benched and endpoint.benched_s >= 2 * patience_s:
            behind = endpoint.benched == "node_behind"
            yield Cause(
                "endpoint_benched",
                f"endpoint {endpoint.name} has been benched for {duration(endpoint.benched_s)}"
                + _because(endpoint.benched if behind else endpoint.last_error),
                "set its calls_per_second to what the provider allows, or raise the plan"
                if endpoint.benched == "rate_limited"
                else "check the provider and the key; it is used again as soon as it is sound",
            )


def _streams(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    if "ingestor" in seen.absent_s:
        return
    refused = {each.name for each in seen.endpoints if each.benched == "wrong_cluster"}
    for stream in seen.streams:
        failing_s = max(stream.down_s, stream.flapping_s)
        if failing_s >= patience_s and stream.endpoint not in refused:
            how = "delivered nothing" if failing_s == stream.down_s else "kept failing"
            why = ": ".join(filter(None, (stream.reason, stream.detail)))
            yield Cause(
                "stream_stalled",
                f"stream {stream.name} has {how} for {duration(failing_s)}{_because(why)}",
                "check its URL, key and provider; meanwhile events come from any other stream, "
                "or later from the audit",
            )
        if refusal := stream.refused:
            yield Cause(
                "stream_refused",
                f"stream {stream.name} is refused {len(refusal.addresses):,} of the addresses, "
                f"such as {refusal.addresses[-1]}{_because(refusal.detail)}",
                "raise the provider's limit on subscriptions, or use gRPC; meanwhile their events "
                "come from any other stream, or later from the audit",
            )


def _proof(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    # A tip is asked for on one beat of the audit, and may be proven only on the next.
    limit_s = 2 * (patience_s + seen.audit_every_s)
    if seen.tip_still_s > limit_s:
        answered = any(endpoint.finalized_slot is not None for endpoint in seen.endpoints)
        how = "the finalized slot has not moved" if answered else "no endpoint has answered"
        yield Cause(
            "tip_stalled",
            f"{how} for {duration(seen.tip_still_s)}",
            "check the endpoints and add another; if the cluster has halted, wait",
        )
    if seen.audit_every_s and seen.proof_lag_s > limit_s:
        yield Cause(
            "proof_lagging",
            f"the proof is {duration(seen.proof_lag_s)} and {plural(facts.lag_slots, 'slot')} "
            f"behind, complete through slot {facts.counts['complete_through_slot']}",
            "the index audit has no room for every token account; start with --audit blocks"
            if facts.unwatched.wallets
            else "mend any other cause first; after an outage, let it catch up; otherwise see "
            f"{_command(facts, 'log --task audit --trouble')}",
        )
    if (suspect := seen.first_suspect) and suspect.waited_s > limit_s:
        yield Cause(
            "suspect_undecided",
            f"seq {suspect.seq} has been in doubt for {duration(suspect.waited_s)}"
            f"{_because(suspect.why)}; {plural(facts.counts['suspects'], 'suspect')} in all",
            "add an endpoint that keeps that slot's block, and see that reorg_every is not 0; "
            "nothing above a suspect settles",
        )


def _backlog(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    backlog = seen.backlog
    in_transit = backlog.owed <= backlog.fetched_per_second * BACKLOG_HARMLESS_S
    if backlog.growing_s > 2 * patience_s and not in_transit:
        yield Cause(
            "backlog_growing",
            f"the backlog has grown for {duration(backlog.growing_s)}, to "
            f"{plural(backlog.owed, 'transaction')}; {backlog.fetched_per_second:g} a second are "
            f"fetched, and {backlog.short_by_per_second:g} more are needed",
            "if the hydrators are full, start more; otherwise raise the endpoint's "
            "calls_per_second or batch, set block_threshold, or use gRPC",
        )
    if (owed := seen.first_owed) and owed.waited_s > 2 * patience_s:
        yield Cause(
            "payload_stuck",
            f"seq {owed.seq} has held `tail` and the webhooks for {duration(owed.waited_s)}, "
            f"since its payload is owed{_because(owed.why)}",
            f"run {_command(facts, 'hydrate')} with an --rpc that has it, or let them pass with "
            f"--give-up {owed.seq}",
        )
    elif (owed := seen.first_envelope) and owed.waited_s > 2 * patience_s:
        yield Cause(
            "payload_stuck",
            f"seq {owed.seq} has held the consumers that want envelopes for "
            f"{duration(owed.waited_s)}, since its envelope is owed{_because(owed.why)}",
            f"run {_command(facts, 'hydrate --accounts')} with an --rpc that has it, or let them "
            f"pass with --give-up {owed.seq}",
        )


def _consumers(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    failing = {TARGET + target.id for target in facts.targets if target.error}
    for each in seen.stalled:
        if each.hold:
            patiences, fix = 2, "mend any other cause first, or fetch that row as it says"
        elif each.error:
            patiences, fix = 1, "mend what it names, and delivery resumes by itself"
        elif each.consumer.startswith(TARGET):
            patiences = ABSENT_PATIENCES
            fix = (
                "start the daemon with a --webhook-config that has it, and with webhook_every and "
                "webhook_limit above 0; if it is gone for good, run `reeflog webhook forget`"
            )
        else:
            patiences = ABSENT_PATIENCES
            fix = "start it, or see its log; if it is gone for good, have its bookmark forgotten"
        if each.still_s >= patiences * patience_s and each.consumer not in failing:
            yield Cause(
                "consumer_stalled",
                f"{each.consumer} has {plural(each.rows, 'row')} waiting, and has not moved for "
                f"{duration(each.still_s)}{_because(each.hold or each.error)}",
                fix,
            )


def _content(facts: Facts) -> Iterator[Cause]:
    if facts.unreachable:
        gap, more = facts.unreachable[0], len(facts.unreachable) - 1
        needed = "an archive endpoint"
        if " has a hole in " in gap.detail:
            needed = "an endpoint of another provider, which has every block of those slots,"
        yield Cause(
            "gap_unreachable",
            f"no endpoint keeps gap {gap.gap_id}, from slot {gap.first_slot}{_because(gap.detail)}"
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
            f"reconcile what {_command(facts, 'reorg tail')} lists, and then run "
            f"{_command(facts, accept)}",
        )
    if (newest := facts.unavailable.newest_seq) is not None:
        yield Cause(
            "payload_unavailable",
            _unavailable(facts),
            f"run {_command(facts, 'hydrate --retry')} with an archive's --rpc, or accept the loss "
            f"with {_command(facts, f'health --accept-through {newest}')}",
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


def _unavailable(facts: Facts) -> str:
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
                f"{_because(target.error)}, with {plural(target.pending, 'item')} behind it",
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
