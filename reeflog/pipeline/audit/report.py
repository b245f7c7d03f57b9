"""`verify` and `repair`: the audit's walk, over a window and within a budget of pages."""

from collections.abc import Callable
from itertools import islice
from typing import Any, Literal, NamedTuple

from reeflog.base.errors import Refused
from reeflog.base.settings import Settings
from reeflog.journal import debts, status
from reeflog.journal.events import recent
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import Span
from reeflog.messages.audit import TIP_MARGIN_SLOTS, Listed, Order, Ordered, Walk
from reeflog.messages.ingest import same_err
from reeflog.pipeline.session import Session
from reeflog.solana.failures import RpcError

SAMPLE_SIZE = 20

Anchor = int | Literal["ceiling"]
Progress = Callable[[int, int], None]  # Takes the slots done, and the slots in all.


class Window(NamedTuple):
    pages: int = 40  # For each address.
    since_slot: int | None = None
    anchor_slot: Anchor | None = None
    anchor_tries: int = 20


Scan = Callable[[str, Settings, Window, Progress | None], dict[str, Any]]


class _Unfinished(Exception):
    pass


def verify(
    db_path: str, settings: Settings, window: Window, progress: Progress | None = None
) -> dict[str, Any]:
    with Session(db_path, settings, "verify") as session:
        scanner = _Scanner(session, window, progress, repairing=False)
        return {
            **scanner.run(),
            "program": settings.program or session.db.fact("program"),
            "missing_count": len(scanner.missing),
            "journal_events": status.counts(session.db)["events"],
        }


def repair(
    db_path: str, settings: Settings, window: Window, progress: Progress | None = None
) -> dict[str, Any]:
    with Session(db_path, settings, "repair") as session:
        scanner = _Scanner(session, window, progress, repairing=True)
        found = scanner.run()
        unfilled = len(scanner.missing) - scanner.filled
        if found["complete"] and unfilled:
            found["complete"] = False
            found["error"] = f"{unfilled} contradict a standing event; run `reeflog reorg check`"
        return {**found, "found_missing": len(scanner.missing), "filled": scanner.filled}


class _Scanner:
    def __init__(
        self, session: Session, window: Window, progress: Progress | None, repairing: bool
    ) -> None:
        self.missing: dict[str, None] = {}  # An ordered set: two addresses may list one signature.
        self.filled = 0
        self._session = session
        self._window = window
        self._progress = progress or (lambda done, total: None)
        self._repairing = repairing
        self._report: dict[str, Any] = {
            "error": None,
            "truncated": False,
            "pages": 0,
            "anchor": None,
            "anchor_error": None,
            "scanned_signatures": 0,
            "first_slot": None,
            "last_slot": None,
        }

    def run(self) -> dict[str, Any]:
        try:
            self._scan()
        except (RpcError, _Unfinished) as error:
            self._report["error"] = str(error)
        sample = list(islice(self.missing, SAMPLE_SIZE))
        return {**self._report, "complete": self._report["error"] is None, "missing_sample": sample}

    def _scan(self) -> None:
        session, window = self._session, self._window
        since, anchor = window.since_slot, window.anchor_slot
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
        if self._repairing:
            session.commit(session.probed())
        if floor > tip + TIP_MARGIN_SLOTS:  # A new journal's origin is just past the tip.
            raise _Unfinished(f"the origin, slot {floor}, is not finalized yet; the tip is {tip}")
        self._report.update(first_slot=floor, last_slot=top)
        spans = {address: Span(floor, top) for address, floor in floors.items() if floor <= top}
        done, total = 0, sum(top - span.first + 1 for span in spans.values())
        for address, span in spans.items():
            walk = Walk(
                address,
                *span,
                tip,
                seek=None if anchor is None else top + 1,
                seeks_left=window.anchor_tries,
                again=True,
                at_once=True,
            )
            self._walk(walk, done, total)
            done += top - span.first + 1
        while self._repairing and (slots := debts.unordered(session.db)):
            ordered = session.run(Order(slots[0])).result
            assert isinstance(ordered, Ordered)
            session.commit(ordered)

    def _floors(self) -> dict[str, int]:
        db, since = self._session.db, self._window.since_slot
        floors = coverage.floors(db)
        if not floors:
            raise _Unfinished(f"{db.path} was never started, so it has no origin; `reeflog start`")
        only = self._session.settings.program
        return {
            address: floor if since is None else max(since, coverage.first_kept_slot(db))
            for address, floor in floors.items()
            if only in (None, address)
        }

    def _tip(self) -> int:
        known = self._session.db.fact("finalized_slot") or 0
        tip = self._session.probed().finalized_slot
        anchor = self._window.anchor_slot
        needed = min(known, anchor) if isinstance(anchor, int) else known
        if tip + TIP_MARGIN_SLOTS < needed:
            raise _Unfinished(f"node_behind: the node is at slot {tip}, the journal at {known}")
        return tip

    def _top(self, tip: int) -> int:
        anchor = self._window.anchor_slot
        if anchor is None:
            return tip
        if anchor == "ceiling":
            counts = status.counts(self._session.db)
            return min(max(counts["max_slot"] or 0, counts["complete_through_slot"]), tip)
        if anchor > tip:
            self._report["anchor_error"] = f"slot {anchor} is not finalized; the tip is {tip}"
            raise _Unfinished(self._report["anchor_error"])
        return anchor

    def _walk(self, first: Walk, done: int, total: int) -> None:
        report, pages_left = self._report, self._window.pages
        walk: Walk | None = first
        while walk:
            if pages_left == 0:
                report["truncated"] = True
                raise _Unfinished(
                    f"{self._window.pages} pages did not reach slot {walk.floor}; raise --pages, "
                    f"or go on with --anchor-slot {walk.top}"
                )
            try:
                outcome = self._session.run(walk)
            except RpcError as error:
                if walk.seek is not None:
                    report["anchor_error"] = str(error)
                raise
            if walk.seek is None:
                pages_left -= 1
                report["pages"] += 1
            elif first.seek and outcome.rest and outcome.rest.before and not report["anchor"]:
                report["anchor"] = {"signature": outcome.rest.before, "slot": first.top}
            if isinstance(outcome.result, Listed):
                self._take(outcome.result)
                self._progress(done + first.top - outcome.result.first_slot + 1, total)
            walk = outcome.rest

    def _take(self, listed: Listed) -> None:
        self._report["scanned_signatures"] += len(listed.entries)
        missing = self._lacking(listed)
        self.missing.update(dict.fromkeys(sorted(missing)))
        if self._repairing:
            self._session.commit(listed)
            self.filled += len(missing - self._lacking(listed)) if missing else 0

    def _lacking(self, listed: Listed) -> set[str]:
        with self._session.db:
            return {
                entry.signature
                for entry in listed.entries
                if not (held := recent.at(self._session.db, entry.slot, entry.signature))
                or not same_err(held.err, entry.err)
            }
