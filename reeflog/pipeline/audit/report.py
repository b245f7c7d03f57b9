"""`verify` and `repair`: the audit's walks, over a window and within a budget of pages."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from reeflog.base.errors import Refused
from reeflog.base.settings import Settings
from reeflog.journal import addresses, status
from reeflog.journal.events import recent
from reeflog.journal.proof import coverage
from reeflog.journal.proof.blocks import is_promised
from reeflog.journal.proof.checkpoints import JOURNAL_AHEAD_MAX_SLOTS
from reeflog.journal.proof.coverage import ALL, Span
from reeflog.messages.audit import TIP_MARGIN_SLOTS, Entry, Listed, Walk
from reeflog.messages.blocks import Scanned
from reeflog.messages.ingest import same_err
from reeflog.messages.wire import Outcome, Result
from reeflog.pipeline.audit.plan import OrderPlanner
from reeflog.pipeline.audit.survey import SurveyPlanner
from reeflog.pipeline.audit.walks import AuditPlanner, Walking, Walks
from reeflog.pipeline.audit.work import JOBS
from reeflog.pipeline.blocks import work as blocks
from reeflog.pipeline.blocks.plan import ScanPlanner
from reeflog.pipeline.blocks.report import PAGE_SLOTS, WindowScans
from reeflog.pipeline.once import SAMPLE_SIZE, Once
from reeflog.runtime.planner import Planner
from reeflog.solana.failures import RpcError

FIRST_STAGE_SLOTS = 500_000
STAGE_GROWTH = 4

Anchor = int | Literal["ceiling"]
Progress = Callable[[int, int], None]  # Takes the slots done, and the slots in all.


class Window(NamedTuple):
    pages: int = 40  # For each address.
    since_slot: int | None = None
    anchor_slot: Anchor | None = None
    anchor_tries: int = 20


class ScanReport(msgspec.Struct):
    complete: bool = False
    error: str | None = None
    truncated: bool = False
    pages: int = 0
    anchor: dict[str, str | int] | None = None
    anchor_error: str | None = None
    scanned_signatures: int = 0
    first_slot: int | None = None
    last_slot: int | None = None
    missing_sample: list[str] = []


class VerifyReport(ScanReport):
    program: str | None = None
    since_slot: int | None = None
    missing_count: int = 0
    journal_events: int = 0


class RepairReport(ScanReport):
    found_missing: int = 0
    filled: int = 0


class _Unfinished(Exception):
    pass


def verify(settings: Settings, window: Window, progress: Progress | None = None) -> VerifyReport:
    with Once(settings, "verify", writes=False) as once:
        program = settings.program or once.db.fact("program")
        report = VerifyReport(program=program, since_slot=window.since_slot)
        scan = _Scan(once, window, report, progress)
        scan.run()
        report.missing_count = len(scan.missing)
        report.journal_events = status.counts(once.db)["events"]
    return report


def repair(settings: Settings, window: Window, progress: Progress | None = None) -> RepairReport:
    with Once(settings, "repair") as once:
        report = RepairReport()
        scan = _Scan(once, window, report, progress)
        scan.run(OrderPlanner(once.context))
        unfilled = sum(map(scan.lacks, scan.missing.values()))
    report.found_missing, report.filled = len(scan.missing), len(scan.missing) - unfilled
    if report.complete and unfilled:
        report.complete = False
        report.error = f"{unfilled} contradict a standing event; run `reeflog reorg check`"
    return report


def _stages(walks: list[Walk]) -> Iterator[Span]:
    """Ever longer spans from the top down, lest years be surveyed that no page will reach."""
    last, slots = max((walk.top for walk in walks), default=-1), FIRST_STAGE_SLOTS
    while any(walk.floor <= last for walk in walks):
        yield Span(last + 1 - slots, last)
        last, slots = last - slots, slots * STAGE_GROWTH


class _Scan:
    """It plans one walk for each address, whatever is proven, and fills in the report."""

    def __init__(
        self, once: Once, window: Window, report: ScanReport, progress: Progress | None
    ) -> None:
        self.missing: dict[str, Entry] = {}  # By signature, which two addresses may list.
        self._once = once
        self._window = window
        self._report = report
        self._progress = progress or (lambda done, total: None)
        self._pages: Counter[str] = Counter()
        self._slots_done = self._slots = 0
        self._lack: str | None = None

    def run(self, *others: Planner) -> None:
        once, report = self._once, self._report
        try:
            planned, survey = self._plan(), SurveyPlanner(once.context)
            if planned and planned[0].address == ALL:
                self._read_blocks(planned.pop())
            for stage in _stages(planned):
                self._list(planned, stage, survey)
            list(once.run(others, JOBS))
            if self._lack or self._slots_done < self._slots:
                raise _Unfinished(self._lack or "the only endpoint that has these slots has failed")
            report.complete = True
        except (RpcError, _Unfinished) as error:
            report.error = str(error)
        report.missing_sample = list(islice(self.missing, SAMPLE_SIZE))

    def lacks(self, entry: Entry) -> bool:
        held = recent.at(self._once.db, entry.slot, entry.signature)
        return not (held and same_err(held.err, entry.err))

    def _list(self, planned: list[Walk], stage: Span, survey: SurveyPlanner) -> None:
        once, walks = self._once, Walks(self._once.context)
        spans = {
            walk: Span(max(walk.floor, stage.first), stage.last)
            for walk in planned
            if walk.floor <= stage.last
        }
        for walk, span in spans.items():
            self._require_a_page(replace(walk, top=span.last))
            survey.want(span)
        list(once.run([survey], JOBS))
        for walk, span in spans.items():
            held, left = survey.split(span)
            if left and not self._lack:
                self._lack = survey.lack_in(left[0]) or f"no endpoint has slots {left[0]}"
            for first, last in held:
                seek = last + 1 if walk.seek or last < walk.top else None
                walks.start(Walking(replace(walk, floor=first, top=last, seek=seek), "history"))
                self._slots += last - first + 1
        for done in once.run([AuditPlanner(once.context, walks, "history")], JOBS, self._compare):
            assert isinstance(done.planned.task, Walk)
            self._count(done.planned.task, done.outcome)

    def _read_blocks(self, walk: Walk) -> None:
        """Under the block audit, no listing has every transaction of a wallet."""
        once, pages = self._once, self._window.pages
        span = Span(max(walk.floor, walk.top + 1 - pages * PAGE_SLOTS), walk.top)
        scans = WindowScans(once.context, span)
        self._slots = span.last + 1 - span.first
        list(
            once.run([ScanPlanner(scans, is_live=False)], blocks.jobs(once.db.path), self._compare)
        )
        if error := scans.unfinished():
            raise _Unfinished(error)
        self._report.pages = self._pages[ALL] = -(-self._slots // PAGE_SLOTS)
        if span.first > walk.floor:
            self._require_a_page(replace(walk, top=span.first - 1))

    def _plan(self) -> list[Walk]:
        since, anchor = self._window.since_slot, self._window.anchor_slot
        if since is not None and isinstance(anchor, int) and since > anchor:
            raise Refused(f"--since-slot {since} is above --anchor-slot {anchor}; swap them")
        floors = self._floors()
        tip = self._tip()
        top = self._top(tip)
        if since is not None and since > top:
            raise _Unfinished(f"--since-slot {since} is above slot {top}, the top of the window")
        floor = min(floors.values())
        if isinstance(anchor, int) and anchor < floor:
            raise _Unfinished(
                f"--anchor-slot {anchor} is below slot {floor}, the bottom of the window; raise it"
            )
        if floor > tip + TIP_MARGIN_SLOTS:  # A new journal's origin is just past the tip.
            raise _Unfinished(f"the origin, slot {floor}, is not finalized yet; the tip is {tip}")
        self._report.first_slot, self._report.last_slot = floor, top
        first = Walk("", floor, top, tip, again=True, at_once=True)
        if anchor is not None:
            first = replace(first, seek=top + 1, seeks_left=self._window.anchor_tries)
        return [replace(first, address=a, floor=low) for a, low in floors.items() if low <= top]

    def _floors(self) -> dict[str, int]:
        db, since = self._once.db, self._window.since_slot
        only = self._once.context.settings.program
        if db.audit() == "blocks":
            subject = only if only and not addresses.wallets_among(db, [only]) else ALL
            floor = coverage.floor(db, only or ALL)
            only, floors = None, {} if floor is None else {subject: floor}
        else:
            floors = coverage.floors(db)
        if not floors:
            raise _Unfinished(f"{db.path} was never started, so it has no origin; `reeflog start`")
        return {
            address: floor if since is None else max(since, coverage.first_kept_slot(db))
            for address, floor in floors.items()
            if only in (None, address)
        }

    def _tip(self) -> int:
        tip = self._once.connect()
        known = self._once.db.fact("finalized_slot") or 0
        anchor = self._window.anchor_slot
        needed = min(known, anchor) if isinstance(anchor, int) else known
        if tip + TIP_MARGIN_SLOTS < needed:
            wrong = (
                "; if the node is right, run `reeflog mend`"
                if known - tip > JOURNAL_AHEAD_MAX_SLOTS
                else ""
            )
            raise _Unfinished(
                f"node_behind: the node is at slot {tip}, the journal at {known}{wrong}"
            )
        return tip

    def _top(self, tip: int) -> int:
        anchor = self._window.anchor_slot
        if anchor is None:
            return tip
        if anchor == "ceiling":
            counts = status.counts(self._once.db)
            return min(max(counts["max_slot"] or 0, counts["complete_through_slot"]), tip)
        if anchor > tip:
            self._report.anchor_error = f"slot {anchor} is not finalized; the tip is {tip}"
            raise _Unfinished(self._report.anchor_error)
        return anchor

    def _compare(self, result: Result) -> None:
        if isinstance(result, Scanned):
            only, since = self._once.context.settings.program, self._window.since_slot
            entries = [
                Entry(record.signature, record.slot, record.err, record.tx_index)
                for record in result.records
                if only is None or only in record.addresses
                if since is not None or is_promised(self._once.db, record.addresses, record.slot)
            ]
            result = Listed(ALL, result.first_slot, result.last_slot, entries, result.endpoint, 0)
        if isinstance(result, Listed):
            self._report.scanned_signatures += len(result.entries)
            with self._once.db:
                self.missing |= {e.signature: e for e in filter(self.lacks, result.entries)}
            self._slots_done += result.last_slot - result.first_slot + 1
            self._progress(self._slots_done, self._slots)

    def _count(self, walk: Walk, outcome: Outcome) -> None:
        report, rest = self._report, outcome.rest
        if walk.seek is not None:
            report.anchor_error = str(outcome.failure) if outcome.failure else None
        elif outcome.failure is None:
            report.pages += 1
            self._pages[walk.address] += 1
        if isinstance(rest, Walk):
            anchored = self._window.anchor_slot is not None and walk.seek is not None
            if anchored and rest.before and not report.anchor:
                report.anchor = {"signature": rest.before, "slot": walk.top}
            self._require_a_page(rest)

    def _require_a_page(self, walk: Walk) -> None:
        if self._pages[walk.address] >= self._window.pages:
            self._report.truncated = True
            raise _Unfinished(
                f"{self._window.pages} pages did not reach slot {walk.floor}; raise --pages, "
                f"or go on with --anchor-slot {walk.top}"
            )
