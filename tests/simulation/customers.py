"""Wallets that are paid in tokens, and are added to the journal one by one while it runs."""

from reeflog.messages.commands import Watch
from reeflog.simnet import Bank, address

WALLETS = [address(f"customer {number}") for number in range(2)]


class Customers:
    def __init__(self, world, luck):
        self._world, self._luck = world, luck
        self._bank = bank = Bank(world.chain)
        self._mints = [bank.create_mint("usd"), bank.create_mint("taxed", fee_bps=100)]
        self._side_accounts = {}
        self._unwatched = list(WALLETS)

    def turn(self):
        world, luck = self._world, self._luck
        if world.engine and self._unwatched and luck.random() < 0.15:
            wallet = self._unwatched.pop()
            world.submit(Watch([wallet], wallet=True))
        if luck.random() < 0.4:
            world.chain.submit(self._payment(luck.choice(WALLETS)))

    def _payment(self, wallet):
        """Only a wallet's first deposit of a token has the wallet among its keys."""
        bank, luck, [usd, _] = self._bank, self._luck, self._mints
        amount = luck.randint(100, 999)
        if luck.random() < 0.7:
            mint = luck.choice([None, usd, *self._mints])
            return bank.deposit(wallet, amount, mint, fail=luck.random() < 0.1)
        if wallet in self._side_accounts:
            return bank.deposit(self._side_accounts[wallet], amount, usd)
        self._side_accounts[wallet] = address(f"another account of {wallet}")
        return bank.open_account(self._side_accounts[wallet], wallet, usd)
