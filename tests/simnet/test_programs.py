"""The bank's transactions, run by the real programs in LiteSVM as well."""

import based58
import pytest
from solders.account import Account
from solders.hash import Hash
from solders.instruction import CompiledInstruction
from solders.litesvm import LiteSVM
from solders.message import MessageHeader, MessageV0
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction
from solders.transaction_metadata import FailedTransactionMetadata

from reeflog.simnet import WRAPPED_SOL, Bank, address

ANN, BOB, CAT, SIDE = map(address, ("ann", "bob", "cat", "side"))
SOL = 10**9

key = Pubkey.from_string


def signed(tx):
    whole = tx.result()["transaction"]
    message = whole["message"]
    instructions = [
        CompiledInstruction(each["programIdIndex"], data_of(each), bytes(each["accounts"]))
        for each in message["instructions"]
    ]
    compiled = MessageV0(
        MessageHeader(*message["header"].values()),
        list(map(key, message["accountKeys"])),
        Hash.from_string(message["recentBlockhash"]),
        instructions,
        [],
    )
    signatures = list(map(Signature.from_string, whole["signatures"]))
    return VersionedTransaction.populate(compiled, signatures)


def data_of(instruction):
    return based58.b58decode(instruction["data"].encode())


def story(bank, mint):
    yield bank.pay_many(bank.faucet, {ANN: SOL, BOB: SOL}, memo="for fees")
    yield bank.deposit(ANN, 100_001, mint)
    yield bank.deposit(ANN, 7, mint, instruction="Transfer")
    if mint.fee_bps:
        yield bank.deposit(ANN, 333, mint, instruction="TransferCheckedWithFee")
    yield bank.pay_many(ANN, {BOB: 150, CAT: 250}, mint, payer=bank.faucet)
    yield bank.pay(ANN, ANN, 150, mint)
    yield bank.pay(ANN, BOB, 10**7, mint)
    yield bank.pay(ANN, BOB, 1, mint, fail=True)
    yield bank.open_account(SIDE, ANN, mint)
    yield bank.mint_to(SIDE, 40, mint)
    yield bank.set_owner(SIDE, BOB, mint)
    yield bank.close_account(SIDE, mint)
    if mint != WRAPPED_SOL:  # Only a wrapped account closes with a balance.
        yield bank.burn(SIDE, 40, mint)
        yield bank.close_account(SIDE, mint)
    yield bank.set_owner(ANN, CAT, mint)
    yield bank.wrap(BOB, 5000)
    yield bank.burn(BOB, bank.balance(BOB, mint), mint)
    yield bank.close_account(BOB, mint)
    yield bank.close_account(BOB, WRAPPED_SOL)


@pytest.mark.parametrize("kind", [{}, {"token_2022": True}, {"fee_bps": 100, "fee_max": 50}, None])
def test_the_real_programs_agree_on_outcomes_inner_calls_and_account_bytes(chain, kind):
    bank = Bank(chain)
    mint = WRAPPED_SOL if kind is None else bank.create_mint("coin", **kind)
    svm = LiteSVM().with_sigverify(False).with_blockhash_check(False)
    for each in bank.faucet, mint.address, mint.account_of(bank.faucet), WRAPPED_SOL.address:
        ours = chain.account(each)
        svm.set_account(key(each), Account(ours.lamports, ours.data, key(ours.owner)))

    for tx in story(bank, mint):
        chain.submit(tx)
        chain.advance()
        real = svm.send_transaction(signed(tx))
        if isinstance(real, FailedTransactionMetadata):
            assert tx.err, real
            position, cause = real.err().index, real.err().err
            assert position == tx.err["InstructionError"][0]
            if hasattr(cause, "code"):
                assert tx.err["InstructionError"][1] == {"Custom": cause.code}
        else:
            assert tx.err is None
            groups = tx.result()["meta"]["innerInstructions"]
            assert [data_of(each) for group in groups for each in group["instructions"]] == [
                each.instruction().data for group in real.inner_instructions() for each in group
            ]
        for each in tx.keys:
            ours, theirs = chain.account(each), svm.get_account(key(each))
            if ours is None:
                assert theirs is None or not theirs.lamports
            elif not ours.executable:
                assert (ours.lamports, ours.data) == (theirs.lamports, theirs.data)
                assert ours.owner == str(theirs.owner)
