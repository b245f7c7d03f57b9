"""What consumers were given, set beside what the chain holds. No I/O, and none of reeflog's code.

Delivery is at least once, so a row may come again. It must then say the same, and a kill must
account for it.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Row = dict[str, Any]

EVENT_IDENTITY = ("seq", "signature", "slot", "err", "replaces", "position", "late")


class Fact(NamedTuple):
    """A transaction, as the chain has it or as a row claims it."""

    signature: str
    slot: int
    err: str  # JSON with sorted keys.

    @classmethod
    def of(cls, signature: str, slot: int, err: Any) -> "Fact":
        return cls(signature, slot, json.dumps(err, sort_keys=True))

    @classmethod
    def claimed_by(cls, row: Row) -> "Fact":
        return cls.of(row["signature"], row["slot"], json.loads(row["err"] or "null"))


class Truth(NamedTuple):
    """The chain's own record, once all of it is finalized."""

    logs: dict[Fact, list[str] | None]  # Of each watched transaction, in chain order.
    balances: dict[tuple[str, str | None], int]  # By wallet and mint. Each began at 0.
    of_program: Collection[Fact] = ()  # Those that a subscriber to the program should hear.
    undone: Collection[Fact] = ()  # These were finalized, and then rolled back.
    may_be_late: Collection[Fact] = ()  # A listing left these out, or their slots were used again.
    optional: Collection[Fact] = ()  # These name only an account that a wallet does not now own.


class Life(NamedTuple):
    """One `tail` process, from its start to its death."""

    cursor: int  # What its cursor file held when it started.
    rows: list[Row]


@dataclass
class Verdict:
    """Each list names the offenders of one kind."""

    standing: int = 0
    retracted: int = 0
    repeats: int = 0
    lost: list[Any] = field(default_factory=list)
    doubled: list[Any] = field(default_factory=list)
    untrue: list[Any] = field(default_factory=list)
    falsely_retracted: list[Any] = field(default_factory=list)
    out_of_order: list[Any] = field(default_factory=list)
    unbalanced: list[Any] | None = None  # None for a consumer that is given no entries.

    @property
    def violations(self) -> dict[str, list[Any]]:
        return {kind: found for kind, found in vars(self).items() if found and type(found) is list}


def of_tail(truth: Truth, events: Sequence[Life], retractions: Sequence[Life]) -> Verdict:
    verdict = Verdict()
    rows = _resumed(verdict, events, "seq")
    _weigh(verdict, truth, rows, _resumed(verdict, retractions, "reorg_id"))
    return verdict


def of_settled(truth: Truth, events: Sequence[Life], retractions: Sequence[Life]) -> Verdict:
    """Only a rollback excuses a row that is not on the chain, or a position that has no row."""
    verdict = Verdict()
    rows = _resumed(verdict, events, "position", may_skip=True)
    claims = {row["seq"]: Fact.claimed_by(row) for row in rows}
    undone = {(fact.signature, fact.slot) for fact in truth.undone}
    fallen = [
        row
        # It is not told of the retractions of events that never settled.
        for row in _resumed(verdict, retractions, "reorg_id", may_skip=True)
        if (row["signature"], row["slot"]) in undone or claims.get(row["seq"]) in truth.logs
    ]
    standing = _weigh(verdict, truth, rows, fallen)
    _credit(verdict, truth, standing)

    skipped = max((row["position"] for row in rows), default=0) - len(rows)
    if skipped > sum(row["seq"] not in claims for row in fallen):
        verdict.out_of_order.append(f"{skipped} positions were skipped")
    places = {fact: place for place, fact in enumerate(truth.logs)}
    reached = -1
    for row in standing:
        place = places.get(claim := claims[row["seq"]])
        if row["late"]:
            if claim not in truth.may_be_late:
                verdict.out_of_order.append(f"{row['signature']} is late without cause")
        elif place is not None:
            if place < reached:
                verdict.out_of_order.append(f"{row['signature']} is not in chain order")
            reached = place
    return verdict


def of_api(truth: Truth, changes: Sequence[Row]) -> Verdict:
    """Its cursor is kept with each row, so all of its lives are one stream.

    An event comes twice running if a break fell between it and its own retraction.
    """
    verdict = Verdict()
    events: list[Row] = []
    retractions: list[Row] = []
    for row in changes:
        last = events[-1] if events else {"seq": 0}
        if row["type"] == "reorg":
            retractions.append(row)
            if row["seq"] > last["seq"]:
                verdict.out_of_order.append(f"seq {row['seq']} came after its retraction")
        elif row["seal"] == "reverted" and _identity(row) == _identity(last):
            verdict.repeats += 1
        else:
            events.append(row)
    rows = _resumed(verdict, [Life(0, events)], "seq")
    _credit(verdict, truth, _weigh(verdict, truth, rows, retractions))
    return verdict


def of_sink(truth: Truth, transactions: Sequence[Row], entries: Sequence[Row]) -> Verdict:
    """The tables as they end. An entry counts even if its transaction's row is gone."""
    verdict = Verdict()
    _compare(verdict, truth, [Fact.claimed_by(row) for row in transactions])
    _credit(verdict, truth, [{"entries": entries}])
    return verdict


