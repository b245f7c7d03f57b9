"""Facts for the tests of `health` and `top`: a sound daemon, with whatever a test changes."""

from collections import Counter
from dataclasses import replace

from reeflog.journal.losses import Unavailable
from reeflog.journal.proof.coverage import Span
from reeflog.journal.snapshot import Backlog, EndpointView, Snapshot, StreamView, WorkerView
from reeflog.ops.facts import Disk, Facts
from reeflog.simnet import PROGRAM

NOW = 1_800_000_000_000
GIB = 2**30


def stream(**changes):
    sound = {"name": "primary/ws", "endpoint": "primary", "live": True, "last_slot": 2030}
    sound |= {"connects": 1, "reason": None, "detail": None, "discarded": 0, "overflowed": 0}
    return StreamView(**sound | {"down_s": 0, "flapping_s": 0} | changes)


def endpoint(**changes):
    sound = {"name": "primary", "url": "https://node.example", "calls": 9, "errors": 0}
    sound |= {"benched": None, "benched_s": 0, "last_error": None, "finalized_slot": 2000}
    return EndpointView(**sound | {"calls_per_second": {}} | changes)


def snapshot(**changes):
    sound = {"at": NOW - 1000, "started_at": NOW - 3_600_000, "pid": 1, "running": True}
    sound |= {"in_flight": 1, "expected_roles": ["hydrator", "ingestor"], "absent_s": {}}
    sound["workers"] = [WorkerView("h", "hydrator", 16, 1), WorkerView("i", "ingestor", 0, 0)]
    sound |= {"streams": [stream()], "endpoints": [endpoint()], "backlog": Backlog(0, 0, 0, 0)}
    sound |= {"first_owed": None, "first_suspect": None, "tip_still_s": 2, "proof_lag_s": 2}
    return Snapshot(**sound | {"audit_every_s": 5} | changes)


def facts(**changes):
    sound = Facts(
        at=NOW,
        db="my journal.db",
        program=PROGRAM,
        daemon_since=NOW - 3_600_000,
        snapshot=snapshot(),
        counts=Counter(finalized_slot=2000, complete_through_slot=1996),
        counters={},
        window=Span(1001, 2000),
        owed=[Span(1997, 2000)],
        unreachable=[],
        unavailable=Unavailable(0, 0, None, Counter()),
        targets=[],
        disk=Disk(50 * GIB, 100 * GIB, GIB),
    )
    return replace(sound, **changes)


def seen(**changes):
    return facts(snapshot=snapshot(**changes))
