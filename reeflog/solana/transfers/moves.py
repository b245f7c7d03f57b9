"""Movements of value, and the rule that they add up to the node's own changes of balance."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from reeflog.solana.envelope import Instruction
from reeflog.solana.transfers.holdings import Holding

Side = tuple[str | None, str | None]  # An account and its owner.
NOBODY: Side = (None, None)


class Transfer(msgspec.Struct, frozen=True, gc=False):
    amount: str | None
    decimals: int | None
    from_: str | None = msgspec.field(name="from")
    from_account: str | None
    inner_index: int | None
    kind: str
    mint: str | None
    outer: int | None
    to: str | None
    to_account: str | None
    withheld: str | None


class Move(msgspec.Struct, gc=False):
    """A transfer whose numbers may still be corrected."""

    kind: str
    mint: str | None
    amount: int | None
    source: Side
    destination: Side
    instruction: Instruction | None = None
    withheld: int | None = 0

    def transfer(self, decimals: int | None) -> Transfer:
        (from_account, sender), (to_account, receiver) = self.source, self.destination
        instruction = self.instruction
        return Transfer(
            None if self.amount is None else str(self.amount),
            decimals,
            sender,
            from_account,
            instruction.inner_index if instruction else None,
            self.kind,
            self.mint,
            instruction.outer if instruction else None,
            receiver,
            to_account,
            None if self.withheld is None else str(self.withheld),
        )


def unexplained(
    moves: list[Move], holdings: Iterable[Holding], closed: Iterable[tuple[str, Side, int]]
) -> list[Move]:
    """The `other` moves that close the difference between `moves` and the node's balances.

    `closed` has the mint and the difference of closed accounts, whose owner no balance names.
    """
    rest: defaultdict[tuple[str | None, str | None], int] = defaultdict(int)
    by_mint: dict[str | None, list[tuple[Side, int]]] = {}
    for asset, side, amount in closed:
        by_mint.setdefault(asset, []).append((side, amount))
        rest[side[0], asset] -= amount
    for move in moves:
        if move.amount:
            rest[move.source[0], move.mint] += move.amount
            rest[move.destination[0], move.mint] -= move.amount - (move.withheld or 0)
    owners: dict[tuple[str | None, str | None], str | None] = {}
    for held in holdings:
        key = held.account, held.mint
        if held.delta != 0 or key in rest:
            rest[key] = 0 if held.delta is None else rest[key] + held.delta
            owners[key] = held.owner
    for (account, mint), amount in rest.items():
        if amount and account:
            owner = owners.get((account, mint)) if mint else account
            by_mint.setdefault(mint, []).append(((account, owner), amount))
    return [move for mint, parts in by_mint.items() for move in _paired(mint, parts)]


def _paired(mint: str | None, parts: list[tuple[Side, int]]) -> list[Move]:
    """The other side is named only where there is no choice: one account paid, or one was paid."""
    payers = [(side, -amount) for side, amount in parts if amount < 0]
    payees = [(side, amount) for side, amount in parts if amount > 0]
    source = destination = NOBODY
    if sum(amount for _, amount in parts) == 0:
        if len(payers) == 1:
            source, _ = payers.pop()
        elif len(payees) == 1:
            destination, _ = payees.pop()
    return [Move("other", mint, amount, side, destination) for side, amount in payers] + [
        Move("other", mint, amount, source, side) for side, amount in payees
    ]
