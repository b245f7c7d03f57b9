"""Sharing owed slots out as scans, holding each until it links, and retrying what fails."""

import secrets
from dataclasses import dataclass, field

from msgspec.structs import replace

from reeflog.journal import addresses
from reeflog.journal.proof import blocks, coverage
from reeflog.journal.proof.coverage import ALL, Span, intersect, subtract
from reeflog.messages.audit import Unreachable
from reeflog.messages.blocks import Scan, Scanned, Tie
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.endpoints import EndpointState
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner, Staleness
from reeflog.solana.failures import Failure, Reason

SCAN_SLOTS = 16  # Each scan costs two calls more than its blocks.
SCAN_BUDGET_S = 3  # Probes wait while a scan is paid off.
LIVE_SLOTS = 128
HELD_MAX = 32
RETRIED_MAX = 16  # The lowest setbacks, which are those that hold the watermark.
REPORTED_AT_STRIKES = 2


@dataclass(eq=False)
class Setback:
    """Slots that could not be read. They are set aside, so that the others can be."""

    span: Span
    attempts: Attempts = field(default_factory=Attempts)

    @property
    def strikes(self) -> int:
        return self.attempts.backoff.strikes


@dataclass(eq=False)
class Unlinked:
    scanned: Scanned
    attempts: Attempts = field(default_factory=Attempts)

    @property
    def span(self) -> Span:
        return _span(self.scanned)


