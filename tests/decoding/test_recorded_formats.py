"""Real Codama, Shank and early Anchor IDLs, against real transactions."""

import json
from collections import Counter

from reeflog.decoding import load_idl, load_idls
from reeflog.decoding.check import inspect
from reeflog.decoding.items import items_of
from reeflog.decoding.schema import Schema
from tests.decoding.support import with_decoded
from tests.support import recorded
from tests.support.content import recorded_rows, row_of

DRIFT = "dRiftyHA39MWEi3m9aunc5MzRF1JYuBsbn6VPcn33UH"
# The node's words, where the IDL has others.
NODE_WORDS = {
    "transferSol": {"transferSol": "transfer", "amount": "lamports"},
    "createAccount": {"payer": "source", "programAddress": "owner"},
    "allocate": {"newAccount": "account"},
    "assign": {"programAddress": "owner"},
    "freezeAccount": {"owner": "freezeAuthority"},
    "thawAccount": {"owner": "freezeAuthority"},
    "transferChecked": {"authority": "multisigAuthority"},
}


def idl(name):
    return recorded.path("../idls") / f"{name}.json"


def items(decode, kind):
    program = decode.idls[0].program
    rows = [
        row
        for row in recorded_rows()
        if any(account["address"] == program for account in row["accounts"]["accounts"])
    ]
    return [item for row in rows for item in items_of(with_decoded(decode, row), kind)]


def test_every_idl_loads_with_nothing_unsupported():
    paths = [*recorded.path("../idls").glob("*.json"), *recorded.path("idl").iterdir()]
    decode = load_idls(paths, DRIFT)
    assert [gap for each in decode.idls for gap in inspect(each).unsupported] == []
    assert len(Schema(decode.idls).tables) > len(paths) >= 22


def test_phoenix():
    found = items(load_idl(idl("phoenix.shank")), "instruction")
    assert Counter((item.name, item.state) for item in found) == {
        ("CancelAllOrdersWithFreeFunds", "decoded"): 10,
        ("CancelUpToWithFreeFunds", "decoded"): 22,
        ("Log", "extra_bytes"): 65,  # The IDL gives it no arguments.
        ("PlaceLimitOrder", "decoded"): 12,
        ("PlaceMultiplePostOnlyOrders", "decoded"): 20,
        ("Swap", "decoded"): 2,
        ("Swap", "missing_fields"): 9,  # Orders without the fields for an expiry.
    }


def test_drift():
    decode = load_idl(idl("drift.legacy"), DRIFT)
    assert Counter((item.name, item.source, item.state) for item in items(decode, "event")) == {
        ("OrderActionRecord", "log_text", "decoded"): 4,
        ("OrderActionRecord", "log_text", "missing_fields"): 5,
        ("OrderRecord", "log_text", "decoded"): 4,
        ("SpotInterestRecord", "log", "decoded"): 2,
    }
    states = Counter(item.state for item in items(decode, "instruction"))
    assert states == {"decoded": 9, "unknown": 2, "undecodable": 1}


def test_a_second_idl_never_costs_a_field():
    paths = [recorded.path(f"idl/pump_fun{age}.json") for age in ("", ".legacy")]
    choices = [paths[:1], paths[1:], paths, paths[::-1]]
    sizes = [
        [len(item.fields or ()) for item in items(load_idls(each), "event")] for each in choices
    ]
    assert sizes[2] == sizes[3] == list(map(max, sizes[0], sizes[1])) != sizes[1]


def test_events_sent_both_ways_are_counted_once():
    decode = load_idl(recorded.path("idl/pump_swap.json"))
    trades = [
        item for item in items(decode, "instruction") if item.name.startswith(("buy", "sell"))
    ]
    events = [item for item in items(decode, "event") if item.name in ("BuyEvent", "SellEvent")]
    assert sum(item.happened for item in events) == sum(item.happened for item in trades) > 0


def in_both_encodings():
    plain, parsed = recorded.transactions(), list(recorded.results("parsed.jsonl.gz"))
    for path in sorted(recorded.path("../transfers/pairs").iterdir()):
        block = json.loads(path.read_text())
        (parsed if "jsonParsed" in path.name else plain).extend(
            block.get("result", block)["transactions"]
        )
    by_signature = {each["transaction"]["signatures"][0]: each for each in plain}
    for each in parsed:
        if twin := by_signature.get(each["transaction"]["signatures"][0]):
            yield twin, each


def as_parsed(result, outer, inner):
    if inner is None:
        return result["transaction"]["message"]["instructions"][outer]["parsed"]
    [group] = [each for each in result["meta"]["innerInstructions"] if each["index"] == outer]
    return group["instructions"][inner]["parsed"]


def test_system_and_token_instructions_agree_with_the_node():
    decode = load_idls([idl("system.codama"), idl("token.codama")])
    programs, checked = [each.program for each in decode.idls[:2]], Counter()
    for plain, parsed in in_both_encodings():
        for ours in decode(row_of(plain))["instructions"]:
            if ours["program"] not in programs:
                continue
            theirs = as_parsed(parsed, ours["outer"], ours["inner_index"])
            words = NODE_WORDS.get(ours["name"], {})
            values = {words.get(k, k): str(v) for k, v in (ours["args"] | ours["accounts"]).items()}
            info = theirs["info"] | theirs["info"].get("tokenAmount", {})
            assert words.get(ours["name"], ours["name"]) == theirs["type"]
            assert values == {key: str(info[key]) for key in values}
            checked[ours["name"]] += 1
    assert (checked.total(), len(checked)) == (32, 11)
