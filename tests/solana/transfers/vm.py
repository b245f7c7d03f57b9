"""The real System, Token and Token-2022 programs, in LiteSVM, with replies as a node gives them."""

import struct

from based58 import b58encode
from solders.account import Account
from solders.instruction import AccountMeta, Instruction
from solders.litesvm import LiteSVM
from solders.message import Message
from solders.pubkey import Pubkey
from solders.transaction import Transaction
from solders.transaction_metadata import FailedTransactionMetadata

from tests.support.content import address, header

SYSTEM = "11111111111111111111111111111111"
TOKEN = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
TOKEN_2022 = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
ASSOCIATED = "ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL"
MEMO = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr"
WSOL = "So11111111111111111111111111111111111111112"
WSOL_2022 = "9pan9bMn5HatX4EJdBwg9VgCa7Uz5HL8N1m5D3NdXejP"
NAMED = ALICE, BOB, MINT, OTHER_MINT, A, B, C = [address(number) for number in range(40, 47)]
key = Pubkey.from_string


def u64(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def call(program, data, *accounts):
    """Signatures are not checked, so each of the accounts named above signs."""
    metas = [AccountMeta(key(each), each in NAMED, is_writable=True) for each in accounts]
    return Instruction(key(program), data, metas)


def pay(source, destination, lamports):
    return call(SYSTEM, b"\2\0\0\0" + u64(lamports), source, destination)


def send(source, destination, amount, owner=ALICE):
    return call(TOKEN, b"\3" + u64(amount), source, destination, owner)


def send_2022(source, destination, amount, owner=ALICE):
    return call(TOKEN_2022, b"\14" + u64(amount) + b"\6", source, MINT, destination, owner)


def close(account, destination, owner=ALICE, program=TOKEN):
    return call(program, b"\11", account, destination, owner)


def set_owner(account, owner, former=ALICE, program=TOKEN):
    return call(program, b"\6\2\1" + bytes(key(owner)), account, former)


def sync(account, program=TOKEN):
    return call(program, b"\21", account)


def mint_to(account, amount, mint=MINT, program=TOKEN):
    return call(program, b"\7" + u64(amount), mint, account, ALICE)


def associated(owner, mint, program=TOKEN):
    """The account, and the instruction that creates it."""
    seeds = [bytes(key(each)) for each in (owner, program, mint)]
    account = str(Pubkey.find_program_address(seeds, key(ASSOCIATED))[0])
    return account, call(ASSOCIATED, b"", ALICE, account, owner, mint, SYSTEM, program)


class Chain:
    def __init__(self):
        self.vm = LiteSVM().with_sigverify(False).with_transaction_history(0)
        for wallet in ALICE, BOB:
            self.vm.airdrop(key(wallet), 10**10)
        native = bytes(44) + b"\11\1" + bytes(36)  # Nine decimals, and initialized.
        for mint, program in (WSOL, TOKEN), (WSOL_2022, TOKEN_2022):
            self.vm.set_account(key(mint), Account(10**9, native, key(program)))

    def rent(self, space):
        return self.vm.minimum_balance_for_rent_exemption(space)

    def create(self, account, space, program, extra=0):
        data = bytes(4) + u64(self.rent(space) + extra, space) + bytes(key(program))
        return call(SYSTEM, data, ALICE, account)

    def new_mint(self, mint=MINT):
        return [self.create(mint, 82, TOKEN), _initialize_mint(mint, TOKEN)]

    def new_fee_mint(self, basis_points, cap):
        authority = b"\1" + bytes(key(ALICE))
        config = b"\32\0" + authority * 2 + struct.pack("<HQ", basis_points, cap)
        return [
            self.create(MINT, 278, TOKEN_2022),
            call(TOKEN_2022, config, MINT),
            _initialize_mint(MINT, TOKEN_2022),
        ]

    def new_account(self, account, owner, mint=MINT, program=TOKEN, extra=0):
        space = 178 if program == TOKEN_2022 else 165
        initialize = call(program, b"\22" + bytes(key(owner)), account, mint)
        return [self.create(account, space, program, extra), initialize]

    def accepts(self, *instructions):
        outcome = self.vm.simulate_transaction(
            Transaction.new_unsigned(self._message(instructions))
        )
        return not isinstance(outcome, FailedTransactionMetadata)

    def run(self, *instructions, fails=False):
        message = self._message(instructions)
        keys, counts = message.account_keys, message.header
        before = self._balances("pre", keys)
        outcome = self.vm.send_transaction(Transaction.new_unsigned(message))
        assert isinstance(outcome, FailedTransactionMetadata) == fails, outcome
        groups = (outcome.meta() if fails else outcome).inner_instructions()
        meta = {
            "err": {"InstructionError": [0, {"Custom": 1}]} if fails else None,
            "fee": 5000 * counts.num_required_signatures,
            "innerInstructions": [
                {"index": index, "instructions": [_compiled(each.instruction()) for each in group]}
                for index, group in enumerate(groups)
            ],
        }
        compiled = {
            "accountKeys": [str(each) for each in keys],
            "header": header(
                counts.num_required_signatures,
                counts.num_readonly_signed_accounts,
                counts.num_readonly_unsigned_accounts,
            ),
            "instructions": [_compiled(each) for each in message.instructions],
        }
        return {
            "transaction": {"signatures": ["signature"], "message": compiled},
            "meta": meta | before | self._balances("post", keys),
        }

    def _message(self, instructions):
        return Message.new_with_blockhash(instructions, key(ALICE), self.vm.latest_blockhash())

    def _balances(self, side, keys):
        accounts = [self.vm.get_account(each) for each in keys]
        tokens = []
        for index, account in enumerate(accounts):
            if account and account.lamports and str(account.owner) in (TOKEN, TOKEN_2022):
                data = account.data
                if len(data) == 165 or data[165:166] == b"\2":
                    mint, owner = Pubkey(data[:32]), Pubkey(data[32:64])
                    amount = str(int.from_bytes(data[64:72], "little"))
                    decimals = 9 if str(mint) in (WSOL, WSOL_2022) else 6
                    tokens.append(
                        {"accountIndex": index, "mint": str(mint), "owner": str(owner)}
                        | {"uiTokenAmount": {"amount": amount, "decimals": decimals}}
                    )
        lamports = [account.lamports if account else 0 for account in accounts]
        return {f"{side}Balances": lamports, f"{side}TokenBalances": tokens}


def _initialize_mint(mint, program):
    return call(program, b"\24\6" + bytes(key(ALICE)) + b"\0", mint)


def _compiled(instruction):
    return {
        "programIdIndex": instruction.program_id_index,
        "accounts": list(instruction.accounts),
        "data": b58encode(instruction.data).decode(),
    }
