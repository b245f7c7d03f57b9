"""What a run found, and its report: one Markdown table and a few lines."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from bench.kill.judge import Verdict

COLUMNS = {
    "standing": "Standing",
    "retracted": "Retracted",
    "repeats": "Repeats",
    "lost": "Lost",
    "doubled": "Doubled",
    "untrue": "Untrue",
    "falsely_retracted": "False retractions",
    "out_of_order": "Out of order",
    "unbalanced": "Wrong balances",
}


@dataclass
class Result:
    consumers: dict[str, Verdict]
    controls: dict[str, Verdict]
    on_chain: int = 0
    undone: int = 0
    late: int = 0
    sender_kills: int = 0
    calm_s: float = 0
    sources: Counter[str] = field(default_factory=Counter)  # Events, by what brought them first.
    proven: Counter[str] = field(default_factory=Counter)  # Slots proven amid the kills, by audit.
    kills: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    at_stake: dict[str, str] = field(default_factory=dict)  # A signature, by scene.
    troubles: list[str] = field(default_factory=list)

    @property
    def violations(self) -> list[str]:
        found = [
            f"{name}: {len(offenders)} {kind.replace('_', ' ')}, such as {offenders[0]}"
            for name, verdict in self.consumers.items()
            for kind, offenders in verdict.violations.items()
        ]
        unharmed = [name for name, verdict in self.controls.items() if not verdict.lost]
        too_mild = [f"{name}: lost nothing, so the run shows nothing" for name in unharmed]
        return found + too_mild + self.troubles

    def report(self) -> Iterator[str]:
        yield f"| Consumer | {' | '.join(COLUMNS.values())} |"
        yield "|---" * (1 + len(COLUMNS)) + "|"
        for name, verdict in (self.consumers | self.controls).items():
            cells = (getattr(verdict, column) for column in COLUMNS)
            counts = (len(cell) if isinstance(cell, list) else cell for cell in cells)
            yield f"| {name} | {' | '.join('' if n is None else f'{n:,}' for n in counts)} |"
        yield ""
        yield (
            f"Finalized transactions: {self.on_chain:,}. Rolled back: {self.undone:,}. "
            f"Settled late: {self.late:,}."
        )
        yield f"Events by source: {_listed(self.sources)}."
        yield f"Slots proven before the calm: {_listed(self.proven)}."
        yield (
            f"Kills: {self.kills.total()} ({self.kills['everything']} of everything, "
            f"{self.sender_kills} of the webhook's sender). Faults: {self.faults.total()}. "
            f"Calm: {self.calm_s:.0f} s."
        )
        yield from [f"VIOLATION {each}" for each in self.violations] or ["No violations."]


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common()) or "none"
