"""The node's faults, which come and go at random."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from reeflog.simnet import PROGRAM, Faults, Server, Traffic, Tx
from reeflog.simnet.node import Action

SPELL_S = (0.5, 4.0)
HOLE_SLOTS = 10
WRONG_SLOT_BY_MAX = 5
OTHER_ERR = {"InstructionError": [9, {"Custom": 9}]}
CALLED = ("getSignaturesForAddress", "getTransaction", "getSignatureStatuses", "getBlock")
MISHAPS: tuple[Action, ...] = ("hang", "drip", "html", "cut", "http_500")

T = TypeVar("T")


def rounds(choices: Sequence[T], luck: random.Random) -> Iterator[T]:
    """Every choice once, in a new order each round, so that even a short run meets them all."""
    while True:
        yield from luck.sample(choices, len(choices))


class Weather:
    def __init__(self, server: Server, traffic: Traffic, luck: random.Random) -> None:
        self.played: Counter[str] = Counter()
        self.unlisted_slots: set[int] = set()
        self._server = server
        self._node = server.node
        self._chain = server.node.chain
        self._traffic = traffic
        self._luck = luck
        self._ends_at: dict[str, float] = {}  # By field of `Faults`.
        self.faults = self._faults()
        self._turns = rounds(list(self.faults), luck)

    def worsen(self, now: float) -> None:
        name = next(self._turns)
        self.played[name] += 1
        ends_at = now + self._luck.uniform(*SPELL_S)
        for field, value in (self.faults[name]() or {}).items():
            setattr(self._node.faults, field, value)
            self._ends_at[field] = ends_at

    def clear(self, now: float) -> None:
        """End the spells that are over by then."""
        for field in [field for field, at in self._ends_at.items() if at <= now]:
            setattr(self._node.faults, field, getattr(Faults(), field))
            del self._ends_at[field]

    def land_unnotified(self) -> None:
        self._chain.submit(self._traffic.make(PROGRAM), notify=False)
        self._chain.submit(self._traffic.make(PROGRAM, logs=None), notify=False)

    def _faults(self) -> dict[str, Callable[[], dict[str, Any] | None]]:
        """Each one either acts at once, or gives the fields of `Faults` to set for a spell."""
        luck = self._luck
        return {
            "drops": lambda: {"drop_rate": 0.25},
            "repeats": lambda: {"repeat": 5},
            "null signatures": lambda: {"null_signature_rate": 0.2},
            "stall": lambda: {luck.choice(("stall", "stall_logs")): True},
            "refused subscription": partial(self._cut, refuse_subscription="not now"),
            "closed at once": partial(self._cut, close_at_once=True),
            "null transactions": lambda: {"null_for_slots": 40},
            "archive outage": lambda: {"archive_down": True},
            "lag": lambda: {"lag_slots": 100, "lag_rate": luck.choice((0.3, 1))},
            "old dialect": lambda: {"old_dialect": True},
            "rate limit": lambda: {
                "calls_per_10s": 10,
                "retry_after": luck.choice((None, 1)),
                "limit_inside_200": luck.random() < 0.5,
            },
            "errors": lambda: {"error_rate": 0.2, "latency_s": 0.02},
            "hidden blocks": self._hide_blocks,
            "bad replies": self._spoil_replies,
            "phantom": lambda: self._chain.phantom(self._traffic.make(PROGRAM)),
            "fork": self._fork,
            "wrong err": self._notify_wrong_err,
            "wrong slot": self._notify_wrong_slots,
            "never notified": self.land_unnotified,
            "hole": self._leave_a_hole,
        }

    def _cut(self, **fields: Any) -> dict[str, Any]:
        for field, value in fields.items():  # Before anyone can connect again.
            setattr(self._node.faults, field, value)
        self._server.drop_sockets()
        return fields

    def _hide_blocks(self) -> dict[str, Any]:
        slots = range(self._chain.slot - 100, self._chain.slot + 100)
        answers = (-32004, -32007, -32009, None)
        hidden = self._luck.sample(slots, len(slots) // 2)
        return {"hidden_blocks": {slot: self._luck.choice(answers) for slot in hidden}}

    def _spoil_replies(self) -> None:
        for method in CALLED:
            self._node.script(method, self._luck.choice(MISHAPS))
        self._node.script("getSignatureStatuses", "short_list")

    def _fork(self) -> None:
        self._chain.fork(reland=0.5)

    def _notify_wrong_err(self) -> None:
        with self._chain.lock:
            self._chain.phantom(self._land_quietly(err=OTHER_ERR), err=None)
            self._chain.phantom(self._land_quietly(), err=OTHER_ERR)

    def _notify_wrong_slots(self) -> None:
        """Of a new transaction, and of one that was finalized at any time before."""
        chain, luck = self._chain, self._luck
        with chain.lock:
            off_by = luck.choice((-1, 1)) * luck.randint(1, WRONG_SLOT_BY_MAX)
            chain.phantom(self._land_quietly(), slot=chain.slot + off_by)
            finalized = chain.truth(PROGRAM)
            chain.phantom(finalized[int(luck.random() * len(finalized))], slot=chain.slot)

    def _land_quietly(self, err: Any = None) -> Tx:
        tx = self._chain.submit(self._traffic.make(PROGRAM, err=err), notify=False)
        self._chain.advance()
        return tx

    def _leave_a_hole(self) -> None:
        """No slot is left out twice: two listings that agree are believed."""
        with self._chain.lock:
            first = max(self._chain.slot, max(self.unlisted_slots, default=0)) + 1
            self._land_quietly()  # Only a listing can tell of this one.
            hole = range(first, first + HOLE_SLOTS)
            self._node.faults.holes, self._node.faults.holes_times = [hole], 1
        self.unlisted_slots.update(hole)
