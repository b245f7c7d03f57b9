"""Webhooks: one task at a time for each target, as soon as it has something to be sent."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

from reeflog.base.clock import BACKOFF_FIRST_S
from reeflog.base.errors import Refused
from reeflog.base.eventlog import emit
from reeflog.delivery.webhooks.config import enrolment, load_targets
from reeflog.delivery.webhooks.protocol import BUSY, DEAD_LETTER, REFUSED
from reeflog.journal.reader import last_id
from reeflog.journal.webhooks import deliveries
from reeflog.journal.webhooks.deliveries import TargetCursor
from reeflog.messages.webhooks import Kind, Push, Target
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.planner import Context, Ending, PlannedTask, Planner
from reeflog.solana.failures import Failure


@dataclass
class Rest:
    """When one cursor of one target may be tried again."""

    strikes: int = 0
    until: float = float("-inf")
    asked_until: float = float("-inf")  # By Retry-After, which nothing cuts short.

    def strike(self, now: float, failure: Failure | None, longest_s: float) -> None:
        wait_s = min(BACKOFF_FIRST_S * (1 << min(self.strikes, 32)), longest_s)
        if failure and failure.reason == REFUSED:
            wait_s = longest_s  # Each refusal is a step towards a dead letter, so none is hurried.
        self.strikes += 1
        self.until = now + wait_s * random.uniform(0.5, 1)
        self.asked_until = now + (failure.retry_after_s if failure else 0)

    def is_over(self, now: float) -> bool:
        return now >= max(self.until, self.asked_until)


class PushPlanner(Planner):
    def __init__(self, context: Context, config_path: str) -> None:
        super().__init__(context)
        # With the pass off, targets are still enrolled, so that pruning waits for `webhook push`.
        self.role = Role.WEBHOOK_PUSHER if context.settings.webhook_every else None
        self._config_path = config_path
        self._rests: defaultdict[tuple[str, Kind], Rest] = defaultdict(Rest)
        self._in_flight: set[str] = set()
        self._config_read_at = 0
        self._adopt(load_targets(config_path, context.db))

    def next_task(self) -> PlannedTask | None:
        limit = self.context.settings.webhook_limit
        if not limit or self._in_flight.issuperset(self._targets):
            return None
        # Retractions go first.
        for at in sorted(deliveries.cursors(self.context.db), key=lambda at: at.kind == "event"):
            target = self._targets.get(at.target)
            if target and target.id not in self._in_flight and self._is_due(target, at):
                self._in_flight.add(target.id)
                return PlannedTask(Push(target, at.kind, limit, self._config_read_at), [], at)
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        before, failure = planned.subject, outcome.failure
        key = (before.target, before.kind)
        self._in_flight.remove(before.target)
        after = deliveries.cursor(self.context.db, *key)
        moved = after is not None and after.id > before.id
        if moved:
            self._rests.pop(key, None)
        # A task that got nowhere rests too, whatever it says, so that none is repeated in a spin.
        if not moved or (failure and failure.reason != DEAD_LETTER):
            longest_s = self.context.settings.webhook_every
            self._rests[key].strike(self.context.clock.now(), failure, longest_s)

    def ending(self, planned: PlannedTask, outcome: Outcome, tally: Counter[str]) -> Ending:
        name, fields = super().ending(planned, outcome, tally)
        if outcome.failure:
            names = {DEAD_LETTER: "task.aborted", BUSY: "task.skipped"}
            name = names.get(outcome.failure.reason, name)
        return Ending(name, {"target": planned.subject.target, **fields})

    def hurry(self) -> None:
        for rest in self._rests.values():
            rest.until = float("-inf")

    def reload(self) -> None:
        try:
            targets = load_targets(self._config_path, self.context.db)
        except Refused as error:
            emit("webhook.config_refused", error=str(error), kept_targets=len(self._targets))
            return
        self._adopt(targets)
        self.hurry()
        emit("webhook.reloaded", targets=len(targets))

    def _adopt(self, targets: list[Target]) -> None:
        self._targets = {target.id: target for target in targets}
        self.context.envelope_targets = {each.id for each in targets if each.needs_envelope}
        self._config_read_at = max(self.context.clock.wall_ms(), self._config_read_at + 1)
        self.context.post.extend(map(enrolment, targets))
        for known in deliveries.overview(self.context.db):
            if known.target not in self._targets:
                fix = "pruning waits for it until `reeflog webhook forget`"
                emit("webhook.orphaned", target=known.target, detail=fix)

    def _is_due(self, target: Target, at: TargetCursor) -> bool:
        db = self.context.db
        return (
            self._rests[at.target, at.kind].is_over(self.context.clock.now())
            and at.id < last_id(db, at.channel)
            and deliveries.hold(db, at, target.needs_envelope) is None
        )


def planners(context: Context) -> list[Planner]:
    path = context.settings.webhook_config
    return [PushPlanner(context, path)] if path else []
