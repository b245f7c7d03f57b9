"""Payments between wallets whose balances carry over from one transaction to the next."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack, get_args

from reeflog.base.errors import Refused
from reeflog.simnet import keys, programs
from reeflog.simnet.accounts import Account
from reeflog.simnet.chain import Chain
from reeflog.simnet.execution import Instruction, Message
from reeflog.simnet.programs import TransferKind
from reeflog.simnet.tokens import U64_MAX, WRAPPED_SOL, Holding, Mint, rent
from reeflog.simnet.tx import Tx

FAUCET_FUNDS = 10**17  # In lamports, and in base units of each mint.

_LOADER = "BPFLoader2111111111111111111111111111111111"
_NATIVE_LOADER = "NativeLoader1111111111111111111111111111111"


class Options(TypedDict, total=False):
    """What any of a bank's transactions takes."""

    memo: str
    payer: str  # Pays the fee and any rent, in place of the sender.
    via: str  # A program that makes the calls, so that they are inner instructions.
    fail: bool  # Ends in an instruction that fails.


class Bank:
    """Makes transactions for `chain.submit`. Amounts are in base units, and no mint means SOL.

    Where tokens move, either side may be a wallet, which stands for its associated token account,
    or a token account that exists.
    """

    def __init__(self, chain: Chain) -> None:
        if not chain.accounts.invents:
            raise Refused("this chain has a Bank already; use that one")
        self.faucet = keys.address("faucet")
        self._chain = chain
        self._accounts = accounts = chain.accounts
        self._numbers = itertools.count()
        with chain.lock:
            accounts.invents = False
            accounts.put(self.faucet, Account(keys.SYSTEM_PROGRAM, b"", lamports=FAUCET_FUNDS))
            accounts.put(keys.SYSTEM_PROGRAM, Account(_NATIVE_LOADER, b"", True, 1))
            for program in *keys.TOKEN_PROGRAMS, keys.ASSOCIATED_TOKEN_PROGRAM, keys.MEMO_PROGRAM:
                accounts.put(program, Account(_LOADER, b"", True, rent(0)))
            self._found(WRAPPED_SOL)

    def create_mint(
        self,
        label: str,
        decimals: int = 6,
        *,
        token_2022: bool = False,
        fee_bps: int = 0,
        fee_max: int = U64_MAX,
    ) -> Mint:
        """A mint at `address(label)` that has always been there. A fee makes it Token-2022's."""
        _require_range("decimals", decimals, 255)
        _require_range("fee_bps", fee_bps, 10_000)
        _require_range("fee_max", fee_max)
        program = keys.TOKEN_2022_PROGRAM if token_2022 or fee_bps else keys.TOKEN_PROGRAM
        mint = Mint(keys.address(label), decimals, program, fee_bps, fee_max)
        with self._chain.lock:
            if self._accounts.get(mint.address):
                raise Refused(f"the account {label!r} exists; give the mint another label")
            self._found(mint)
        return mint

    def balance(self, wallet: str, mint: Mint | None = None) -> int:
        """What a wallet has after all that was submitted, over all of its accounts of the mint."""
        with self._chain.lock:
            if mint is None:
                account = self._accounts.get(wallet)
                return account.lamports if account else 0
            holdings = (each.holding for each in self._accounts.owned_by(wallet).values())
            return sum(held.amount for held in holdings if held and held.mint == mint)

    def deposit(
        self,
        to: str,
        amount: int,
        mint: Mint | None = None,
        *,
        instruction: TransferKind = "TransferChecked",
        **options: Unpack[Options],
    ) -> Tx:
        """A payment from the faucet."""
        return self.pay(self.faucet, to, amount, mint, instruction=instruction, **options)

    def pay(
        self,
        sender: str,
        to: str,
        amount: int,
        mint: Mint | None = None,
        *,
        instruction: TransferKind = "TransferChecked",
        **options: Unpack[Options],
    ) -> Tx:
        """A payment. Of tokens, only one that has to create the account names the receiver."""
        return self.pay_many(sender, {to: amount}, mint, instruction=instruction, **options)

    def pay_many(
        self,
        sender: str,
        amounts: Mapping[str, int],
        mint: Mint | None = None,
        *,
        instruction: TransferKind = "TransferChecked",
        **options: Unpack[Options],
    ) -> Tx:
        """One transaction that pays each of several receivers its amount."""
        if instruction not in (known := get_args(TransferKind)):
            raise Refused(f"no instruction is named {instruction!r}; use {', '.join(known)}")
        for amount in amounts.values():
            _require_range("an amount", amount)
        if mint is None:
            steps = [programs.transfer_sol(sender, *payment) for payment in amounts.items()]
            return self._sign(sender, steps, options)
        source, owner = self._locate(sender, mint)
        steps = []
        for to, amount in amounts.items():
            account, opening = self._receive(to, mint, options.get("payer", owner))
            transfer = programs.transfer_tokens(source, account, owner, mint, amount, instruction)
            steps += [*opening, transfer]
        return self._sign(owner, steps, options)

    def mint_to(self, to: str, amount: int, mint: Mint, **options: Unpack[Options]) -> Tx:
        _require_range("an amount", amount)
        account, opening = self._receive(to, mint, options.get("payer", self.faucet))
        steps = [*opening, programs.mint_to(account, self.faucet, mint, amount)]
        return self._sign(self.faucet, steps, options)

    def burn(self, holder: str, amount: int, mint: Mint, **options: Unpack[Options]) -> Tx:
        _require_range("an amount", amount)
        account, owner = self._locate(holder, mint)
        return self._sign(owner, [programs.burn(account, owner, mint, amount)], options)

    def wrap(self, wallet: str, lamports: int, **options: Unpack[Options]) -> Tx:
        """Turn some of a wallet's SOL into wrapped SOL. Closing the account unwraps it."""
        _require_range("lamports", lamports)
        account, opening = self._receive(wallet, WRAPPED_SOL, options.get("payer", wallet))
        steps = [programs.transfer_sol(wallet, account, lamports), programs.sync_native(account)]
        return self._sign(wallet, opening + steps, options)

    def open_account(self, account: str, wallet: str, mint: Mint, **options: Unpack[Options]) -> Tx:
        """Give a wallet a token account that is not the associated one. No key names the wallet."""
        holding = Holding(mint, wallet, associated=False)
        steps = [
            programs.create_account(options.get("payer", self.faucet), account, holding),
            programs.initialize_account(account, holding),
        ]
        return self._sign(self.faucet, steps, options)

    def close_account(self, holder: str, mint: Mint, **options: Unpack[Options]) -> Tx:
        """Close a token account, whose lamports go to its owner."""
        account, owner = self._locate(holder, mint)
        return self._sign(owner, [programs.close_account(account, owner, mint)], options)

    def set_owner(self, holder: str, new_owner: str, mint: Mint, **options: Unpack[Options]) -> Tx:
        """Hand a token account over. No key names the new owner."""
        account, owner = self._locate(holder, mint)
        return self._sign(owner, [programs.set_owner(account, owner, mint, new_owner)], options)

    def _found(self, mint: Mint) -> None:
        """Put a mint and the faucet's account of it into the genesis."""
        holding = Holding(mint, self.faucet, associated=True, amount=FAUCET_FUNDS)
        wrapped = FAUCET_FUNDS if holding.is_wrapped else 0
        data = mint.pack(self.faucet, supply=FAUCET_FUNDS - wrapped)
        funded = Account.of(holding, rent(len(holding.pack())) + wrapped)
        self._accounts.put(mint.address, Account(mint.program, data, lamports=rent(len(data))))
        self._accounts.put(mint.account_of(self.faucet), funded)

    def _holding(self, address: str) -> Holding | None:
        with self._chain.lock:
            account = self._accounts.get(address)
        return account.holding if account else None

    def _locate(self, holder: str, mint: Mint) -> tuple[str, str]:
        """The token account and the owner that an address stands for."""
        held = self._holding(holder)
        return (holder, held.owner) if held else (mint.account_of(holder), holder)

    def _receive(self, to: str, mint: Mint, payer: str) -> tuple[str, list[Instruction]]:
        """The token account to pay, and what creates it if it is missing."""
        account, owner = self._locate(to, mint)
        missing = self._holding(account) is None
        return account, [programs.create_associated(payer, owner, mint)] if missing else []

    def _sign(self, sender: str, steps: Sequence[Instruction], options: Options) -> Tx:
        if unknown := options.keys() - Options.__optional_keys__:
            known = ", ".join(Options.__annotations__)
            raise Refused(f"no option is named {min(unknown)!r}; use {known}")
        payer = options.get("payer", sender)
        steps = [programs.call_through(options["via"], steps)] if "via" in options else list(steps)
        if "memo" in options:
            steps.append(programs.memo(options["memo"]))
        if options.get("fail"):
            steps.append(programs.transfer_sol(payer, payer, U64_MAX))
        with self._chain.lock:
            signature = keys.signature(f"bank {self._chain.genesis_hash} {next(self._numbers)}")
            message = Message(signature, payer, steps)
            content, _ = message.run(self._accounts)
        for key in content.keys:
            keys.raw(key)  # Refuses what is no address.
        return Tx(signature, content, script=message)


def _require_range(name: str, value: int, most: int = U64_MAX) -> None:
    if not isinstance(value, int) or not 0 <= value <= most:
        raise Refused(f"{name} is {value!r}; give a whole number from 0 to {most}")
