"""Each kind of transfer, from what the real programs did."""

import json

import msgspec
import pytest
from solders.pubkey import Pubkey
from solders.rent import Rent

from reeflog.solana.envelope import decode_envelope, with_every_key
from reeflog.solana.transfers import Watched, balances, entries, memos, transfers
from tests.solana.transfers.vm import (
    ALICE,
    BOB,
    MEMO,
    MINT,
    OTHER_MINT,
    SYSTEM,
    TOKEN,
    TOKEN_2022,
    WSOL,
    WSOL_2022,
    A,
    B,
    C,
    Chain,
    associated,
    call,
    close,
    key,
    mint_to,
    pay,
    send,
    send_2022,
    set_owner,
    sync,
    u64,
)
from tests.support.transfers import assert_add_up, stored, transfers_of

RENT = 2039280
WALLETS = [Watched(ALICE, "alice", wallet=True), Watched(BOB, wallet=True)]


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def tokens(chain):
    """Alice has 500 tokens in A, and Bob has none in B."""
    accounts = chain.new_account(A, ALICE) + chain.new_account(B, BOB)
    chain.run(*chain.new_mint(), *accounts, mint_to(A, 500))
    return chain


@pytest.fixture
def taxed(chain):
    """The same with 100,000 tokens, whose fee is 1% and at most 50."""
    accounts = [
        *chain.new_account(A, ALICE, program=TOKEN_2022),
        *chain.new_account(B, BOB, program=TOKEN_2022),
    ]
    chain.run(*chain.new_fee_mint(100, 50), *accounts, mint_to(A, 100_000, program=TOKEN_2022))
    return chain


def told(result, *keys):
    """The transfers after the fee, once they are seen to add up."""
    items = transfers_of(result)
    assert_add_up(items, result)
    assert_add_up(items, result, by="owner")
    assert_add_up(transfers_of(result, old=True), result)
    assert (items[0]["kind"], items[0]["from"], items[0]["to"]) == ("fee", ALICE, None)
    keys = keys or ("kind", "mint", "amount", "from", "to")
    return [tuple(item[each] for each in keys) for item in items[1:]]


def credited(result, watched=WALLETS, old=False):
    found = entries(decode_envelope(stored(result, old)), "SIG", watched)
    return {(each.address, each.mint): each.delta for each in found if each.mint}


def test_a_deposit_with_every_key_in_sorted_order(taxed):
    result = taxed.run(call(MEMO, "inv-7 ü".encode()), send_2022(A, B, 1000))
    envelope = decode_envelope(stored(result))
    asset = {"mint": MINT, "decimals": 6}
    expected = [
        [{"id": f"SIG:{BOB}:{MINT}", "address": BOB, "label": "bob", "delta": "990"} | asset],
        {"kind": "transfer", "amount": "1000", "withheld": "10", "outer": 1, "inner_index": None}
        | {"from": ALICE, "from_account": A, "to": BOB, "to_account": B}
        | asset,
    ]
    found = [entries(envelope, "SIG", [Watched(BOB, "bob", True)]), transfers(envelope)[1]]
    assert msgspec.json.encode(found).decode() == json.dumps(
        expected, sort_keys=True, separators=(",", ":")
    )
    assert memos(envelope) == ["inv-7 ü"]


def test_a_failed_transaction_has_only_its_fee(tokens):
    result = tokens.run(pay(ALICE, BOB, 7), send(A, B, 501), call(MEMO, b"\xff"), fails=True)
    envelope = decode_envelope(stored(result))
    assert told(result) == []
    [entry] = entries(envelope, "SIG", WALLETS)
    assert (entry.id, entry.decimals) == (f"SIG:{ALICE}:SOL", 9)
    assert int(entry.delta) == -result["meta"]["fee"]
    assert memos(envelope) == ["\ufffd"]


