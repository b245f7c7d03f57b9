"""The causes that only a running daemon's snapshot shows."""

import math
from collections.abc import Iterator

from reeflog.journal.consumers import TARGET
from reeflog.journal.snapshot import Snapshot
from reeflog.ops.facts import Facts
from reeflog.ops.health.causes import Cause, because, command
from reeflog.ops.words import duration, plural

BACKLOG_HARMLESS_S = 10  # A backlog that takes no longer than this to fetch is only in transit.
ABSENT_PATIENCES = 5  # Times --patience. A consumer with no error may only be between polls.
_NOT_OURS = {"wrong_cluster", "other_chain"}


def causes(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    for check in (_services, _reach, _endpoints, _streams, _proof, _backlog, _consumers):
        yield from check(facts, seen, patience_s)


def _services(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    for role, absent_s in seen.absent_s.items():
        if absent_s >= patience_s:
            yield Cause(
                "service_missing",
                f"no {role} has been heard from for {duration(absent_s)}",
                f"read its stderr, and run {command(facts, f'service {role}')} "
                "as the daemon's user, with the daemon's /tmp",
            )


def _reach(facts: Facts, seen: Snapshot, patience_s: float) -> Iterator[Cause]:
    failing = [each for each in seen.endpoints if each.benched not in _NOT_OURS]
    if failing and seen.unanswered_s >= patience_s + seen.audit_every_s:
        yield Cause(
            "node_unreachable",
            f"no endpoint can be reached{because(failing[0].last_error)}, and nothing has been "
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
                f"{duration(endpoint.benched_s)}{because(endpoint.last_error)}",
                "tell its provider; it is used again by itself once it is back on this chain. "
                "If its ledger was reset, as a test validator's can be, begin a new journal",
            )
        elif endpoint.benched and endpoint.benched_s >= 2 * patience_s:
            behind = endpoint.benched == "node_behind"
            yield Cause(
                "endpoint_benched",
                f"endpoint {endpoint.name} has been benched for {duration(endpoint.benched_s)}"
                + because(endpoint.benched if behind else endpoint.last_error),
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
                f"stream {stream.name} has {how} for {duration(failing_s)}{because(why)}",
                "check its URL, key and provider; meanwhile events come from any other stream, "
                "or later from the audit",
            )
        if refusal := stream.refused:
            yield Cause(
                "stream_refused",
                f"stream {stream.name} is refused {len(refusal.addresses):,} of the addresses, "
                f"such as {refusal.addresses[-1]}{because(refusal.detail)}",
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
            f"{command(facts, 'log --task audit --trouble')}",
        )
    if (suspect := seen.first_suspect) and suspect.waited_s > limit_s:
        yield Cause(
            "suspect_undecided",
            f"seq {suspect.seq} has been in doubt for {duration(suspect.waited_s)}"
            f"{because(suspect.why)}; {plural(facts.counts['suspects'], 'suspect')} in all",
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
            f"since its payload is owed{because(owed.why)}",
            f"run {command(facts, 'hydrate')} with an --rpc that has it, or let them pass with "
            f"--give-up {owed.seq}",
        )
    elif (owed := seen.first_envelope) and owed.waited_s > 2 * patience_s:
        yield Cause(
            "payload_stuck",
            f"seq {owed.seq} has held the consumers that want envelopes for "
            f"{duration(owed.waited_s)}, since its envelope is owed{because(owed.why)}",
            f"run {command(facts, 'hydrate --accounts')} with an --rpc that has it, or let them "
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
                f"{duration(each.still_s)}{because(each.hold or each.error)}",
                fix,
            )
