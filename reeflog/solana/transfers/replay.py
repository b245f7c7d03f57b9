"""Transfers, from running a transaction's instructions over its opening balances.

Closing, wrapping and changing an owner move whatever the account holds at that moment, so the
balances are followed step by step. Whatever the replay gets wrong or misses, `unexplained` then
makes the sums agree with the node.
"""

from collections import defaultdict

from reeflog.solana.envelope import Envelope, Instruction
from reeflog.solana.transfers.accounts import TokenAccount
from reeflog.solana.transfers.holdings import (
    NATIVE_MINTS,
    SOL_DECIMALS,
    WRAPPED_SOL,
    Holding,
    sol_changes,
    states_balances,
    token_holdings,
    unchanged_sol,
)
from reeflog.solana.transfers.instructions import (
    Close,
    InitializeAccount,
    InitializeMint,
    Pay,
    Send,
    SetOwner,
    Step,
    SyncNative,
    Unwrap,
    WithdrawExcess,
    steps,
)
from reeflog.solana.transfers.moves import NOBODY, Move, Side, Transfer, unexplained

# The most that rent has ever been. An account's balances correct the estimate where they can.
RENT_LAMPORTS_PER_BYTE = 6960
ACCOUNT_OVERHEAD_BYTES = 128
TOKEN_ACCOUNT_BYTES = 165


def transfers(envelope: Envelope) -> list[Transfer] | None:
    """The fee, what the instructions moved in the order run, and then what only balances show."""
    if not states_balances(envelope):
        return None
    replay = _Replay(envelope)
    for instruction, step in steps(envelope):
        replay.run(instruction, step)
    return [move.transfer(replay.decimals.get(move.mint)) for move in replay.finish()]


