"""Instructions for the programs in the validator's genesis."""

import struct
from typing import NamedTuple

from solders import system_program
from solders.instruction import AccountMeta, Instruction
from solders.pubkey import Pubkey
from solders.token.associated import get_associated_token_address

TOKEN = Pubkey.from_string("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
TOKEN_2022 = Pubkey.from_string("TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb")
ASSOCIATED_TOKEN = Pubkey.from_string("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL")
MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")

RENT_LAMPORTS = 10**7  # More than any account here needs.
_MINT_BYTES = 82
_MINT_WITH_FEE_BYTES = 278
_TOKEN_ACCOUNT_BYTES = 165


def writable(key):
    return AccountMeta(key, is_signer=False, is_writable=True)


def readonly(key):
    return AccountMeta(key, is_signer=False, is_writable=False)


def signer(key):
    return AccountMeta(key, is_signer=True, is_writable=False)


def pay(source, to, lamports):
    return system_program.transfer({"from_pubkey": source, "to_pubkey": to, "lamports": lamports})


def memo(text):
    return Instruction(MEMO, text.encode(), [])


def allocate(payer, account, size, program):
    keys = {"from_pubkey": payer, "to_pubkey": account, "owner": program}
    return system_program.create_account({**keys, "lamports": RENT_LAMPORTS, "space": size})


class Mint(NamedTuple):
    address: Pubkey
    program: Pubkey = TOKEN
    decimals: int = 6
    fee_basis_points: int = 0  # Only Token-2022 has a fee.

    def create(self, authority):
        """The mint signs too."""
        size, extensions = _MINT_BYTES, []
        if self.fee_basis_points:
            fee = struct.pack("<BBBBHQ", 26, 0, 0, 0, self.fee_basis_points, 2**64 - 1)
            size, extensions = _MINT_WITH_FEE_BYTES, [self._call(fee, writable(self.address))]
        initialize = bytes([20, self.decimals, *bytes(authority), 0])
        return [
            allocate(authority, self.address, size, self.program),
            *extensions,
            self._call(initialize, writable(self.address)),
        ]

    def account(self, owner):
        """The owner's associated token account."""
        return get_associated_token_address(owner, self.address, self.program)

    def open(self, payer, owner):
        """Create the associated token account, unless it exists."""
        accounts = [AccountMeta(payer, True, True), writable(self.account(owner))]
        accounts += map(readonly, (owner, self.address, system_program.ID, self.program))
        return Instruction(ASSOCIATED_TOKEN, b"\x01", accounts)

    def open_at(self, payer, account, owner):
        """Create a token account at an address that signs. Only the data names the owner."""
        return [
            allocate(payer, account, _TOKEN_ACCOUNT_BYTES, self.program),
            self._call(bytes([18, *bytes(owner)]), writable(account), readonly(self.address)),
        ]

    def issue(self, authority, account, amount):
        data = struct.pack("<BQ", 7, amount)
        return self._call(data, writable(self.address), writable(account), signer(authority))

    def transfer(self, owner, account, amount):
        """From the owner's associated token account."""
        data = struct.pack("<BQB", 12, amount, self.decimals)
        source = writable(self.account(owner))
        return self._call(data, source, readonly(self.address), writable(account), signer(owner))

    def sync_native(self, account):
        return self._call(b"\x11", writable(account))

    def set_owner(self, owner, account, new_owner):
        return self._call(bytes([6, 2, 1, *bytes(new_owner)]), writable(account), signer(owner))

    def close(self, owner, account, refund_to):
        return self._call(b"\x09", writable(account), writable(refund_to), signer(owner))

    def _call(self, data, *accounts):
        return Instruction(self.program, data, list(accounts))


WRAPPED_SOL = Mint(Pubkey.from_string("So11111111111111111111111111111111111111112"), decimals=9)
