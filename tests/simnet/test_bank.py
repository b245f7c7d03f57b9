import base64
import random
from contextlib import suppress

import pytest
from solders.pubkey import Pubkey
from solders.rpc import responses
from solders.token.associated import get_associated_token_address
from solders.token.state import TokenAccount

from reeflog.base.errors import Refused
from reeflog.simnet import PROGRAM, WRAPPED_SOL, Bank, address
from reeflog.simnet.keys import TOKEN_2022_PROGRAM, TOKEN_PROGRAM
from tests.simnet.support import WHOLE, code, listed, post, request, result

ANN, BOB, CAT, SIDE = map(address, ("ann", "bob", "cat", "side"))
SOL = 10**9
OWNED = "getTokenAccountsByOwner"


@pytest.fixture
def bank(chain):
    return Bank(chain)


@pytest.fixture
def usd(bank):
    return bank.create_mint("usd")


@pytest.fixture
def taxed(bank):
    return bank.create_mint("taxed", 2, fee_bps=100, fee_max=50)


def owned(node, wallet, wanted, **config):
    return [row["pubkey"] for row in result(node, OWNED, wallet, wanted, config)["value"]]


def test_associated_addresses_are_the_real_ones(usd, taxed):
    for mint in usd, taxed:
        for wallet in map(address, "abcdefghijklmnop"):
            seeds = map(Pubkey.from_string, (wallet, mint.address, mint.program))
            assert mint.account_of(wallet) == str(get_associated_token_address(*seeds))


def test_only_the_first_token_deposit_names_the_wallet(chain, node, bank, usd):
    first = chain.submit(bank.deposit(ANN, 5, usd))
    later = chain.submit(bank.deposit(ANN, 7, usd, memo="inv-7"))
    opening = chain.submit(bank.open_account(SIDE, ANN, usd))
    aside = chain.submit(bank.deposit(SIDE, 9, usd))
    chain.finalize()
    assert listed(node, ANN) == [first.signature]
    rows = result(node, "getSignaturesForAddress", usd.account_of(ANN))
    assert [row["memo"] for row in rows] == ["[5] inv-7", None]
    for tx in first, later, opening, aside:
        assert ANN in [each["owner"] for each in tx.result()["meta"]["postTokenBalances"]]
    assert bank.balance(ANN, usd) == 21


def test_a_transfer_fee_is_rounded_up_and_capped(chain, bank, taxed):
    chain.submit(bank.pay_many(bank.faucet, {ANN: 101, BOB: 10_000}, taxed))
    assert (bank.balance(ANN, taxed), bank.balance(BOB, taxed)) == (99, 9950)


def test_a_failed_payment_costs_only_its_fee(chain, bank, usd):
    chain.submit(bank.deposit(ANN, SOL))
    overdrawn = chain.submit(bank.pay(ANN, BOB, 2 * SOL))
    doomed = chain.submit(bank.deposit(BOB, 5, usd, fail=True))
    assert overdrawn.err == {"InstructionError": [0, {"Custom": 1}]}
    assert doomed.err == {"InstructionError": [2, {"Custom": 1}]}
    assert (bank.balance(ANN), bank.balance(BOB), bank.balance(BOB, usd)) == (SOL - 5000, 0, 0)


def test_accounts_are_served_as_of_the_commitment(chain, node, bank, usd, taxed):
    chain.submit(bank.deposit(ANN, SOL))
    chain.submit(bank.deposit(ANN, 5, usd))
    chain.finalize()
    chain.submit(bank.deposit(ANN, 100, taxed))
    chain.submit(bank.set_owner(ANN, BOB, usd))
    chain.advance()
    chain.submit(bank.deposit(ANN, 1))  # In no block yet.

    def read(commitment):
        keys = [ANN, usd.account_of(ANN), CAT]
        reply = result(node, "getMultipleAccounts", keys, {"commitment": commitment})
        wallet, tokens, nobody = reply["value"]
        held = TokenAccount.from_bytes(base64.b64decode(tokens["data"][0]))
        return wallet["lamports"], str(held.owner), held.amount, nobody

    assert read("finalized") == (SOL, ANN, 5, None)
    assert read("confirmed") == (SOL - 5000, BOB, 5, None)
    classic, newer = {"programId": TOKEN_PROGRAM}, {"programId": TOKEN_2022_PROGRAM}
    assert (owned(node, ANN, classic), owned(node, ANN, newer)) == ([usd.account_of(ANN)], [])
    assert owned(node, ANN, classic, commitment="confirmed") == []
    assert owned(node, ANN, newer, commitment="confirmed") == [taxed.account_of(ANN)]
    assert owned(node, BOB, {"mint": usd.address}, commitment="confirmed") == [usd.account_of(ANN)]
    assert owned(node, BOB, {"mint": taxed.address}, commitment="confirmed") == []
    assert code(node, OWNED, ANN, classic, {"minContextSlot": chain.slot}) == -32016
    for wrong in {}, {"programId": PROGRAM}, {"mint": CAT}:
        assert code(node, OWNED, ANN, wrong) == -32602


