"""A token account during a replay, and the amounts that only its final balance reveals."""

import msgspec

from reeflog.solana.transfers.moves import Move, Side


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
    # Each change of owner, with `change` by then and how many credits were unstated.
    handovers: list[tuple[Move, int, int]] = []
    # For wrapped SOL: the two moves of each wrap, and the SOL that stays unwrapped as rent.
    wraps: list[tuple[Move, Move]] = []
    reserve: int | None = None

    @property
    def side(self) -> Side:
        return self.address, self.owner

    @property
    def likeliest_wrap(self) -> tuple[Move, Move]:
        """The first that wrapped anything, or else the last: creating one seldom wraps any."""
        return next((wrap for wrap in self.wraps if wrap[0].amount), self.wraps[-1])

    def settle(self, change: int | None) -> None:
        """Complete its moves, given the true change of its balance if that is known."""
        missing = None if change is None else change - self.change
        if self.wraps and missing:
            self.correct_wrap(missing)
        corrections = _apportion(self.unstated, missing) if self.unstated else []
        for move, change_by_then, credits in self.handovers:
            if self.opening is not None and credits <= len(corrections):
                balance = self.opening + change_by_then + sum(corrections[:credits])
                move.amount = balance if balance >= 0 else None

    def correct_wrap(self, missing: int) -> None:
        """Rent is estimated, and a program can pay in lamports with no instruction."""
        for move in self.likeliest_wrap:
            move.amount = (move.amount or 0) + missing
        self.change += missing
        self.handovers = [(move, then + missing, count) for move, then, count in self.handovers]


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
