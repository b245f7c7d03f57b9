import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reeflog.solana.envelope import build_envelope
from tests.support.content import (
    MINT,
    OTHER,
    PAYER,
    PROGRAM,
    TOKEN_PROGRAM,
    address,
    call,
    envelope_of,
    header,
    parse,
    reply,
)

U64_MAX = 2**64 - 1
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
amounts = st.sampled_from([0, 1, 2**53 + 1, U64_MAX])


def balance(index, amount, mint=MINT, owner=PAYER):
    return {
        "accountIndex": index,
        "mint": mint,
        "owner": owner,
        "programId": TOKEN_PROGRAM,
        "uiTokenAmount": {"amount": str(amount), "decimals": 6, "uiAmount": None},
    }


def test_every_field_with_sorted_keys():
    result = reply(
        {"header": header(1, 0, 2), "instructions": [call(PROGRAM, b"\1", [0, 3]), call(OTHER)]},
        preBalances=[U64_MAX, 1, 1, 0, 9],
        postBalances=[U64_MAX - 5002, 1, 1, 2, 9],
        loadedAddresses={"writable": [address(8)], "readonly": [address(9)]},
        innerInstructions=[{"index": 0, "instructions": [call(OTHER, b"\2", [4], height=2)]}],
        computeUnitsConsumed=150,
        preTokenBalances=[balance(4, 3, owner=OTHER)],
        postTokenBalances=[balance(3, U64_MAX), balance(4, 3)],
    ) | {"version": 0, "blockTime": 99}
    accounts = [
        (PAYER, 0, True, "static", True, U64_MAX - 5002),
        (PROGRAM, 1, False, "static", False, 1),
        (OTHER, 2, False, "static", False, 1),
        (address(8), 3, False, "lookup_writable", True, 2),
        (address(9), 4, False, "lookup_readonly", False, 9),
    ]
    account_keys = ("address", "index", "signer", "source", "writable", "lamports")
    outer = {"inner": False, "stack_height": 1}
    inner = {"inner": True, "stack_height": 2, "inner_index": 0}
    token = {"mint": MINT, "decimals": 6, "token_program": TOKEN_PROGRAM}
    expected = {
        "version": 0,
        "slot": 7,
        "block_time": 99,
        "fee": 5000,
        "compute_units": 150,
        "err": None,
        "program_id": PROGRAM,
        "accounts_total": 5,
        "accounts_static": 3,
        "accounts_loaded": 2,
        "accounts_flags_source": "header",
        "accounts": [dict(zip(account_keys, each, strict=True)) for each in accounts],
        "inner_known": True,
        "instructions": [
            outer
            | {"outer": 0, "program_id": PROGRAM, "accounts": [PAYER, address(8)], "data": "2"},
            outer | {"outer": 1, "program_id": OTHER, "accounts": [], "data": ""},
            inner | {"outer": 0, "program_id": OTHER, "accounts": [address(9)], "data": "3"},
        ],
        "lamport_changes": [
            {"index": 0, "address": PAYER, "before": U64_MAX, "after": U64_MAX - 5002}
            | {"delta": -5002},
            {"index": 3, "address": address(8), "before": 0, "after": 2, "delta": 2}
            | {"owner_program": TOKEN_PROGRAM},
        ],
        "token_changes": [
            token
            | {"index": 3, "address": address(8), "owner": PAYER, "former_owner": None}
            | {"before": "0", "after": str(U64_MAX), "delta": str(U64_MAX)}
        ],
        "token_state": [
            token
            | {"index": 4, "address": address(9), "authority": PAYER, "source": "tx-time"}
            | {"amount": "3", "former_owner": OTHER}
        ],
    }
    encoded = msgspec.json.encode(build_envelope(parse(result))).decode()
    assert encoded == json.dumps(expected, sort_keys=True, separators=(",", ":"))


def test_no_metadata_means_no_envelope():
    transaction = parse(reply() | {"meta": None})
    assert build_envelope(transaction) is None
    assert (transaction.logs, transaction.keys) == (None, [PAYER, PROGRAM, OTHER])


def test_what_an_old_reply_lacks_is_null_and_not_empty():
    envelope = envelope_of(reply())
    assert (envelope["version"], envelope["inner_known"]) == ("legacy", False)
    assert envelope["block_time"] is envelope["token_changes"] is envelope["token_state"] is None


def test_a_reply_without_an_outcome_or_a_signature_is_not_read():
    no_outcome, no_signature = reply(), reply()
    del no_outcome["meta"]["err"]
    no_signature["transaction"]["signatures"] = []
    for result in (no_outcome, no_signature, reply() | {"slot": 2**63}):
        with pytest.raises(msgspec.ValidationError):
            parse(result)