def test_replies_have_the_shapes_of_a_real_node(chain, node, bank, taxed):
    tx = chain.submit(bank.deposit(ANN, 100, taxed, memo="é", via=PROGRAM))
    chain.finalize()
    config = {"encoding": "base64", "dataSlice": {"offset": 0, "length": 32}}
    by_mint = OWNED, ANN, {"mint": taxed.address}, config
    calls = ("getTransaction", tx.signature, WHOLE), ("getBlockTime", tx.slot), by_mint
    for method, *params in *calls, ("minimumLedgerSlot",):
        kind = getattr(responses, f"{method[0].upper()}{method[1:]}Resp")
        body = post(node, request(method, *params)).body.decode()
        assert isinstance(kind.from_json(body), kind), body
    [row] = result(node, *by_mint)["value"]
    assert str(Pubkey(base64.b64decode(row["account"]["data"][0]))) == taxed.address
    assert result(node, "getBlockTime", tx.slot) == tx.result()["blockTime"]
    assert code(node, "getBlockTime", chain.slot + 1) == -32004


def test_a_payment_that_lands_again_runs_against_what_is_left(chain, bank, usd):
    chain.submit(bank.deposit(ANN, 5, usd))
    chain.advance()
    later = chain.submit(bank.deposit(ANN, 7, usd))
    chain.fork(reland=0)
    assert later.err == {"InstructionError": [0, "InvalidAccountData"]}
    assert bank.balance(ANN, usd) == 0


@pytest.mark.parametrize("seed", range(4))
def test_each_balance_starts_where_the_last_ended(chain, node, bank, usd, taxed, seed):
    luck = random.Random(seed)
    chain.finality_lag = 3
    chain.submit(bank.pay_many(bank.faucet, {ANN: SOL, BOB: SOL}))
    chain.finalize()
    chain.advance(20)
    for step in range(120):
        one, other = luck.sample([ANN, BOB, CAT], 2)
        mint, amount = luck.choice([usd, taxed, WRAPPED_SOL]), luck.randrange(500)
        make, *arguments = luck.choice(
            [
                (bank.deposit, one, SOL),
                (bank.deposit, one, amount, mint),
                (bank.pay, one, other, amount, mint),
                (bank.wrap, one, amount),
                (bank.burn, one, amount, mint),
                (bank.close_account, one, mint),
                (bank.set_owner, one, other, mint),
                (bank.open_account, address(f"side {step}"), one, mint),
            ]
        )
        with suppress(Refused):  # One wallet starts with no SOL, and nothing repeats twice.
            chain.submit(make(*arguments))
            if step % 20 == 19:
                chain.repeat_as_failed(luck.choice(chain.truth()))
        if luck.random() < 0.1:
            chain.fork(reland=0.7)
        elif luck.random() < 0.03:
            chain.roll_back(chain.slot - 5)
        chain.advance(luck.randrange(2))
    chain.finalize()

    last, checked = {}, 0
    for slot in result(node, "getBlocks", 950):
        for tx in result(node, "getBlock", slot, WHOLE)["transactions"][1:]:
            before, after = balances(tx, "pre"), balances(tx, "post")
            assert before == {key: last.get(key, before[key]) for key in before}
            assert sum(tx["meta"]["preBalances"]) - tx["meta"]["fee"] == sum(
                tx["meta"]["postBalances"]
            )
            last |= after
            checked += 1
    assert checked > 40
    for wallet in ANN, BOB, CAT:
        assert last[wallet][0] == bank.balance(wallet)


def balances(tx, when):
    meta = tx["meta"]
    tokens = {each.pop("accountIndex"): each for each in meta[f"{when}TokenBalances"]}
    keys = enumerate(tx["transaction"]["message"]["accountKeys"])
    return {key: (meta[f"{when}Balances"][at], tokens.get(at)) for at, key in keys}


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda bank: bank.pay(ANN, BOB, 1), "cannot pay the fee"),
        (lambda bank: bank.deposit("ann", 1), "not an address"),
        (lambda bank: bank.deposit(ANN, 1.5), "whole number"),
        (lambda bank: bank.deposit(ANN, -1), "whole number"),
        (lambda bank: bank.deposit(ANN, 1, note="x"), "no option is named 'note'"),
        (lambda bank: bank.deposit(ANN, 1, instruction="Send"), "no instruction is named"),
        (lambda bank: bank.pay_many(ANN, {address(str(n)): 1 for n in range(255)}), "256 keys"),
        (lambda bank: [bank.create_mint("twice") for _ in range(2)], "another label"),
    ],
)
def test_a_mistake_is_refused_by_name(bank, mistake, cause):
    with pytest.raises(Refused, match=cause):
        mistake(bank)
