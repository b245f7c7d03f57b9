"""Reading a window's blocks for `verify` and `repair`, whatever is proven."""

from reeflog.journal.proof import blocks
from reeflog.journal.proof.coverage import Span, intersect, subtract
from reeflog.messages.blocks import Scanned
from reeflog.pipeline.blocks.plan import REPORTED_AT_STRIKES, Scans, Setback, explain
from reeflog.runtime.planner import Context
from reeflog.solana.failures import Failure

PAGE_SLOTS = 25  # Of `--pages`.


class WindowScans(Scans):
    def __init__(self, context: Context, window: Span) -> None:
        super().__init__(context)
        self.error: str | None = None
        self._left = [window]

    def owed(self, within: Span) -> list[Span]:
        return intersect(within, self._left)

    def counted(self, scanned: Scanned) -> None:
        if not blocks.is_outdated(self.context.db, scanned):
            self._leave(Span(scanned.first_slot, scanned.last_slot))

    def fail(self, setback: Setback, failure: Failure) -> None:
        setback.attempts.note(self.context, failure, self.able(setback.span.first))
        if setback.strikes >= REPORTED_AT_STRIKES:
            self.error = self.error or explain(setback.span, failure)
            self._leave(setback.span)

    def unfinished(self) -> str | None:
        return self.error or next((f"slots {span} were not read" for span in self._left), None)

    def _leave(self, span: Span) -> None:
        self._left = [part for left in self._left for part in subtract(left, [span])]