@pytest.mark.parametrize(
    "bad", [None, header(4), header(1, 2), header(2, 0, 2), header(-1), header(2**70, 2**70)]
)
def test_flags_are_not_guessed_from_a_header_that_does_not_fit(bad):
    envelope = envelope_of(reply({"header": bad, "instructions": [call(PROGRAM)]}))
    assert (envelope["accounts_flags_source"], envelope["accounts"]) == ("unavailable", None)
    assert (envelope["accounts_total"], envelope["program_id"]) == (3, PROGRAM)


def test_stated_keys_are_not_loaded_twice():
    keys = [
        {"pubkey": PAYER, "signer": True, "writable": True, "source": "transaction"},
        {"pubkey": OTHER, "signer": False, "writable": False, "source": "lookupTable"},
    ]
    loaded = {"writable": [], "readonly": [OTHER]}
    envelope = envelope_of(reply({"accountKeys": keys, "header": None}, loadedAddresses=loaded))
    assert [each["source"] for each in envelope["accounts"]] == ["static", "lookup_readonly"]
    assert (envelope["accounts_static"], envelope["accounts_total"]) == (1, 2)


def test_balances_of_unequal_length_give_no_changes():
    assert envelope_of(reply(preBalances=[1, 2], postBalances=[0]))["lamport_changes"] is None


@pytest.mark.parametrize("amount", ["", "1.5", "-1", " 1", "1_0", "²", "٣", "9" * 5000])
def test_an_amount_that_is_no_number_is_null(amount):
    result = reply(preTokenBalances=[balance(1, 4)], postTokenBalances=[balance(1, amount)])
    [change] = envelope_of(result)["token_changes"]
    assert (change["before"], change["after"], change["delta"]) == ("4", None, None)


@pytest.mark.parametrize(("after", "deltas"), [(5, {MINT: "-5", OTHER: "5"}), (0, {MINT: "-5"})])
def test_an_account_reopened_for_another_mint_is_not_netted(after, deltas):
    result = reply(preTokenBalances=[balance(1, 5)], postTokenBalances=[balance(1, after, OTHER)])
    envelope = envelope_of(result)
    assert {each["mint"]: each["delta"] for each in envelope["token_changes"]} == deltas
    assert envelope["token_state"] == []


@seeded
@given(st.tuples(*[st.integers(0, 3)] * 6), st.lists(st.integers(-20, 20), min_size=1, max_size=8))
def test_every_index_resolves_through_the_lookup_tables_or_is_null(counts, indexes):
    kinds = [
        (True, True, "static"),
        (True, False, "static"),
        (False, True, "static"),
        (False, False, "static"),
        (False, True, "lookup_writable"),
        (False, False, "lookup_readonly"),
    ]
    flags = [kind for kind, count in zip(kinds, counts, strict=True) for _ in range(count)]
    keys = [address(number) for number in range(len(flags))]
    static, writable = sum(counts[:4]), sum(counts[:5])
    message = {
        "accountKeys": keys[:static],
        "header": header(counts[0] + counts[1], counts[1], counts[3]),
        "instructions": [{"programIdIndex": indexes[0], "accounts": indexes, "data": ""}],
    }
    envelope = envelope_of(
        reply(
            message,
            loadedAddresses={"writable": keys[static:writable], "readonly": keys[writable:]},
            preBalances=[0] * (len(keys) + 1),
            postBalances=[1] * (len(keys) + 1),
            preTokenBalances=[],
            postTokenBalances=[balance(indexes[0], 1)],
        )
    )
    resolved = [keys[index] if 0 <= index < len(keys) else None for index in indexes]
    accounts = envelope["accounts"]
    assert [(each["signer"], each["writable"], each["source"]) for each in accounts] == flags
    assert [each["address"] for each in accounts] == keys
    assert envelope["instructions"][0]["accounts"] == resolved
    assert envelope["program_id"] == envelope["token_changes"][0]["address"] == resolved[0]
    assert [each["address"] for each in envelope["lamport_changes"]] == [*keys, None]


@seeded
@given(*[st.dictionaries(st.integers(0, 4), amounts)] * 2)
def test_created_and_closed_token_accounts_count_from_zero(pre, post):
    envelope = envelope_of(
        reply(
            preTokenBalances=[balance(*each) for each in pre.items()],
            postTokenBalances=[balance(*each) for each in post.items()],
        )
    )
    deltas = {index: post.get(index, 0) - pre.get(index, 0) for index in sorted(pre | post)}
    changes = [(each["index"], int(each["delta"])) for each in envelope["token_changes"]]
    assert changes == [(index, delta) for index, delta in deltas.items() if delta]
    unchanged = [index for index, delta in deltas.items() if not delta]
    assert [each["index"] for each in envelope["token_state"]] == unchanged