class _Replay:
    def __init__(self, envelope: Envelope) -> None:
        self.envelope = envelope
        self.holdings = token_holdings(envelope)
        self.sol = sol_changes(envelope, self.holdings)
        self.decimals = {each.mint: each.decimals for each in self.holdings}
        self.decimals |= dict.fromkeys((None, *NATIVE_MINTS), SOL_DECIMALS)
        self.instruction: Instruction | None = None
        self.moves: list[Move] = []
        self.gained: defaultdict[str | None, int] = defaultdict(int)  # SOL, since the start.
        self.created: dict[str, int] = {}  # The size of each account that started from nothing.
        self.closed: dict[str, int] = {}  # What each had gained when it was last emptied.
        self.undivided: list[tuple[str, Side, int]] = []
        self.excess: dict[str, list[Move]] = {}
        self.tokens: dict[str, TokenAccount] = {}  # Those that a step has touched.
        # The token accounts that existed at the start. A new one has no former owner.
        self.existing = {
            each.account: each
            for each in self.holdings
            if each.former_owner or not each.owner or each.before != 0
        }
        self.untouched = dict(self.existing)
        if envelope.fee and (payer := _fee_payer(envelope)):
            self._pay("fee", payer, None, envelope.fee)

    def run(self, instruction: Instruction, step: Step) -> None:
        self.instruction = instruction
        match step:
            case Send():
                self._send(step)
            case Pay():
                if step.space is not None:
                    self.created[step.destination] = step.space
                self._pay("transfer", step.source, step.destination, step.lamports)
            case InitializeAccount():
                token = TokenAccount(step.account, step.mint, step.owner, 0)
                self.untouched.pop(step.account, None)
                self.tokens[step.account] = token
                self._wrap(token)
            case Close():
                self._close(step.account, step.destination)
            case SyncNative() if synced := self._known(step.account):
                self._wrap(synced)
            case SetOwner() if given := self._known(step.account):
                given.owner = step.former_owner
                self._hand_over(given, step.owner)
            case Unwrap() if wrapped := self._known(step.account):
                self._unwrap(wrapped, step.destination, step.amount)
            case WithdrawExcess():
                move = self._pay("transfer", step.account, step.destination, None)
                self.excess.setdefault(step.account, []).append(move)
            case InitializeMint():
                self.decimals[step.mint] = step.decimals

    def finish(self) -> list[Move]:
        self.instruction = None
        for held in self.holdings:
            if held.account in self.tokens or held.former_owner != held.owner:
                self._settle(held)
        # Of an account that was opened again for another mint, an envelope omits an empty balance.
        stated = {(held.account, held.mint) for held in self.holdings} if self.closed else ()
        for account in self.closed:
            if (token := self.tokens.get(account)) and (account, token.mint) not in stated:
                self._end(token)
        for account, (move, *others) in self.excess.items():
            delta = self.sol[account].delta if account in self.sol else 0
            if not others and delta is not None and self.gained[account] > delta:
                move.amount = self.gained[account] - delta
        moves = [move for move in self.moves if _is_told(move)]
        return moves + unexplained(moves, [*self.sol.values(), *self.holdings], self.undivided)

    def _settle(self, held: Holding) -> None:
        token = self._known(held.account)
        if token is None or token.mint != held.mint:
            return
        if token.owner and held.owner and token.owner != held.owner:
            self._hand_over(token, held.owner)  # By an instruction that the node did not record.
        token.settle(held.after if token.is_new else held.delta)

    def _move(
        self, kind: str, mint: str | None, amount: int | None, source: Side, destination: Side
    ) -> Move:
        self.moves.append(move := Move(kind, mint, amount, source, destination, self.instruction))
        return move

    def _pay(
        self, kind: str, source: str | None, destination: str | None, lamports: int | None
    ) -> Move:
        self.gained[source] -= lamports or 0
        self.gained[destination] += lamports or 0
        return self._move(kind, None, lamports, (source, source), (destination, destination))

    def _send(self, step: Send) -> None:
        known = self._known(step.source) or self._known(step.destination)
        mint = step.mint or (known.mint if known else None)
        if mint is None:
            return
        if step.decimals is not None:
            self.decimals[mint] = step.decimals
        move = self._move(step.kind, mint, step.amount, NOBODY, NOBODY)
        move.withheld = 0 if mint in NATIVE_MINTS else step.withheld
        if step.source:
            token = self._token(step.source, mint)
            token.change -= step.amount or 0
            move.source = token.side
        if step.destination:
            token = self._token(step.destination, mint)
            token.change += (step.amount or 0) - (move.withheld or 0)
            move.destination = token.side
            if move.amount is None or move.withheld is None:
                token.unstated.append(move)

    def _known(self, address: str | None) -> TokenAccount | None:
        if address is None:
            return None
        if (held := self.untouched.pop(address, None)) and held.mint:
            self.tokens[address] = TokenAccount(
                address, held.mint, held.former_owner, held.before, is_new=False
            )
        return self.tokens.get(address)

    def _token(self, address: str, mint: str) -> TokenAccount:
        token = self._known(address)
        if token is None or token.mint != mint:
            token = self.tokens[address] = TokenAccount(address, mint, None, 0)
        return token

    def _hand_over(self, token: TokenAccount, owner: str) -> None:
        token.hand_over(self._move("owner", token.mint, None, token.side, (token.address, owner)))

    def _opening_sol(self, account: str) -> int | None:
        """What, added to `gained`, gives the account's SOL at this step."""
        if account in self.closed:
            return -self.closed[account]
        before = (self.sol.get(account) or unchanged_sol(self.envelope, account)).before
        if before is None and account in self.created and account not in self.existing:
            return 0
        return before

    def _wrap(self, token: TokenAccount) -> None:
        """All of the account's SOL but its rent becomes wrapped SOL."""
        if token.mint not in NATIVE_MINTS:
            return
        opening = self._opening_sol(token.address) or 0
        held = opening + self.gained[token.address]
        if token.reserve is None:
            token.reserve = held if token.is_new else opening
            if token.address in self.created or token.mint == WRAPPED_SOL:
                size = self.created.get(token.address, TOKEN_ACCOUNT_BYTES)
                rent = (ACCOUNT_OVERHEAD_BYTES + size) * RENT_LAMPORTS_PER_BYTE
                token.is_reserve_certain = held == rent
                token.reserve = min(token.reserve, rent)
        amount = held - token.reserve
        token.change += amount
        sol = self._pay("wrap", token.address, None, amount)
        token.wraps.append((sol, self._move("wrap", token.mint, amount, NOBODY, token.side)))

    def _unwrap(self, token: TokenAccount, destination: str, amount: int | None) -> None:
        if amount is None:
            if token.opening is None:
                return
            amount = max(token.opening + token.change, 0)
        token.change -= amount
        self._move("unwrap", token.mint, amount, token.side, NOBODY)
        self._pay("unwrap", None, destination, amount)

    def _close(self, account: str, destination: str) -> None:
        if token := self._known(account):
            del self.tokens[account]
            if token.mint in NATIVE_MINTS:
                self._cover_overdraft(token)
                self._unwrap(token, account, None)
            self._end(token)
        opening = self._opening_sol(account)
        if opening is not None and (lamports := opening + self.gained[account]) > 0:
            self._pay("close", account, destination, lamports)
        self.closed[account] = self.gained[account]

    def _end(self, token: TokenAccount) -> None:
        """Settle an account that ends empty, and whose owner no final balance names."""
        if rest := token.settle(None if token.opening is None else -token.opening):
            self.undivided.append((token.mint, token.side, rest))

    def _cover_overdraft(self, token: TokenAccount) -> None:
        """An account that paid out more than the replay wrapped had wrapped at least that much."""
        overdraft = -((token.opening or 0) + token.change)
        if token.wraps and token.opening is not None and overdraft > 0:
            # Either its rent was less than the estimate, or a program paid in with no instruction.
            if not token.is_reserve_certain and overdraft < (token.reserve or 0):
                self.gained[token.address] -= overdraft
            token.correct_wrap(overdraft)


def _is_told(move: Move) -> bool:
    """Not a wrap of nothing, nor an amount that stayed unknown, unless an owner changed with it."""
    if move.kind in ("wrap", "unwrap"):
        return (move.amount or 0) > 0
    return move.amount is not None or move.kind == "owner"


def _fee_payer(envelope: Envelope) -> str | None:
    listed = envelope.accounts or envelope.lamport_changes
    return listed[0].address if listed and listed[0].index == 0 else None
