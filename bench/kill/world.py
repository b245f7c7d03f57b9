"""What a run needs of a chain and its nodes, be they simulated or real, and when faults come."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from bench.kill.judge import Truth

FAULT_EVERY_S = (0.1, 1.2)
SPELL_S = (0.5, 4.0)

T = TypeVar("T")


class Spell(NamedTuple):
    """A fault that lasts until it is ended."""

    end: Callable[[], None]
    at_least_s: float = 0


Fault = Callable[[], Spell | None]  # None if it is over at once.


class World(Protocol):
    program: str
    wallets: Sequence[str]
    origin_slot: int  # Before it, the wallets have nothing.
    endpoints: list[dict[str, Any]]  # For the settings. The controls use the first one's `ws`.

    def faults(self, watermark: Callable[[], int]) -> Mapping[str, Fault]: ...

    def start_traffic(self, rate: float) -> None: ...

    def stop_traffic(self) -> int:
        """Finalize all of it, and return a slot above any that was named."""

    def truth(self) -> Truth: ...


class Storm:
    """Faults that come and go at random, and overlap."""

    def __init__(self, faults: Mapping[str, Fault], seed: int) -> None:
        self.played: Counter[str] = Counter()
        self.spells: dict[str, tuple[float, Spell]] = {}  # Each with when it ends.
        self._faults = faults
        self._luck = random.Random(f"storm {seed}")
        self._turns = rounds(list(faults), self._luck)
        self._next_at = 0.0

    @property
    def unplayed(self) -> set[str]:
        return self._faults.keys() - self.played

    def step(self, now: float, worsens: bool) -> None:
        for name in [name for name, (ends_at, _) in self.spells.items() if ends_at <= now]:
            self.spells.pop(name)[1].end()
        if worsens and now >= self._next_at and (name := next(self._turns)) not in self.spells:
            self.played[name] += 1
            self._next_at = now + self._luck.uniform(*FAULT_EVERY_S)
            if spell := self._faults[name]():
                self.spells[name] = now + max(self._luck.uniform(*SPELL_S), spell.at_least_s), spell


def rounds(choices: Sequence[T], luck: random.Random) -> Iterator[T]:
    """Every choice once, in a new order each round, so that even a short run meets them all."""
    while True:
        yield from luck.sample(choices, len(choices))


def setting(target: Any, **fields: Any) -> Spell:
    """Set these attributes for a spell."""
    before = {name: getattr(target, name) for name in fields}

    def assign(values: dict[str, Any]) -> None:
        for name, value in values.items():
            setattr(target, name, value)

    assign(fields)
    return Spell(lambda: assign(before))


def together(*spells: Spell) -> Spell:
    def end() -> None:
        for spell in spells:
            spell.end()

    return Spell(end)