def test_sol_from_seeds_and_nonces(chain):
    derived = str(Pubkey.create_with_seed(key(BOB), "seed", key(SYSTEM)))
    seed, owner = u64(4) + b"seed", bytes(32)
    hashes = "SysvarRecentB1ockHashes11111111111111111111"
    sysvars = hashes, "SysvarRent111111111111111111111111111111111"
    create = b"\3\0\0\0" + bytes(key(BOB)) + seed + u64(10**7, 0) + owner
    result = chain.run(
        call(SYSTEM, create, ALICE, derived, BOB),
        call(SYSTEM, b"\13\0\0\0" + u64(5) + seed + owner, derived, BOB, ALICE),
        chain.create(A, 80, SYSTEM, extra=9),
        call(SYSTEM, b"\6\0\0\0" + bytes(key(ALICE)), A, *sysvars),
        call(SYSTEM, b"\5\0\0\0" + u64(9), A, BOB, *sysvars, ALICE),
    )
    assert told(result, "amount", "from", "to", "outer") == [
        ("10000000", ALICE, derived, 0),
        ("5", derived, ALICE, 1),
        (str(chain.rent(80) + 9), ALICE, A, 2),
        ("9", A, BOB, 4),
    ]


def test_minting_and_burning_checked_or_not(tokens):
    result = tokens.run(
        mint_to(B, 1),
        call(TOKEN, b"\16" + u64(2) + b"\6", MINT, B, ALICE),
        call(TOKEN, b"\10" + u64(3), A, MINT, ALICE),
        call(TOKEN, b"\17" + u64(4) + b"\6", A, MINT, ALICE),
    )
    assert told(result) == [
        ("mint", MINT, "1", None, BOB),
        ("mint", MINT, "2", None, BOB),
        ("burn", MINT, "3", ALICE, None),
        ("burn", MINT, "4", ALICE, None),
    ]


def test_inner_transfers_come_in_the_order_run(tokens):
    account, create = associated(BOB, MINT)
    result = tokens.run(pay(ALICE, BOB, 1), create, send(A, account, 2))
    assert told(result, "amount", "to", "outer", "inner_index") == [
        ("1", BOB, 0, None),
        (str(RENT), account, 1, 1),
        ("2", BOB, 2, None),
    ]


def test_an_account_that_lives_within_the_transaction_has_its_owner(tokens):
    result = tokens.run(
        *tokens.new_account(C, BOB), send(A, C, 5), send(C, A, 5, BOB), close(C, BOB, BOB)
    )
    assert told(result) == [
        ("transfer", None, str(RENT), ALICE, C),
        ("transfer", MINT, "5", ALICE, BOB),
        ("transfer", MINT, "5", BOB, ALICE),
        ("close", None, str(RENT), C, BOB),
    ]
    assert credited(result) == {}


@pytest.mark.parametrize("mint", [MINT, OTHER_MINT])
def test_an_account_reopened_for_someone_else(tokens, mint):
    tokens.run(*tokens.new_mint(OTHER_MINT))
    reopen = tokens.new_account(A, BOB, mint)
    result = tokens.run(send(A, B, 500), close(A, BOB), *reopen, mint_to(A, 500, mint))
    assert told(result) == [
        ("transfer", MINT, "500", ALICE, BOB),
        ("close", None, str(RENT), A, BOB),
        ("transfer", None, str(RENT), ALICE, A),
        ("mint", mint, "500", None, BOB),
    ]
    to_bob = {(BOB, MINT): "1000"} if mint == MINT else {(BOB, MINT): "500", (BOB, mint): "500"}
    assert credited(result) == {(ALICE, MINT): "-500"} | to_bob


def test_a_change_of_owner_moves_the_whole_balance(tokens):
    result = tokens.run(set_owner(A, BOB))
    [state] = decode_envelope(stored(result)).token_state
    assert (state.former_owner, state.authority, state.amount) == (ALICE, BOB, "500")
    assert told(result) == [("owner", MINT, "500", ALICE, BOB)]
    assert credited(result) == {(ALICE, MINT): "-500", (BOB, MINT): "500"}
    assert credited(result, [Watched(A), Watched(ALICE)]) == {}
    # Release 1.0 did not store the amount.
    assert credited(result, old=True) == {(ALICE, MINT): None, (BOB, MINT): None}
    assert transfers_of(result, old=True)[1]["amount"] is None


