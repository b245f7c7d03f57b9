"""The screen of `top`, drawn from facts. Outside text is always a `Text`, and so never markup."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from reeflog.base.text import escape
from reeflog.journal.proof.coverage import Span, slots_in
from reeflog.journal.snapshot import Snapshot
from reeflog.ops.facts import Facts
from reeflog.ops.health.causes import Cause
from reeflog.ops.words import duration, plural, size

SAMPLES_KEPT = 400
SAMPLE_AT_LEAST_EVERY_MS = 3000  # Normally there is one for each of the daemon's snapshots.
AVERAGED_OVER = 5
TIP_LATE_S = 10
LABEL_WIDTH = 15
FIGURE_WIDTH = 9
NAME_WIDTH = 16
SPARKS = "▁▂▃▄▅▆▇█"
PROVEN, PARTLY, OWED = "█", "▒", "░"

# A label, and the journal's counters that it adds up.
RATES = {
    "streamed/s": ("ws_new", "grpc_new"),
    "recovered/s": ("backfill_new", "repair_new"),
    "fetched/s": ("hydrated",),
    "settled/s": ("position",),
}
CALLS = "node calls/s"


class Sample(NamedTuple):
    at: int
    snapshot_at: int | None
    totals: dict[str, int]
    lag_slots: int


class History:
    def __init__(self) -> None:
        self.samples: deque[Sample] = deque(maxlen=SAMPLES_KEPT)

    def add(self, facts: Facts) -> None:
        seen = facts.snapshot
        totals = {
            label: sum(facts.counters.get(name, 0) for name in names)
            for label, names in RATES.items()
        }
        totals[CALLS] = sum(endpoint.calls for endpoint in seen.endpoints) if seen else 0
        sample = Sample(facts.at, seen.at if seen else None, totals, facts.lag_slots)
        last = self.samples[-1] if self.samples else None
        if last and sample.at <= last.at:
            return
        if (
            last is None
            or sample.snapshot_at != last.snapshot_at
            or sample.at - last.at >= SAMPLE_AT_LEAST_EVERY_MS
        ):
            self.samples.append(sample)

    def rates(self, label: str) -> list[float]:
        """The first sample was taken between two snapshots, and would give a false rate."""
        return [
            # The count of calls starts again with the daemon.
            max(new.totals[label] - old.totals[label], 0) * 1000 / (new.at - old.at)
            for old, new in pairwise(list(self.samples)[1:])
        ]


def sparkline(values: Sequence[float], width: int) -> str:
    """Scaled from 0 to the greatest value shown. The lowest mark is kept for 0."""
    shown = values[max(len(values) - width, 0) :]
    top, steps = max(shown, default=0) or 1, len(SPARKS) - 1
    return "".join(SPARKS[min(math.ceil(value * steps / top), steps)] for value in shown)


def slot_bar(window: Span, owed: Sequence[Span], width: int) -> str:
    """One owed slot among millions still shows."""
    slots, cells = window.slots, []
    for cell in range(width):
        first = window.first + cell * slots // width
        last = max(window.first + (cell + 1) * slots // width - 1, first)
        count = slots_in(Span(first, last), owed)
        cells.append(PROVEN if count == 0 else OWED if count > last - first else PARTLY)
    return "".join(cells)


def draw(facts: Facts, causes: list[Cause], history: History, width: int, height: int) -> Text:
    """What is wrong comes first, so that a small terminal loses only detail."""
    seen = facts.snapshot
    sections = [
        [*_heading(facts, causes, width), *(_cause(cause) for cause in causes)],
        [*_charts(facts, history, width)],
        [*_proof(facts, width)],
        [*_workers(seen, width), *_sources(seen)] if seen else [],
        [*_targets(facts)],
    ]
    sections = [section for section in sections if section]
    spare = height - sum(map(len, sections))
    lines = sections[0]
    for number, section in enumerate(sections[1:]):
        lines += [Text()] * (number < spare) + section
    if len(lines) > height:
        hidden = len(lines) - height + 1
        lines[height - 1 :] = [Text(f"{hidden} more lines need a taller terminal", "dim")]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Text("\n", no_wrap=True).join(lines)


def _row(label: str, *parts: str | Text | tuple[str, str]) -> Text:
    return Text.assemble((label.ljust(LABEL_WIDTH), "dim"), *parts)


def _outside(text: str) -> str:
    return escape(text).replace("\t", " ")


def _name(text: str) -> Text:
    name = Text(_outside(text))
    name.truncate(NAME_WIDTH - 1, overflow="ellipsis", pad=True)
    return name + " "


def _heading(facts: Facts, causes: list[Cause], width: int) -> Iterator[Text]:
    state = Text(" healthy ", "black on green")
    if causes:
        state = Text(f" {plural(len(causes), 'problem')} ", "bold white on red")
    if facts.daemon_since is not None:
        state = Text(f"up {duration(max(facts.at - facts.daemon_since, 0) / 1000)}  ") + state
    right = Text.assemble(("q quits  ", "dim"), state)
    program = facts.program or f"{facts.counts['watched_addresses']:,} addresses"
    if facts.program and width < 100:
        program = f"{program[:8]}…{program[-4:]}"
    left = Text.assemble(("reeflog  ", "bold"), program, "  ", _outside(Path(facts.db).name))
    left.truncate(max(width - len(right) - 1, 1), overflow="ellipsis", pad=True)
    yield left + " " + right


def _cause(cause: Cause) -> Text:
    return Text(f"! {_outside(cause.what)}", "red")


def _charts(facts: Facts, history: History, width: int) -> Iterator[Text]:
    room = max(width - LABEL_WIDTH - FIGURE_WIDTH - 1, 0)
    for label in (*RATES, CALLS):
        rates = history.rates(label)
        recent = rates[-AVERAGED_OVER:]
        figure = f"{sum(recent) / len(recent):,.1f}" if recent else "-"
        yield _row(label, f"{figure:>{FIGURE_WIDTH}} ", (sparkline(rates, room), "cyan"))
    lags = sparkline([sample.lag_slots for sample in history.samples][2:], room)
    yield _row("lag in slots", f"{facts.lag_slots:>{FIGURE_WIDTH},} ", (lags, "magenta"))


def _proof(facts: Facts, width: int) -> Iterator[Text]:
    counts, seen = facts.counts, facts.snapshot
    if window := facts.window:
        first, last = f"{window.first} ", f" {window.last}"
        bar = Text(slot_bar(window, facts.owed, width - LABEL_WIDTH - len(first + last)), "green")
        bar.highlight_regex(f"[{PARTLY}{OWED}]+", "yellow")
        yield _row("slots", first, bar, last)
        owed = sum(span.slots for span in facts.owed)
        yield _row(
            "proof",
            f"{window.slots - owed:,} proven, {owed:,} owed; ",
            f"complete through {counts['complete_through_slot']}",
            _how_late(seen) if seen else "",
        )
    else:
        yield _row("slots", "none has been finalized since the origin")
    yield _row(
        "events",
        f"{counts['events']:,} held, {counts['unsealed']:,} unsealed, ",
        f"{counts['suspects']:,} in doubt, {counts['reverted']:,} retracted",
    )
    short_by = seen.backlog.short_by_per_second if seen else 0
    yield _row(
        "backlog",
        f"{seen.backlog.owed if seen else counts['payload_pending']:,} to fetch",
        f" (+{short_by:g}/s)" if short_by else "",
        f", {plural(counts['gaps_open'], 'open gap')}",
    )
    yield _row("disk", f"{size(facts.disk.journal_bytes)}, {size(facts.disk.free_bytes)} free")


def _how_late(seen: Snapshot) -> str:
    """While no newer slot is heard of, the lag is unknown, and not 0."""
    if seen.tip_still_s > seen.audit_every_s + TIP_LATE_S:
        return f", stuck for {duration(max(seen.proof_still_s, seen.proof_lag_s))}"
    return f", {duration(seen.proof_lag_s)} behind"


def _state(word: str, colour: str) -> tuple[str, str]:
    return f"{word:<8}", colour


def _sources(seen: Snapshot) -> Iterator[Text]:
    for endpoint in seen.endpoints:
        state = _state("ok", "green") if endpoint.finalized_slot else _state("waiting", "yellow")
        if endpoint.benched:
            state = _state("benched", "red")
        limits = (f", {rate:g}/s {name}" for name, rate in endpoint.calls_per_second.items())
        yield _row(
            "endpoint",
            _name(endpoint.name),
            state,
            f"{endpoint.benched}; " if endpoint.benched else "",
            f"{plural(endpoint.calls, 'call')}, {endpoint.errors:,} failed",
            "".join(limits).replace(" *", " in all"),
        )
    for stream in seen.streams:
        where = f"slot {stream.last_slot}" if stream.live else stream.reason or "connecting"
        state = _state("live", "green") if stream.live else _state("down", "red")
        connects = plural(stream.connects, "connect")
        yield _row("stream", _name(stream.name), state, f"{where}, {connects}")


def _targets(facts: Facts) -> Iterator[Text]:
    for target in facts.targets:
        yield _row(
            "target",
            _name(target.id),
            _state("blocked", "red") if target.error else _state("ok", "green"),
            f"{target.delivered:,} sent, {target.pending:,} pending",
            (f", {target.dead_letters:,} dead" if target.dead_letters else "", "red"),
            f"; {_outside(target.error)}" if target.error else "",
        )


def _workers(seen: Snapshot, width: int) -> list[Text]:
    """Each role with its processes, and the tasks that they hold out of those they could."""
    lines = [_row("workers")]
    for role, workers in seen.workers_by_role().items():
        held, capacity = sum(w.held for w in workers), sum(w.capacity for w in workers)
        name = role if len(workers) < 2 else f"{len(workers)} {role}s"
        item = Text.assemble((name, "green"), f" {held}/{capacity}" if capacity else "")
        if not workers:
            item = Text(f"NO {role}", "bold red")
        if len(lines[-1]) + len(item) > width:
            lines.append(_row(""))
        lines[-1].append_text(item).append("   ")
    for line in lines:
        line.rstrip()
    return lines
