"""Planning the look-ups that a wallet's proof waits for, and those that warn of a plain address."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from reeflog.base.clock import Cadence
from reeflog.base.eventlog import emit
from reeflog.journal import addresses
from reeflog.journal.proof import histories, token_accounts
from reeflog.messages.commands import UseAudit
from reeflog.messages.wallets import AccountsKnown, Inspect, LookedUp, LookUp
from reeflog.messages.wire import Outcome, Role
from reeflog.runtime.planner import Attempts, Context, PlannedTask, Planner

PLAN_EVERY_S = 1
PLAIN_EVERY_S = 600
LOOKS_KEPT = 16
HISTORIES_AT_ONCE = 8
INSPECTED_AT_ONCE = 10


class Look(NamedTuple):
    """A committed look-up. It proves `tip` once the wallet is read through `answered_at`."""

    tip: int
    answered_at: int


@dataclass(eq=False)
class Owner:
    address: str
    due_at: float = float("-inf")
    attempts: Attempts = field(default_factory=Attempts)
    looks: deque[Look] = field(default_factory=lambda: deque(maxlen=LOOKS_KEPT))
    in_flight: bool = False


class OwnerPlanner(Planner):
    """Goes round some addresses once a second, with at most one task for each."""

    role = Role.GAP_FILLER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cadence = Cadence(context.clock, PLAN_EVERY_S)
        self._owners: dict[str, Owner] = {}
        self._ready: deque[tuple[Owner, LookUp | Inspect]] = deque()
        self._losses = 0

    def addresses(self) -> list[str]:
        raise NotImplementedError

    def plan(self, owner: Owner, tip: int) -> LookUp | Inspect | None:
        raise NotImplementedError

    def tick(self) -> None:
        context = self.context
        tip = context.endpoints.tip()
        if tip is None or context.db.fact("origin_slot") is None or not self._cadence.fires():
            return
        # A look-up says nothing once its blocks are undone, or its wallet's accounts forgotten.
        losses = context.db.counter("proofs_voided") + context.db.counter("addresses_removed")
        if losses != self._losses:
            self._losses = losses
            self._owners.clear()
        self._owners = {each: self._owners.get(each) or Owner(each) for each in self.addresses()}
        idle = [each for each in self._owners.values() if not each.in_flight]
        self._ready = deque(
            (owner, task)
            for owner in sorted(idle, key=lambda each: each.due_at)
            if not owner.attempts.is_resting(context) and (task := self.plan(owner, tip))
        )

    def next_task(self) -> PlannedTask | None:
        for owner, task in self._ready:
            if node := owner.attempts.choose(self.context, task):
                self._ready.remove((owner, task))
                owner.in_flight = True
                emit("task.discovered", task=task.kind, **task.describe())
                return PlannedTask(task, [node], owner)
        return None

    def closed(self, planned: PlannedTask, outcome: Outcome) -> None:
        owner: Owner = planned.subject
        owner.in_flight = False
        owner.attempts.note(self.context, outcome.failure)
        if isinstance(task := planned.task, LookUp) and outcome.failure is None:
            every_s = self.context.settings.repair_every if task.is_for_proof else PLAIN_EVERY_S
            owner.due_at = self.context.clock.now() + every_s - PLAN_EVERY_S
            found = outcome.result
            if isinstance(found, LookedUp) and not self._lacks_accounts(owner):
                owner.looks.append(Look(task.tip, found.slot))

    def _lacks_accounts(self, owner: Owner) -> bool:
        return token_accounts.has_unwatched(self.context.db, owner.address)


class WalletPlanner(OwnerPlanner):
    """Under the block audit, only a wallet's history needs its token accounts."""

    def addresses(self) -> list[str]:
        db = self.context.db
        if db.audit() == "index":
            return addresses.oldest(db, wallet=True)
        return histories.wallets_owed(db, HISTORIES_AT_ONCE)

    def plan(self, owner: Owner, tip: int) -> LookUp | Inspect | None:
        context = self.context
        self._prove(owner)
        if context.clock.now() >= owner.due_at and all(look.tip < tip for look in owner.looks):
            return LookUp(owner.address, tip)
        now_ms = context.clock.wall_ms()
        if unread := token_accounts.unread(context.db, owner.address, now_ms, INSPECTED_AT_ONCE):
            first_kept = min(node.first_kept for node in context.endpoints.usable())
            return Inspect(unread, first_kept=first_kept)
        return None

    def _prove(self, owner: Owner) -> None:
        db = self.context.db
        known = token_accounts.known_through(db, owner.address)
        read = token_accounts.read_through(db, owner.address)
        through = max((look.tip for look in owner.looks if look.answered_at <= read), default=known)
        if through > known:
            self.context.post.append(AccountsKnown(owner.address, through))


class PlainPlanner(OwnerPlanner):
    background = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._program = context.db.fact("program")
        self._program_due_at = context.clock.now() + PLAIN_EVERY_S

    def addresses(self) -> list[str]:
        return addresses.oldest(self.context.db, wallet=False)

    def plan(self, owner: Owner, tip: int) -> LookUp | None:
        # A program seldom owns tokens, so a short run spends no call on it.
        due_at = self._program_due_at if owner.address == self._program else owner.due_at
        if self.context.clock.now() < max(due_at, owner.due_at) or self.context.last_round:
            return None
        return LookUp(owner.address, tip, is_for_proof=False)


def planners(context: Context) -> list[Planner]:
    if context.settings.audit == "index":
        addresses.require_room(context.db)
    context.post.append(UseAudit(context.settings.audit))
    if context.settings.repair_every == 0:
        return []
    return [WalletPlanner(context), PlainPlanner(context)]