@pytest.mark.parametrize("old", [False, True])
def test_a_change_of_owner_between_two_transfers(tokens, old):
    result = tokens.run(send(A, B, 100), set_owner(A, BOB), send(A, B, 1, BOB))
    assert [(each["amount"], each["from"]) for each in transfers_of(result, old)[1:]] == [
        ("100", ALICE),
        ("400", ALICE),
        ("1", BOB),
    ]
    assert credited(result, old=old) == {(ALICE, MINT): "-500", (BOB, MINT): "500"}


def test_a_batch_is_read_part_by_part(tokens):
    parts = b"\3\11\3" + u64(500) + b"\3\1\11"
    result = tokens.run(call(TOKEN, b"\xff" + parts, A, B, ALICE, A, BOB, ALICE))
    assert told(result) == [
        ("transfer", MINT, "500", ALICE, BOB),
        ("close", None, str(RENT), A, BOB),
    ]


def test_excess_lamports_are_what_the_account_lost(tokens):
    result = tokens.run(pay(ALICE, A, 70), call(TOKEN, b"\46", A, BOB, ALICE))
    assert told(result)[1:] == [("transfer", None, "70", A, BOB)]


def test_fees_that_are_stated_implied_or_not_charged(taxed):
    stated = call(TOKEN_2022, b"\32\1" + u64(300) + b"\6" + u64(3), A, MINT, B, ALICE)
    result = taxed.run(stated, send_2022(A, B, 9000), send_2022(A, B, 9000), send_2022(A, A, 500))
    assert told(result, "withheld") == [("3",), ("50",), ("50",), ("0",)]


def test_fees_that_the_balances_do_not_separate_are_not_guessed(taxed):
    result = taxed.run(send_2022(A, B, 1000), send_2022(A, B, 9000))
    assert told(result, "kind", "amount", "withheld", "from") == [
        ("transfer", "1000", None, ALICE),
        ("transfer", "9000", None, ALICE),
        ("other", "60", "0", BOB),
    ]


@pytest.mark.parametrize("reopened", [False, True])
def test_undivided_fees_of_a_closed_account_are_its_last_owners(taxed, reopened):
    result = taxed.run(
        *taxed.new_account(C, BOB, program=TOKEN_2022),
        send_2022(A, C, 1000),
        send_2022(A, C, 9000),
        call(TOKEN_2022, b"\10" + u64(9940), C, MINT, BOB),  # Burn
        call(TOKEN_2022, b"\32\4", MINT, C),  # HarvestWithheldTokensToMint
        close(C, BOB, BOB, TOKEN_2022),
        *taxed.new_account(C, ALICE, program=TOKEN_2022) * reopened,
    )
    assert told(result)[-1] == ("other", MINT, "60", BOB, None)


def test_a_fee_that_leaves_a_reopened_account_empty(taxed):
    taxed.run(*taxed.new_account(C, ALICE, WSOL, extra=5))
    reopen = taxed.new_account(C, BOB, program=TOKEN_2022)
    result = taxed.run(close(C, ALICE), *reopen, send_2022(A, C, 1))
    assert told(result, "kind", "amount", "withheld", "to")[-1] == ("transfer", "1", "1", BOB)


def test_a_change_of_owner_moves_what_is_left_after_the_fee(taxed):
    result = taxed.run(send_2022(A, B, 1000), set_owner(B, ALICE, BOB, TOKEN_2022))
    assert told(result)[1] == ("owner", MINT, "990", BOB, ALICE)


def test_withheld_fees_are_withdrawn_from_no_balance(taxed):
    taxed.run(send_2022(A, B, 1000))
    result = taxed.run(call(TOKEN_2022, b"\32\3\1", MINT, A, ALICE, B))
    assert told(result) == [("transfer", MINT, "10", None, ALICE)]


def wrapping(kind, amount, account, mint=WSOL):
    if kind == "wrap":
        return [(kind, None, amount, account, None), (kind, mint, amount, None, ALICE)]
    return [(kind, mint, amount, ALICE, None), (kind, None, amount, None, account)]


