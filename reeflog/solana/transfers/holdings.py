"""The balances that an envelope states, changed or not, in one form."""

import msgspec

from reeflog.solana.envelope import Envelope
from reeflog.solana.transfers import instructions
from reeflog.solana.transfers.instructions import TOKEN, TOKEN_2022, InitializeAccount, SetOwner

SOL_DECIMALS = 9
WRAPPED_SOL = "So11111111111111111111111111111111111111112"
NATIVE_MINTS = (WRAPPED_SOL, "9pan9bMn5HatX4EJdBwg9VgCa7Uz5HL8N1m5D3NdXejP")  # And Token-2022's.


class Holding(msgspec.Struct, gc=False):
    """One account's balance of one asset. The mint is None for SOL; any other None is unknown."""

    account: str
    mint: str | None
    decimals: int | None
    former_owner: str | None
    owner: str | None
    before: int | None
    after: int | None
    delta: int | None


def states_balances(envelope: Envelope) -> bool:
    """False for a broken reply, and for token activity from before nodes recorded its balances."""
    return envelope.lamport_changes is not None and (
        envelope.token_changes is not None
        or all(each.program_id not in (TOKEN, TOKEN_2022) for each in envelope.instructions)
    )


def token_holdings(envelope: Envelope) -> list[Holding]:
    holdings = [
        Holding(
            each.address,
            each.mint,
            each.decimals,
            each.former_owner,
            each.owner,
            _number(each.before),
            _number(each.after),
            _number(each.delta),
        )
        for each in envelope.token_changes or ()
        if each.address
    ]
    for each in envelope.token_state or ():
        if each.address:
            owners, amount = (each.former_owner, each.authority), _number(each.amount)
            holdings.append(
                Holding(each.address, each.mint, each.decimals, *owners, amount, amount, 0)
            )
    if lacking := [each for each in holdings if each.decimals is None and not each.former_owner]:
        _fill_in(lacking, envelope)
    return holdings


def _fill_in(holdings: list[Holding], envelope: Envelope) -> None:
    """What release 1.0 did not store, as far as the rest of the envelope proves it."""
    former: dict[str, str | None] = {}
    for _, step in instructions.steps(envelope):
        if isinstance(step, SetOwner):
            former.setdefault(step.account, step.former_owner)
        elif isinstance(step, InitializeAccount):
            former.setdefault(step.account, None)
    changes = envelope.lamport_changes or ()
    absent = {each.address for each in changes if not (each.before and each.after)}
    for each in holdings:
        each.former_owner = former.get(each.account, each.owner)
        if each.delta == 0 and each.account in absent:
            each.before = each.after = 0


def sol_changes(envelope: Envelope, tokens: list[Holding]) -> dict[str, Holding]:
    """Every account whose lamports or wrapped amount changed. Its SOL is the one less the other."""
    sol = {
        each.address: _sol(each.address, each.before, each.after, each.delta)
        for each in envelope.lamport_changes or ()
        if each.address
    }
    for token in tokens:
        if token.mint in NATIVE_MINTS:
            held = sol.get(token.account) or unchanged_sol(envelope, token.account)
            held.before = _less(held.before, token.before)
            held.after = _less(held.after, token.after)
            held.delta = _less(held.delta, token.delta)
            sol[token.account] = held
    return sol


def unchanged_sol(envelope: Envelope, account: str) -> Holding:
    for each in envelope.accounts or ():
        if each.address == account:
            return _sol(account, each.lamports, each.lamports, 0)
    return _sol(account, None, None, 0)


def _sol(account: str, before: int | None, after: int | None, delta: int) -> Holding:
    return Holding(account, None, SOL_DECIMALS, account, account, before, after, delta)


def _number(text: str | None) -> int | None:
    return None if text is None else int(text)


def _less(number: int | None, part: int | None) -> int | None:
    return None if number is None or part is None else number - part