def of_webhook(truth: Truth, bodies: Sequence[str], sender_kills: int) -> Verdict:
    """`bodies` are the requests as they arrived. Each kill of the sender may repeat one."""
    verdict = Verdict()
    first_bodies: dict[tuple[str, int], str] = {}
    rows: dict[str, list[Row]] = {"event": [], "reorg": []}
    retracted: set[int] = set()
    for body in bodies:
        row = json.loads(body)
        kind = row["type"]
        key = "seq" if kind == "event" else "reorg_id"
        if kind == "reorg":
            retracted.add(row["seq"])
        elif row["seq"] in retracted:
            verdict.out_of_order.append(f"seq {row['seq']} came after its retraction")
        if (key, row[key]) in first_bodies:
            verdict.repeats += 1
            if first_bodies[key, row[key]] != body:
                verdict.doubled.append(f"{key} {row[key]} came again with other bytes")
            continue
        if rows[kind] and row[key] < rows[kind][-1][key]:
            verdict.out_of_order.append(f"{key} {row[key]} came after {rows[kind][-1][key]}")
        first_bodies[key, row[key]] = body
        rows[kind].append(row)
    excess = f"{verdict.repeats} repeated requests for {sender_kills} kills of the sender"
    verdict.doubled += [excess] * (verdict.repeats - sender_kills)
    _weigh(verdict, truth, rows["event"], rows["reorg"])
    return verdict


def of_subscriber(truth: Truth, notifications: Iterable[Row]) -> Verdict:
    verdict = Verdict()
    facts = [Fact.of(each["signature"], each["slot"], each["err"]) for each in notifications]
    _compare(verdict, Truth(dict.fromkeys(truth.of_program), {}), facts)
    return verdict


def _resumed(
    verdict: Verdict, lives: Sequence[Life], key: str, may_skip: bool = False
) -> list[Row]:
    """The first copy of each row. A life must go on from its cursor, one id at a time."""
    first: dict[int, Row] = {}
    for last, rows in lives:
        for row in rows:
            number = row[key]
            if number <= last:
                verdict.doubled.append(f"{key} {number} came again after {last}")
            elif number > last + 1 and not may_skip:
                verdict.out_of_order.append(f"{key} {number} came right after {last}")
            last = number
            verdict.repeats += number in first
            if _identity(first.setdefault(number, row)) != _identity(row):
                verdict.doubled.append(f"{key} {number} names two things")
    return list(first.values())


def _identity(row: Row) -> object:
    """An event's seal moves on between two readings. A retraction never changes."""
    return row if "reorg_id" in row else [row.get(key) for key in EVENT_IDENTITY]


def _weigh(verdict: Verdict, truth: Truth, events: list[Row], retractions: list[Row]) -> list[Row]:
    """Returns the events that stand."""
    claims = {row["seq"]: Fact.claimed_by(row) for row in events}
    places = {(fact.signature, fact.slot) for fact in truth.logs}
    for row in retractions:
        place = row["signature"], row["slot"]
        if claim := claims.get(row["seq"]):
            is_false = claim in truth.logs or place != (claim.signature, claim.slot)
        else:  # A webhook is not sent an event that fell first, so its err is unknown.
            is_false = place in places and row["reason"] != "mismatch"
        if is_false:
            verdict.falsely_retracted.append(f"seq {row['seq']} {row['signature']}")

    fallen = Counter(row["seq"] for row in retractions)
    verdict.retracted = len(fallen)
    verdict.doubled += [f"seq {seq} fell {times} times" for seq, times in _repeated(fallen)]
    standing = [(Fact.claimed_by(row), row) for row in events if row["seq"] not in fallen]
    _compare(verdict, truth, [fact for fact, _ in standing])
    verdict.untrue += [
        f"seq {row['seq']} has other logs"
        for fact, row in standing
        if fact in truth.logs and row["logs"] != truth.logs[fact]
    ]
    return [row for _, row in standing]


def _credit(verdict: Verdict, truth: Truth, standing: Iterable[Row]) -> None:
    wallets = {wallet for wallet, _ in truth.balances}
    credited: Counter[tuple[str, str | None]] = Counter()
    for entry in (entry for row in standing for entry in row["entries"] or ()):
        if entry["address"] in wallets:
            credited[entry["address"], entry["mint"]] += int(entry["delta"])
    verdict.unbalanced = [
        f"{key[0]} has {held} of {key[1] or 'SOL'}, and was credited {credited[key]}"
        for key in {**truth.balances, **credited}
        if credited[key] != (held := truth.balances.get(key, 0))
    ]


def _compare(verdict: Verdict, truth: Truth, standing: list[Fact]) -> None:
    held = set(standing)
    signatures = Counter(fact.signature for fact in standing)
    verdict.standing = len(standing)
    verdict.lost += [fact for fact in truth.logs if fact not in held]
    verdict.untrue += sorted(held.difference(truth.logs, truth.optional))
    verdict.doubled += [f"{each} stands {times} times" for each, times in _repeated(signatures)]


def _repeated(counts: Counter[Any]) -> list[tuple[Any, int]]:
    return [(each, times) for each, times in counts.items() if times > 1]
