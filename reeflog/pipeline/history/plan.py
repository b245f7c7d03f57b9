"""Planning the walks that pay for histories: a few at a time, however many are owed.

One that cannot go on is put off in the journal, with the reason, and so makes room for the next.
"""

import dataclasses
from collections.abc import Collection

from reeflog.base.eventlog import emit
from reeflog.journal import addresses
from reeflog.journal.proof import backfills, histories
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.audit import TIP_MARGIN_SLOTS, Unreachable, Walk
from reeflog.messages.history import PutOff, ReviewHistory
from reeflog.messages.wallets import Inspect
from reeflog.messages.wire import Outcome, Role
from reeflog.pipeline.audit.survey import SurveyPlanner
from reeflog.pipeline.audit.walks import AuditPlanner, Walking, Walks
from reeflog.pipeline.history.dates import DatePlanner, EdgePlanner
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner, Staleness
from reeflog.solana.failures import Failure

AT_ONCE = 4
PUT_OFF_AT_STRIKES = 3
INSPECTED_AT_ONCE = 10


@dataclasses.dataclass(eq=False)
class Place:
    """One of the few histories that are being fetched."""

    subject: str
    walking: Walking | None = None
    owed: list[Span] | None = None  # When its last walk began.
    inspect: Inspect | None = None
    attempts: Attempts = dataclasses.field(default_factory=Attempts)
    in_flight: bool = False
    failure: Failure | None = None


class HistoryPlanner(Planner):
    """`among` narrows it to some subjects."""

    role = Role.GAP_FILLER
    background = True

    def __init__(
        self, context: Context, survey: SurveyPlanner, among: Collection[str] | None = None
    ) -> None:
        super().__init__(context)
        # What the walks find unreachable is no gap in the journal, so they post it here instead.
        self._own = dataclasses.replace(context, post=[])
        self._walks = Walks(self._own)
        self._walker = AuditPlanner(context, self._walks, "history")
        self._survey = survey
        self._among = among
        self._places: dict[str, Place] = {}
        self._staleness = Staleness(context)

    def tick(self) -> None:
        context = self.context
        tip = context.endpoints.tip()
        is_posted = any(isinstance(each, PutOff | ReviewHistory) for each in context.post)
        if tip is None or is_posted or not (self._staleness.is_stale() or context.last_round):
            return
        self._survey.wanted_from = LAST_SLOT
        if not (self._places or addresses.counts(context.db).histories_owed):
            return
        self._places = {key: each for key, each in self._places.items() if self._goes_on(each, tip)}
        if any(isinstance(each, PutOff | ReviewHistory) for each in context.post):
            return  # Until that is committed, the same ones would be due.
        for subject in histories.due(context.db, context.clock.wall_ms(), AT_ONCE, self._among):
            if len(self._places) < AT_ONCE and subject not in self._places:
                place = Place(subject)
                if self._goes_on(place, tip):
                    self._places[subject] = place

    def next_task(self) -> PlannedTask | None:
        for place in self._places.values():
            task = None if place.in_flight else place.inspect
            if task and (node := place.attempts.choose(self.context, task, task.wanted[0].slot)):
                place.in_flight = True
                return PlannedTask(task, [node], place)
        return self._walker.next_task()

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        if isinstance(place := planned.subject, Place):
            place.in_flight, place.inspect = False, None
            place.attempts.note(self.context, outcome.failure)
        else:
            self._walker.closed(planned, outcome)
            place = self._places[planned.subject.walk.address]
        place.failure = outcome.failure
        if any(isinstance(each, Unreachable) for each in self._own.post):
            place.attempts.backoff.strikes = PUT_OFF_AT_STRIKES
            self._own.post.clear()

    def _goes_on(self, place: Place, tip: int) -> bool:
        """Plan its next step. False if it gives up its place."""
        walking = place.walking
        if place.in_flight or (walking and walking.in_flight):
            return True
        strikes = place.attempts.backoff.strikes + (
            walking.attempts.backoff.strikes if walking else 0
        )
        if strikes >= PUT_OFF_AT_STRIKES:
            return self._put_off(place, str(place.failure))
        owed = histories.owed_by(self.context.db, place.subject)
        if owed and walking and not walking.is_over and self._walks.able(walking):
            return True
        self._end_walk(place)
        return self._walk(place, owed, tip) if owed else self._finish(place)

    def _walk(self, place: Place, owed: list[Span], tip: int) -> bool:
        """One part at a time, the newest first, and none too near the tip to be proven."""
        top = tip - TIP_MARGIN_SLOTS
        spans = [Span(first, min(last, top)) for first, last in owed if first <= top]
        if not spans or owed == place.owed:
            return self._put_off(place, None)
        if not self._survey.want(spans[0]):
            return True
        held = [part for span in spans for part in self._survey.split(span)[0]]
        if not held:
            lacks = (self._survey.lack_in(span) for span in spans)
            lack = next(filter(None, lacks), f"no endpoint has shown that it has slots {spans[-1]}")
            return self._put_off(place, None if owed[-1].last > top else lack)
        walk = Walk(place.subject, *held[-1], tip, seek=held[-1].last + 1)
        place.walking, place.owed = Walking(walk, "history"), owed
        self._walks.start(place.walking)
        emit("task.discovered", task=walk.kind, purpose="history", **walk.describe())
        return True

    def _finish(self, place: Place) -> bool:
        context, subject = self.context, place.subject
        if histories.is_wallet(context.db, subject):
            now_ms = context.clock.wall_ms()
            if unread := backfills.unread(context.db, subject, now_ms, INSPECTED_AT_ONCE):
                if place.inspect is None:
                    emit("task.discovered", task=Inspect.kind, count=len(unread))
                place.inspect = Inspect(unread, first_kept=context.endpoints.first_kept())
                return True
        if histories.is_unpaid(context.db, subject):
            context.post.append(ReviewHistory(subject))
        return False

    def _put_off(self, place: Place, lack: str | None) -> bool:
        self._end_walk(place)
        self.context.post.append(PutOff(place.subject, lack))
        return False

    def _end_walk(self, place: Place) -> None:
        if place.walking:
            self._walks.forget(place.subject)
            self._walks.changed.clear()
            place.walking = None


def planners(context: Context) -> list[Planner]:
    if context.settings.repair_every == 0:
        return []
    survey = SurveyPlanner(context)
    survey.background = True
    return [DatePlanner(context), HistoryPlanner(context, survey), survey, EdgePlanner(context)]
