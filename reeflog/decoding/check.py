"""What in an IDL cannot be read, and how well it reads a journal's rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from reeflog.decoding import borsh
from reeflog.decoding.decoder import IdlDecoder, State
from reeflog.decoding.items import has_all_items, items_of
from reeflog.decoding.model import Format, Idl, Kind

MISFITS_MAX = 20


class Gap(msgspec.Struct):
    kind: Kind
    name: str
    reason: str


class Program(msgspec.Struct):
    address: str | None
    format: Format
    events: int
    instructions: int
    errors: int
    unsupported: list[Gap]


class Misfit(msgspec.Struct):
    kind: Kind
    name: str | None
    state: State
    count: int
    # Of the first such item.
    id: str
    reason: str | None


class Tally(msgspec.Struct):
    total: int = 0
    states: dict[State, int] = {}
    rows_incomplete: int = 0  # Rows that may have more items than were seen.


class Fit(msgspec.Struct):
    rows: int
    events: Tally
    instructions: Tally
    misfits: list[Misfit]  # The commonest.


class Report(msgspec.Struct):
    programs: list[Program]
    journal: Fit | None


def inspect(idl: Idl) -> Program:
    kinds = Counter(layout.kind for layout in idl.layouts)
    gaps = [
        Gap(layout.kind, layout.name, reason)
        for layout in idl.layouts
        for reason in dict.fromkeys(_unsupported(layout.body))
    ]
    counts = kinds["event"], kinds["instruction"], len(idl.errors)
    return Program(idl.program, idl.format, *counts, gaps)


def measure(decode: IdlDecoder, rows: Iterable[dict[str, Any]]) -> Fit:
    tallies: dict[Kind, Tally] = {"event": Tally(), "instruction": Tally()}
    misfits: dict[object, Misfit] = {}
    count = 0
    for row in rows:
        count += 1
        decoded = row | {"decoded": decode(row)}
        for kind, tally in tallies.items():
            tally.rows_incomplete += not has_all_items(decoded, kind)
            for item in items_of(decoded, kind):
                tally.total += 1
                tally.states[item.state] = tally.states.get(item.state, 0) + 1
                if item.state != "decoded":
                    first = Misfit(kind, item.name, item.state, 0, item.id, item.reason)
                    misfits.setdefault((kind, item.name, item.state), first).count += 1
    commonest = sorted(misfits.values(), key=lambda each: -each.count)[:MISFITS_MAX]
    return Fit(count, tallies["event"], tallies["instruction"], commonest)


def _unsupported(body: borsh.Type) -> Iterator[str]:
    # A generic type has an instance for each use, and one that contains itself has no last one.
    instances: Counter[str] = Counter()
    seen: set[int] = set()
    waiting = [body]
    while waiting:
        type_ = waiting.pop()
        if id(type_) in seen:
            continue
        seen.add(id(type_))
        if isinstance(type_, borsh.Unsupported):
            yield type_.reason
        elif isinstance(type_, borsh.Link):
            instances[type_.name] += 1
            if instances[type_.name] > borsh.DEPTH_MAX:
                continue
        waiting += type_.parts()