@pytest.mark.parametrize("lamports_per_byte", [6960, 696])
@pytest.mark.parametrize("closed", [False, True])
def test_sol_is_wrapped_as_an_account_is_created(chain, lamports_per_byte, closed):
    chain.vm.set_rent(Rent(lamports_per_byte, 1.0, 50))
    chain.run(*chain.new_account(B, BOB, WSOL))
    rent, ending = chain.rent(165), [close(A, ALICE)] * closed
    result = chain.run(*chain.new_account(A, ALICE, WSOL, extra=10**8), send(A, B, 10**8), *ending)
    assert told(result) == [
        ("transfer", None, str(rent + 10**8), ALICE, A),
        *wrapping("wrap", "100000000", A),
        ("transfer", WSOL, "100000000", ALICE, BOB),
        *[("close", None, str(rent), A, ALICE)] * closed,
    ]


@pytest.mark.parametrize(("program", "mint"), [(TOKEN, WSOL), (TOKEN_2022, WSOL_2022)])
def test_sol_is_wrapped_by_syncing_and_unwrapped_by_closing(chain, program, mint):
    account, create = associated(ALICE, mint, program)
    chain.run(create, pay(ALICE, account, 30))
    rent = chain.vm.get_balance(key(account)) - 30
    result = chain.run(pay(ALICE, account, 70), sync(account, program))
    assert told(result)[1:] == wrapping("wrap", "100", account, mint)
    found = entries(decode_envelope(stored(result)), "SIG", [Watched(account)])
    assert [(each.mint, each.delta) for each in found] == [(None, "-30"), (mint, "100")]
    assert told(chain.run(close(account, BOB, program=program))) == [
        *wrapping("unwrap", "100", account, mint),
        ("close", None, str(rent + 100), account, BOB),
    ]


@pytest.mark.parametrize(
    ("program", "mint", "lamports_per_byte"), [(TOKEN, WSOL, 696), (TOKEN_2022, WSOL_2022, 6960)]
)
def test_sol_that_was_paid_in_earlier_is_not_both_sent_and_closed(
    chain, program, mint, lamports_per_byte
):
    chain.vm.set_rent(Rent(lamports_per_byte, 1.0, 50))
    accounts = chain.new_account(A, ALICE, mint, program) + chain.new_account(B, BOB, mint, program)
    chain.run(*accounts, pay(ALICE, A, 300))
    rent = chain.vm.get_balance(key(A)) - 300
    sent = call(program, b"\14" + u64(300) + b"\11", A, mint, B, ALICE)
    assert told(chain.run(sync(A, program), sent, close(A, BOB, program=program))) == [
        *wrapping("wrap", "300", A, mint),
        ("transfer", mint, "300", ALICE, BOB),
        ("close", None, str(rent), A, BOB),
    ]


def test_an_empty_wrapped_account_that_is_reopened_for_another_mint_still_adds_up(tokens):
    tokens.run(close(B, BOB, BOB), *tokens.new_account(B, BOB, WSOL))
    tokens.run(*tokens.new_account(C, ALICE, WSOL))
    emptied = [pay(ALICE, C, 7), sync(C), send(C, B, 7), close(C, ALICE)]
    result = tokens.run(*emptied, *tokens.new_account(C, ALICE))
    assert told(result)[-2:] == [
        ("other", None, "7", ALICE, None),
        ("other", WSOL, "7", None, None),
    ]
    assert credited(result) == {(BOB, WSOL): "7"}


def test_a_change_of_owner_moves_nothing_that_is_wrapped_after_it(chain):
    chain.run(*chain.new_account(A, BOB, WSOL_2022, TOKEN_2022, extra=100), pay(ALICE, A, 1))
    result = chain.run(set_owner(A, ALICE, BOB, TOKEN_2022), sync(A, TOKEN_2022))
    handover = ("owner", WSOL_2022, "100", BOB, ALICE)
    assert told(result) == [handover, *wrapping("wrap", "1", A, WSOL_2022)]


