"""A token account during a replay, and the amounts that only its final balance reveals."""

import msgspec

from reeflog.solana.transfers.moves import Move, Side


class Handover(msgspec.Struct):
    """A change of owner, with the account's `change` by then, and its lists' lengths."""

    move: Move
    change: int
    unstated: int
    wraps: int


class TokenAccount(msgspec.Struct):
    """From its creation, or the start of the transaction, until it is closed."""

    address: str
    mint: str
    owner: str | None
    opening: int | None
    is_new: bool = True
    change: int = 0
    # Credits whose instruction does not state the amount, or the fee withheld from it.
    unstated: list[Move] = []
    handovers: list[Handover] = []
    # For wrapped SOL: the two moves of each wrap, and the SOL that stays unwrapped as rent.
    wraps: list[tuple[Move, Move]] = []
    reserve: int | None = None
    is_reserve_certain: bool = False

    @property
    def side(self) -> Side:
        return self.address, self.owner

    def hand_over(self, move: Move) -> None:
        self.handovers.append(Handover(move, self.change, len(self.unstated), len(self.wraps)))
        _, self.owner = move.destination

    def settle(self, change: int | None) -> int:
        """Complete its moves, given the true change of its balance if that is known.

        Returns what could not be divided among its unstated credits.
        """
        missing = None if change is None else change - self.change
        if self.wraps and missing:
            self.correct_wrap(missing)
        corrections = _apportion(self.unstated, missing) if self.unstated else []
        for each in self.handovers:
            if self.opening is not None and each.unstated <= len(corrections):
                balance = self.opening + each.change + sum(corrections[: each.unstated])
                each.move.amount = balance if balance >= 0 else None
        return missing - sum(corrections) if missing and self.unstated else 0

    def correct_wrap(self, missing: int) -> None:
        """Rent is estimated, and a program can pay in lamports with no instruction."""
        amounts = [sol.amount or 0 for sol, _ in self.wraps]
        # A wrap of nothing is passed over, unless the account may have held more than its rent.
        may_be_idle = self.is_new or self.is_reserve_certain
        fitting = (
            place
            for place, amount in enumerate(amounts)
            if amount + missing >= 0 and (amount or not may_be_idle)
        )
        likeliest = next(fitting, len(amounts) - 1)
        for move in self.wraps[likeliest]:
            move.amount = (move.amount or 0) + missing
        self.change += missing
        for each in self.handovers:
            if each.wraps > likeliest:
                each.change += missing


def _apportion(credits: list[Move], missing: int | None) -> list[int]:
    """What each credit adds to the balance beyond what it states; nothing if that is ambiguous."""
    if missing is None:
        return []
    amounts = {move.amount for move in credits}
    if None in amounts:
        if len(credits) > 1 or missing < 0:
            return []
        credits[0].amount = missing
        return [missing]
    # A fee has a cap as well as a rate, so a total does not tell the fees on unequal amounts.
    fee, remainder = divmod(-missing, len(credits))
    if missing and (remainder or len(amounts) > 1 or not 0 < fee <= (credits[0].amount or 0)):
        return []
    for move in credits:
        move.withheld = fee
    return [-fee] * len(credits)
