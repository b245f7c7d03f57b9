"""Envelopes of real transactions, against the chain's own sums, solders and the node's parser."""

import json

from solders.hash import Hash
from solders.message import MessageHeader, MessageV0
from solders.transaction_status import EncodedConfirmedTransactionWithStatusMeta as Confirmed

from tests.support import recorded
from tests.support.content import envelope_of, recorded_rows


def envelopes():
    return [row["accounts"] for row in recorded_rows()]


def test_lamport_deltas_sum_to_minus_the_fee():
    parsed = [envelope_of(each) for each in recorded.results("parsed.jsonl.gz")]
    assert len(envelopes()) == 1313
    assert {envelope["version"] for envelope in envelopes()} == {"legacy", 0, 1}
    for envelope in envelopes() + parsed:
        assert sum(each["delta"] for each in envelope["lamport_changes"]) == -envelope["fee"]
        assert all(each["address"] for each in envelope["lamport_changes"])


def test_keys_and_flags_agree_with_solders():
    for result, envelope in zip(recorded.transactions(), envelopes(), strict=True):
        theirs = Confirmed.from_json(json.dumps(result)).transaction
        raw, loaded = theirs.transaction.message, theirs.meta.loaded_addresses
        writable, readonly = (loaded.writable, loaded.readonly) if loaded else ([], [])
        keys = [str(key) for key in (*raw.account_keys, *writable, *readonly)]
        counts = raw.header
        header = MessageHeader(
            counts.num_required_signatures,
            counts.num_readonly_signed_accounts,
            counts.num_readonly_unsigned_accounts,
        )
        # Without instructions, solders gives the flags as asked for, before any demotion.
        message = MessageV0(header, raw.account_keys, Hash.default(), [], [])
        static = range(len(raw.account_keys))
        flags = [(message.is_signer(index), message.is_maybe_writable(index)) for index in static]
        flags += [(False, True)] * len(writable) + [(False, False)] * len(readonly)

        assert [each["address"] for each in envelope["accounts"]] == keys
        assert [(each["signer"], each["writable"]) for each in envelope["accounts"]] == flags
        outer = [each for each in envelope["instructions"] if not each["inner"]]
        assert [(each["program_id"], each["accounts"]) for each in outer] == [
            (keys[each.program_id_index], [keys[index] for index in each.accounts])
            for each in raw.instructions
        ]


def test_both_encodings_give_the_same_envelope():
    plain = {
        result["transaction"]["signatures"][0]: envelope
        for result, envelope in zip(recorded.transactions(), envelopes(), strict=True)
    }
    twins = [
        (plain[signature], envelope_of(result))
        for result in recorded.results("parsed.jsonl.gz")
        if (signature := result["transaction"]["signatures"][0]) in plain
    ]
    assert len(twins) == 14
    for ours, stated in twins:
        for instruction, twin in zip(ours["instructions"], stated["instructions"], strict=True):
            if twin["data"] is None:  # The node parsed it, and kept back the bytes.
                twin.update(accounts=instruction["accounts"], data=instruction["data"])
        assert stated == ours | {"accounts_flags_source": "stated"}


def test_a_program_named_only_in_a_lookup_table_is_found():
    sources = [
        account["source"]
        for envelope in envelopes()
        for account in envelope["accounts"]
        if account["address"] == recorded.RAYDIUM
    ]
    assert (len(sources), len(sources) - sources.count("static")) == (232, 43)
