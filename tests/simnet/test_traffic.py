import gzip
import json

import pytest
from solders.signature import Signature

from reeflog.base.errors import Refused
from reeflog.simnet import PROGRAM, Replay, Ticker, address, load_recorded
from tests.support import recorded


def test_made_up_transactions_balance_and_their_logs_nest(traffic):
    txs = [traffic.next() for _ in range(150)]
    assert {tx.version for tx in txs} == {"legacy", 0, 1}
    assert {type(tx.err) for tx in txs} == {type(None), str, dict}
    for tx in txs:
        meta = tx.result()["meta"]
        assert len(set(tx.keys)) == len(meta["preBalances"]) == len(meta["postBalances"])
        assert sum(meta["preBalances"]) - sum(meta["postBalances"]) == meta["fee"]
        before, after = (
            [int(each["uiTokenAmount"]["amount"]) for each in meta[side]]
            for side in ("preTokenBalances", "postTokenBalances")
        )
        assert sum(before) == sum(after)
        assert (before == after) == (tx.err is not None)
        stack = []
        for _, program, verb, *rest in map(str.split, tx.logs):
            if verb == "invoke":
                stack.append(program)
                assert rest == [f"[{len(stack)}]"]
            elif verb in ("success", "failed:"):
                assert stack.pop() == program
        assert stack == []


def test_a_program_can_be_named_only_by_a_lookup_table(traffic):
    result = traffic.make(via_lookup=True).result()
    assert PROGRAM not in result["transaction"]["message"]["accountKeys"]
    assert PROGRAM in result["meta"]["loadedAddresses"]["readonly"]
    with pytest.raises(Refused, match="no lookup tables"):
        traffic.make(via_lookup=True, version=1)


def test_an_unexecuted_transaction_has_an_error_and_null_logs(traffic):
    meta = traffic.make(executed=False).result()["meta"]
    assert meta["err"]
    assert meta["logMessages"] is meta["innerInstructions"] is None


def test_a_replay_plays_each_match_once(chain, traffic):
    ours, other = traffic.make(via_lookup=True), traffic.make(address("other"))
    ticker = Ticker(chain, Replay([each.result() for each in (ours, other, ours)], PROGRAM), 1, 1)
    ticker.tick()
    assert not ticker.exhausted
    ticker.tick()
    assert ticker.exhausted
    chain.finalize()
    assert [(tx.signature, tx.slot) for tx in chain.truth()] == [(ours.signature, 1001)]


def test_a_cycle_shares_its_bytes_under_fresh_signatures(traffic):
    replay = Replay([traffic.make().result(), traffic.make().result()], cycle=True)
    txs = [replay.next() for _ in range(500)]
    assert len({Signature.from_string(tx.signature) for tx in txs}) == 500
    assert txs[0].content is txs[6].content
    assert txs[6].result()["transaction"]["signatures"] == [txs[6].signature]
    assert Replay([], cycle=True).next() is None


def test_recorded_transactions_are_served_as_they_were_recorded():
    results = load_recorded(recorded.path("transactions.jsonl.gz"))
    replay = Replay(results)
    for original in results:
        served = replay.next().result()
        assert served["meta"] == original["meta"]
        assert served["transaction"] == original["transaction"]
        assert served["version"] == original.get("version", "legacy")
    assert replay.next() is None


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl", bytes), ("A.JSONL.GZ", gzip.compress)])
def test_a_file_may_have_a_bom_crlf_and_blank_lines(tmp_path, traffic, name, pack):
    result = traffic.make().result()
    (tmp_path / name).write_bytes(pack(f"\ufeff{json.dumps(result)} \r\n\r\n".encode()))
    assert load_recorded(tmp_path / name) == [result]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", None, "No such file"),
        ("a.jsonl.gz", b"plain", "cannot read"),
        ("a.jsonl.gz", gzip.compress(b"\n" * 99)[:-9], "cannot read"),
        ("a.jsonl", b"\n{", "line 2"),
        ("a.jsonl", b"\xff\xfe{\0", "line 1"),
        ("a.jsonl", b"[" * 10**5, "line 1"),
        ("a.jsonl", b'{"transaction":["AA==","base64"],"meta":null}', 'encoding "json"'),
        (
            "a.jsonl",
            b'{"transaction":{"signatures":[],"message":{"accountKeys":[]}},"meta":null}',
            "no valid signature",
        ),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused(tmp_path, name, data, message):
    if data:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(Refused, match=message):
        load_recorded(tmp_path / name)
