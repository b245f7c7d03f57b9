"""What can be wrong. The names are in the order of a report, the likeliest root first."""

import shlex
from typing import Literal, get_args

import msgspec

from reeflog.ops.facts import Facts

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


def command(facts: Facts, words: str) -> str:
    return f"`reeflog {words} --db {shlex.quote(facts.db)}`"


def because(why: str | None) -> str:
    return f" ({why})" if why else ""
