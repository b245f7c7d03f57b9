"""Transfers add up to the node's balances, whatever the real programs ran or the bytes say."""

import copy

from based58 import b58decode, b58encode

from reeflog.solana.envelope import decode_envelope
from reeflog.solana.transfers import Watched, entries, memos
from tests.fuzz.damage import damaged_bytes
from tests.solana.transfers import vm
from tests.solana.transfers.vm import ALICE, BOB, MINT, OTHER_MINT, TOKEN, TOKEN_2022, A, B, C, u64
from tests.support.transfers import assert_add_up, node_changes, stored, transfers_of

WALLETS = [Watched(ALICE, wallet=True), Watched(BOB, wallet=True)]
ASSETS = [(MINT, TOKEN_2022), (OTHER_MINT, TOKEN), (vm.WSOL, TOKEN), (vm.WSOL_2022, TOKEN_2022)]
TAGS = [0, 1, 2, 3, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, 16, 17, 18, 20, 26, 27, 38, 45, 46, 255]


def some_step(rng, chain, assets):
    """Instructions that the programs may well refuse."""
    (mint, program), (one, two) = rng.choice(assets), rng.choices([A, B, C], k=2)
    owner, other = rng.choices([ALICE, BOB], k=2)
    amount, anyone = rng.choice([0, 1, 300, 9000, 10**7]), rng.choice([other, two])
    checked = u64(amount) + (b"\6" if mint in (MINT, OTHER_MINT) else b"\11")
    part = rng.choice([b"\0", b"\1" + u64(amount)])

    def token(data, *accounts):
        return [vm.call(program, data, *accounts)]

    return rng.choice(
        [
            chain.new_account(one, owner, mint, program, extra=amount),
            [vm.pay(owner, anyone, amount)],
            [vm.pay(owner, one, amount), vm.sync(one, program)],
            [vm.sync(one, program)],
            [vm.mint_to(one, amount, mint, program)],
            [vm.close(one, anyone, owner, program)],
            [vm.set_owner(one, other, owner, program)],
            token(b"\3" + u64(amount), one, two, owner),
            token(b"\14" + checked, one, mint, two, owner),
            token(b"\17" + checked, one, mint, owner),  # BurnChecked
            token(b"\32\3\1", mint, one, ALICE, two),  # WithdrawWithheldTokensFromAccounts
            token(b"\46", one, anyone, owner),  # WithdrawExcessLamports
            token(b"\55" + part, one, anyone, owner),  # UnwrapLamports
            token(b"\xff\3\11\3" + u64(amount) + b"\3\1\11", one, two, owner, one, other, owner),
        ]
    )


def with_damaged_instructions(rng, real):
    result = copy.deepcopy(real)
    message = result["transaction"]["message"]
    calls, keys = message["instructions"], len(message["accountKeys"])
    for _ in range(rng.choice([1, 2, 8])):
        model = rng.choice(real["transaction"]["message"]["instructions"])
        data = b58decode(model["data"].encode())
        data = rng.choice([data, damaged_bytes(rng, data), bytes([rng.choice(TAGS)]) + data[1:]])
        accounts = [rng.randrange(keys + 1) for _ in range(rng.randrange(6))]
        changed = model | {
            "accounts": rng.choice([model["accounts"], accounts]),
            "data": rng.choice([b58encode(data).decode()] * 20 + ["0", "é", None]),
        }
        if rng.random() < 0.2:
            changed["programId"] = rng.choice([vm.SYSTEM, TOKEN, TOKEN_2022, vm.MEMO])
        at = rng.randint(0, len(calls))
        calls[at : at + rng.randrange(2)] = [changed]
    return result


def assert_credited(result):
    changes = node_changes(result, by="owner")
    expected = {key: str(delta) for key, delta in changes.items() if key[0] in (ALICE, BOB)}
    found = entries(decode_envelope(stored(result)), "", WALLETS)
    assert {(each.address, each.mint): each.delta for each in found} == expected


def reused_wrapped_accounts(result):
    """The assets of empty wrapped accounts that end with another mint, which envelopes omit."""
    meta = result["meta"]
    final = {each["accountIndex"]: each["mint"] for each in meta["postTokenBalances"]}
    return {
        asset
        for each in meta["preTokenBalances"]
        if each["mint"] in (vm.WSOL, vm.WSOL_2022)
        and each["uiTokenAmount"]["amount"] == "0"
        and final.get(each["accountIndex"], each["mint"]) != each["mint"]
        for asset in (each["mint"], None)
    }


def case(rng):
    chain, assets = vm.Chain(), rng.sample(ASSETS, rng.choice([1, 1, 2]))
    chain.run(*chain.new_fee_mint(100, 50), *chain.new_mint(OTHER_MINT))
    for _ in range(12):
        instructions = [vm.call(vm.MEMO, b"memo")]
        for _ in range(rng.choice([5, 20, 40])):
            if chain.accepts(*instructions, *(step := some_step(rng, chain, assets))):
                instructions += step
        real = chain.run(*instructions)
        items = transfers_of(real)
        assert_add_up(items, real)
        # The balances need not tell what was withheld, nor so what an owner then handed over.
        if not any(each["amount"] is None and each["mint"] == MINT for each in items):
            assert_add_up(items, real, by="owner")
        others = {each["mint"] for each in items if each["kind"] == "other"}
        # Nor the rent of an account of unknown size, which some withdrawals leave behind.
        is_open = any(each.data in (b"\46", b"\55\0") for each in instructions)
        allowed = {MINT, None} if is_open else {MINT}
        assert others <= allowed | reused_wrapped_accounts(real)
        assert_add_up(transfers_of(real, old=True), real)
        assert_credited(real)
        yield "partly other" if others else "explained"
        for _ in range(3):
            result = with_damaged_instructions(rng, real)
            for old in False, True:
                assert_add_up(transfers_of(result, old), result)
            assert_credited(result)
            memos(decode_envelope(stored(result)))
            yield "damaged"


def test_transfers(fuzz):
    fuzz(case, 4, reaches=["explained", "damaged"])