def test_sol_that_was_paid_in_earlier_is_wrapped_by_the_first_sync(chain):
    chain.run(*chain.new_account(A, ALICE, WSOL_2022, TOKEN_2022), pay(ALICE, A, 300))
    synced, given = sync(A, TOKEN_2022), set_owner(A, BOB, ALICE, TOKEN_2022)
    items = told(chain.run(synced, given, pay(ALICE, A, 9), synced))
    assert [item for item in items if item[1] == WSOL_2022] == [
        ("wrap", WSOL_2022, "300", None, ALICE),
        ("owner", WSOL_2022, "300", ALICE, BOB),
        ("wrap", WSOL_2022, "9", None, BOB),
    ]


def test_a_wrap_that_was_overestimated_takes_nothing_from_a_smaller_one(tokens):
    excess = call(TOKEN, b"\46", B, BOB, BOB)
    result = tokens.run(
        *tokens.new_account(C, ALICE, WSOL, extra=3),
        *(excess, pay(ALICE, B, 1000), excess),  # The balances do not tell these two apart.
        *(close(B, C, BOB), sync(C)),
    )
    assert [item for item in told(result) if item[1] == WSOL] == [
        ("wrap", WSOL, "3", None, ALICE),
        ("wrap", WSOL, str(RENT), None, ALICE),
    ]


def test_lamports_are_unwrapped_in_part_and_then_in_whole(chain):
    chain.run(*chain.new_account(A, ALICE, WSOL, extra=100))
    part, rest = (call(TOKEN, b"\55" + data, A, BOB, ALICE) for data in (b"\1" + u64(30), b"\0"))
    expected = wrapping("unwrap", "30", BOB) + wrapping("unwrap", "70", BOB)
    assert told(chain.run(part, rest)) == expected


def test_what_no_instruction_explains_is_other(tokens):
    result = tokens.run(pay(ALICE, BOB, 7), pay(ALICE, A, 8), send(A, B, 9), set_owner(B, A, BOB))
    result["transaction"]["message"]["instructions"] = []
    items = transfers_of(result)
    assert_add_up(items, result)
    assert_add_up(items, result, by="owner")
    assert {(each["mint"], each["amount"]) for each in items if each["kind"] == "other"} == {
        (None, "7"),
        (None, "8"),
        (MINT, "9"),
    }
    assert {each["from"] for each in items if each["kind"] == "other"} == {ALICE}


def test_each_balance_begins_where_the_last_one_ended(tokens):
    results = [
        tokens.run(send(A, B, 100)),
        tokens.run(pay(ALICE, A, 5), pay(BOB, ALICE, 0)),
        tokens.run(set_owner(A, BOB)),
        tokens.run(set_owner(A, ALICE, BOB), send(B, A, 1, BOB)),
    ]
    chains = {}
    for result in results:
        for each in balances(decode_envelope(stored(result)), WALLETS):
            links = chains.setdefault((each.address, each.account, each.mint), [])
            links.append((each.before, each.after))
    assert chains[ALICE, A, MINT] == [(500, 400), (400, 400), (400, 0), (0, 401)]
    assert chains[BOB, A, MINT] == [(0, 400), (400, 0)]
    assert chains[BOB, BOB, None] == [(10**10, 10**10)] * 2


def test_an_envelope_of_release_1_0_has_null_for_what_it_lacks(tokens):
    result = tokens.run(send(A, B, 1))
    assert with_every_key(stored(result)) == stored(result)
    old = json.loads(with_every_key(stored(result, old=True)))
    assert old["compute_units"] is old["accounts"][0]["lamports"] is None
    assert {(each["decimals"], each["former_owner"]) for each in old["token_changes"]} == {
        (None, None)
    }


def test_nothing_is_said_without_the_nodes_token_balances(tokens):
    result = tokens.run(send(A, B, 1))
    result["meta"]["preTokenBalances"] = None
    envelope = decode_envelope(stored(result))
    assert transfers(envelope) is entries(envelope, "SIG", WALLETS) is None


def test_padding_hides_no_transfer_and_a_long_memo_is_whole(chain):
    padded = call(SYSTEM, bytes(4) + u64(10**7, 0) + bytes(32) + b"\7" * 300, ALICE, A)
    result = chain.run(padded, call(MEMO, b"\0\0" + b"long " * 60))
    assert told(result) == [("transfer", None, "10000000", ALICE, A)]
    assert memos(decode_envelope(stored(result))) == ["\0\0" + "long " * 60]
