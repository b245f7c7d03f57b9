"""The simulated chain's traffic: calls of one program, and the payments of three wallets."""

import random
from itertools import count

from reeflog.simnet import Bank, Chain, Traffic, Tx, address

WALLETS = [address(f"customer {number}") for number in range(3)]
PAYMENT_SHARE = 0.2
SIDE_ACCOUNTS_MAX = 12  # The index audit lists each of them, every second.
FUNDS = 10**12


class Customers:
    def __init__(self, chain: Chain, seed: int) -> None:
        self.bank = bank = Bank(chain)
        self.usd = bank.create_mint("usd")
        self.assets = [None, self.usd, bank.create_mint("taxed", fee_bps=100)]
        self.side_accounts: list[str] = []
        self._chain = chain
        self._calls = Traffic(seed)
        self._luck = random.Random(f"customers {seed}")
        self._numbers = count()

    def next(self) -> Tx:
        return self._payment() if self._luck.random() < PAYMENT_SHARE else self._calls.next()

    def pay_everyone(self) -> None:
        """The balance chain can only see what lies between two transactions that it has."""
        for wallet in WALLETS:
            for mint in self.assets:
                self._chain.submit(self.bank.deposit(wallet, FUNDS, mint))

    def balances(self) -> dict[tuple[str, str | None], int]:
        return {
            (wallet, mint and mint.address): self.bank.balance(wallet, mint)
            for wallet in WALLETS
            for mint in self.assets
        }

    def _payment(self) -> Tx:
        """Of those in tokens, only one that a wallet signs has that wallet among its keys."""
        bank, luck = self.bank, self._luck
        wallet, other = luck.sample(WALLETS, 2)
        amount, mint, draw = luck.randint(100, 999), luck.choice(self.assets), luck.random()
        if draw < 0.02 and len(self.side_accounts) < SIDE_ACCOUNTS_MAX:
            self.side_accounts.append(address(f"side account {next(self._numbers)}"))
            return bank.open_account(self.side_accounts[-1], wallet, self.usd)
        if draw < 0.2 and (opened := list(filter(self._chain.account, self.side_accounts))):
            account = luck.choice(opened)
            if draw < 0.03:
                return bank.set_owner(account, other, self.usd)
            return bank.deposit(account, amount, self.usd)
        if draw < 0.4:
            return bank.pay(wallet, other, amount, mint)
        return bank.deposit(wallet, amount, mint, fail=luck.random() < 0.1)