class Scans:
    """The scans under way. Losing them costs only their calls: the debts are in the journal."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.setbacks: list[Setback] = []
        self._run = secrets.token_hex(4)
        self._staleness = Staleness(context)
        self._owed: list[Span] = []
        self._in_flight: list[PlannedTask] = []
        self._held: list[Unlinked] = []
        self._posted: list[Scanned] = []

    def owed(self, within: Span) -> list[Span]:
        db = self.context.db
        return blocks.unproven(db, within) + blocks.owed_again(db, within)

    def counted(self, scanned: Scanned) -> None:
        """What is still owed of it waits for a verdict, or lacks an event that stands."""
        db = self.context.db
        for span in () if blocks.is_outdated(db, scanned) else self.owed(_span(scanned)):
            detail = f"the block contradicts an event that the journal has in slots {span}"
            failure = Failure(Reason.BAD_REPLY, detail, scanned.endpoint, "getBlock")
            setback = next((each for each in self.setbacks if each.span == span), None)
            self.fail(setback or self._set_aside(span), failure)

    def fail(self, setback: Setback, failure: Failure) -> None:
        context, span = self.context, setback.span
        setback.attempts.note(context, failure, self.able(span.first))
        is_said = failure.endpoint and setback.strikes >= REPORTED_AT_STRIKES
        if is_said and blocks.unproven(context.db, span):
            context.post.append(Unreachable(ALL, *span, explain(span, failure)))
        for other in [each for each in self.setbacks if each is not setback and each.strikes]:
            touches = other.span.first - 1 <= span.last and span.first <= other.span.last + 1
            if setback.strikes and touches and not self._is_busy(other):
                self.setbacks.remove(other)
                ends = (*setback.span, *other.span)
                setback.span = Span(min(ends), max(ends))

    def refresh(self) -> None:
        context = self.context
        if (tip := context.endpoints.tip()) is None or not self._staleness.is_stale():
            return
        self._release()
        for scanned in [each for each in self._posted if each not in context.post]:
            self._posted.remove(scanned)
            self.counted(scanned)
        window = Span(0, tip)
        self._owed = intersect(window, self.owed(window))
        self.setbacks.sort(key=lambda each: each.span)
        for setback in self.setbacks[:RETRIED_MAX]:
            if left := self.owed(setback.span):
                setback.span = Span(min(left).first, max(each.last for each in left))
            else:
                self.setbacks.remove(setback)

    def next_task(self, is_live: bool) -> PlannedTask | None:
        self.refresh()
        if (tip := self.context.endpoints.tip()) is None:
            return None
        window = Span(tip - LIVE_SLOTS, tip) if is_live else Span(0, tip)
        planned = self._tie(window) or self._retry(window) or self._start(window, is_live)
        if planned:
            self._in_flight.append(planned)
        return planned

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._in_flight.remove(planned)
        if isinstance(planned.task, Scan):
            self._scan_ended(planned.task, planned.subject, outcome)
        elif planned.subject in self._held:
            self._tie_ended(planned.subject, outcome.failure)
        self._release()

    def _scan_ended(self, task: Scan, setback: Setback | None, outcome: Outcome) -> None:
        failure, scanned = outcome.failure, outcome.result
        if isinstance(scanned, Scanned) and self.owed(_span(scanned)):
            self._held.append(Unlinked(scanned))
        if setback not in self.setbacks:
            setback = None
        if failure is None:
            # One that is in dispute keeps its count, or it would be read again without a pause.
            if setback and not (setback.span == _span(task) and self.owed(setback.span)):
                self.setbacks.remove(setback)
        elif failure.reason != Reason.RATE_LIMITED:
            at_fault = _span(outcome.rest if isinstance(outcome.rest, Scan) else task)
            # Each endpoint may have some of its slots.
            if setback and (not setback.strikes or failure.reason == Reason.HISTORY_MISSING):
                first, last = setback.span
                first = first if setback.strikes else max(first, at_fault.first)
                setback.span = Span(first, max(first, min(last, at_fault.last)))
            self.fail(setback or self._set_aside(at_fault), failure)

    def _tie_ended(self, held: Unlinked, failure: Failure | None) -> None:
        if failure is None:
            self._post(held, replace(held.scanned, is_tied=True))
        elif failure.reason != Reason.RATE_LIMITED:
            self._held.remove(held)
            self.fail(self._set_aside(held.span), failure)

    def _release(self) -> None:
        db = self.context.db
        for held in list(self._held):
            if blocks.is_outdated(db, held.scanned):
                self._held.remove(held)
            elif blocks.is_linked(db, held.scanned):
                self._post(held, held.scanned)

    def _post(self, held: Unlinked, scanned: Scanned) -> None:
        self._held.remove(held)
        self._posted.append(scanned)
        self.context.post.append(scanned)

    def _tie(self, window: Span) -> PlannedTask | None:
        """A scan that has no neighbour on its way below it can only be asked about again."""
        for held in self._held:
            below = held.span.first - 1
            is_awaited = any(first <= below <= last for first, last in self._under_way())
            if held.span.last >= window.first and not (is_awaited or self._is_busy(held)):
                task = Tie(*held.scanned.chain[:2])
                if node := self._choose(held.attempts, task, task.block.slot):
                    return PlannedTask(task, [node], held)
        return None

    def _retry(self, window: Span) -> PlannedTask | None:
        """Once every endpoint has failed it, one slot at a time is tried, each in its turn."""
        under_way = self._under_way()
        for setback in self.setbacks[:RETRIED_MAX]:
            first, last = span = setback.span
            if last < window.first or subtract(span, under_way) != [span]:
                continue
            if setback.strikes:
                first = last = first + (setback.strikes - 1) % (last + 1 - first)
            if planned := self._scan(Span(first, last), setback.attempts, setback):
                return planned
        return None

    def _start(self, window: Span, is_live: bool) -> PlannedTask | None:
        if len(self._held) >= HELD_MAX and not is_live:
            return None
        taken = [*self._under_way(), *(each.span for each in self.setbacks)]
        wanted = subtract(window, [*subtract(window, self._owed), *taken])
        if not wanted:
            return None
        first, last = wanted[0]
        span = Span(first, min(last, first + SCAN_SLOTS - 1))
        unsound = coverage.discredited(self.context.db, ALL, span)
        return self._scan(span, Attempts(set(unsound)), None)

    def _scan(self, span: Span, attempts: Attempts, setback: Setback | None) -> PlannedTask | None:
        db, now = self.context.db, self.context.clock.now()
        node = self._choose(attempts, Scan(*span), span.first)
        if node is None:
            return None
        slots = int(min(SCAN_SLOTS, node.budget.tightest("getBlock", now) * SCAN_BUDGET_S + 1))
        last = min(span.last, span.first + slots - 1, node.tip or 0)
        task = Scan(span.first, last, addresses.version(db), self._run, db.counter("proofs_voided"))
        return PlannedTask(task, [node], setback)

    def _choose(self, attempts: Attempts, task: Scan | Tie, slot: int) -> EndpointState | None:
        return attempts.choose(self.context, task, slot, self.able(slot))

    def able(self, slot: int) -> list[EndpointState]:
        return [node for node in self.context.endpoints.usable() if (node.tip or 0) >= slot]

    def _set_aside(self, span: Span) -> Setback:
        self.setbacks.append(Setback(span))
        return self.setbacks[-1]

    def _under_way(self) -> list[Span]:
        reading = [each.task for each in self._in_flight if isinstance(each.task, Scan)]
        read = [*self._posted, *(each.scanned for each in self._held)]
        return [*map(_span, reading), *map(_span, read)]

    def _is_busy(self, subject: Setback | Unlinked) -> bool:
        return any(each.subject is subject for each in self._in_flight)


def _span(part: Scan | Scanned) -> Span:
    return Span(part.first_slot, part.last_slot)


def explain(span: Span, failure: Failure) -> str:
    what = f"block {span.first}" if span.first == span.last else f"the blocks of slots {span}"
    if failure.reason == Reason.UNSUPPORTED_VERSION:
        return f"a transaction in {what} is too new to read; upgrade reeflog or the node: {failure}"
    return f"{what} cannot be read: {failure}"


class ScanPlanner(Planner):
    role = Role.HYDRATOR
    tasks_per_worker = 4  # Each holds a whole block in memory.

    def __init__(self, scans: Scans, is_live: bool) -> None:
        super().__init__(scans.context)
        self.background = not is_live
        self._scans = scans

    def tick(self) -> None:
        self._scans.refresh()

    def next_task(self) -> PlannedTask | None:
        return self._scans.next_task(is_live=not self.background)

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        self._scans.closed(planned, outcome)


def planners(context: Context) -> list[Planner]:
    """Under the index audit, only what is asked for again is read."""
    if context.settings.repair_every == 0:
        return []
    scans = Scans(context)
    live = [ScanPlanner(scans, is_live=True)] if context.settings.audit == "blocks" else []
    return [*live, ScanPlanner(scans, is_live=False)]
