"""What a transaction did to the watched addresses, from the node's balances."""

from collections.abc import Iterable

import msgspec

from reeflog.solana.envelope import Envelope
from reeflog.solana.transfers.holdings import (
    Holding,
    sol_changes,
    states_balances,
    token_holdings,
    unchanged_sol,
)


class Watched(msgspec.Struct, frozen=True, gc=False):
    address: str
    label: str | None = None
    wallet: bool = False  # Whether the token accounts that it owns count as its own.


class Entry(msgspec.Struct, frozen=True, gc=False):
    address: str
    decimals: int | None
    delta: str | None
    id: str
    label: str | None
    mint: str | None


class Balance(msgspec.Struct, frozen=True, gc=False):
    """What a watched address held in one account. The mint is None for SOL.

    For one address, account and mint, `before` equals the `after` of the transaction before it.
    A wallet holds nothing in an account while someone else owns it.
    """

    account: str
    address: str
    after: int | None
    before: int | None
    decimals: int | None
    delta: int | None
    mint: str | None
    owner: str | None


def balances(envelope: Envelope, watched: Iterable[Watched]) -> list[Balance] | None:
    """Every balance of the watched addresses that the envelope states, changed or not."""
    if not states_balances(envelope):
        return None
    tokens = token_holdings(envelope)
    by_address = {each.address: each for each in watched}
    sol = sol_changes(envelope, [token for token in tokens if token.account in by_address])
    found = []
    for each in by_address.values():
        address = each.address
        found.append(_whole(sol.get(address) or unchanged_sol(envelope, address), address))
        for token in tokens:
            if token.account == address:
                found.append(_whole(token, address))
            elif each.wallet and address in (token.former_owner, token.owner):
                found.append(_owned(token, address))
    return [each for each in found if each.delta != 0 or each.after is not None]


def entries(envelope: Envelope, signature: str, watched: Iterable[Watched]) -> list[Entry] | None:
    """One for each watched address and asset whose balance changed: by address, SOL first."""
    by_address = {each.address: each for each in watched}
    stated = balances(envelope, by_address.values())
    if stated is None:
        return None
    assets: dict[tuple[str, str], list[Balance]] = {}
    for balance in stated:
        if balance.delta != 0:
            assets.setdefault((balance.address, balance.mint or ""), []).append(balance)
    found = []
    for (address, mint), parts in sorted(assets.items()):
        deltas = [each.delta for each in parts if each.delta is not None]
        delta = str(sum(deltas)) if len(deltas) == len(parts) else None
        if delta != "0":
            key, label = f"{signature}:{address}:{mint or 'SOL'}", by_address[address].label
            found.append(Entry(address, parts[0].decimals, delta, key, label, mint or None))
    return found


def _whole(held: Holding, address: str) -> Balance:
    amounts = held.after, held.before, held.decimals, held.delta
    return Balance(held.account, address, *amounts, held.mint, held.owner)


def _owned(held: Holding, wallet: str) -> Balance:
    if held.former_owner == held.owner:
        return _whole(held, wallet)
    after = held.after if held.owner == wallet else 0
    before = held.before if held.former_owner == wallet else 0
    if held.former_owner is None and held.before != 0:
        before = None
    delta = None if before is None or after is None else after - before
    return Balance(held.account, wallet, after, before, held.decimals, delta, held.mint, wallet)
