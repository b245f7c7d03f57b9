"""Which bytes are a program's events and instructions, and what is said about each."""

import json
import struct
import subprocess
import sys
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest

from reeflog.base.errors import Refused
from reeflog.decoding import load_idl, load_idls
from tests.support.content import OTHER, PAYER, PROGRAM, call, frame, row


def hashed(preimage):
    return sha256(preimage.encode()).digest()[:8]


PAID, PAY, EVENT_TAG = hashed("event:Paid"), hashed("global:pay_now"), hashed("anchor:event")[::-1]
FIELDS = [{"name": "amount", "type": "u64"}, {"name": "tip", "type": "u16"}]
BODY = struct.pack("<QH", 2**53 + 1, 7)
VALUES = {"amount": "9007199254740993", "tip": 7}


def accounts(optional):
    group = {"name": "vault", "accounts": [{"name": "owner"}]}
    return [{"name": "payer"}, group, {"name": "referrer", optional: True}]


def current(fields=FIELDS):
    pay = {"name": "pay_now", "discriminator": list(PAY), "args": fields}
    return {
        "address": PROGRAM,
        "instructions": [pay | {"accounts": accounts("optional")}],
        "events": [{"name": "Paid", "discriminator": list(PAID)}],
        "types": [{"name": "Paid", "type": {"kind": "struct", "fields": fields}}],
    }


def legacy(name="payNow"):
    return {
        "metadata": {"address": PROGRAM},
        "instructions": [{"name": name, "accounts": accounts("isOptional"), "args": FIELDS}],
        "events": [{"name": "Paid", "fields": FIELDS}],
    }


@pytest.fixture
def save(tmp_path):
    def save(document, name="idl.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return save


@pytest.fixture(params=[current, legacy])
def decode(request, save):
    return load_idl(save(request.param()))


def data_line(data=PAID + BODY):
    return f"Program data: {b64encode(data).decode()}"


def emit(height=2):
    return call(PROGRAM, EVENT_TAG + PAID + BODY, height=height)


def test_the_whole_shape(decode):
    logs = frame(PROGRAM, data_line(), *frame(PROGRAM, height=2))
    decoded = decode(row(logs, [call(PROGRAM, PAY + BODY, [0, 2, 1, 0])], [emit()]))
    common = {"program": PROGRAM, "state": "decoded", "reason": None, "raw": None, "happened": True}
    event = common | {"name": "Paid", "fields": VALUES}
    assert decoded["instructions"][0].pop("name") in ("pay_now", "payNow")
    assert decoded == {
        "events": [
            event | {"source": "log", "log_index": 1},
            event | {"source": "self_cpi", "outer": 0, "inner_index": 0},
        ],
        "events_complete": True,
        "instructions": [
            common
            | {"outer": 0, "inner_index": None, "args": VALUES, "remaining_accounts": [PAYER]}
            | {"accounts": {"payer": PAYER, "vault.owner": OTHER, "referrer": None}}
        ],
        "instructions_complete": True,
    }


def test_a_data_line_belongs_to_the_program_on_top_of_the_stack(decode):
    forged = [f"Program log: Program {PROGRAM} invoke [3]", "Program log: success", data_line()]
    logs = frame(PROGRAM, *frame(OTHER, *forged, height=2), data_line()) + frame(OTHER, data_line())
    decoded = decode(row(logs))
    assert [event["log_index"] for event in decoded["events"]] == [6]
    assert decoded["events_complete"]


def test_another_program_cannot_send_an_event_in_the_programs_name(decode):
    inner = [emit(2), call(OTHER, height=2), call(PROGRAM, height=3), emit(4), emit(3)]
    decoded = decode(row([], [call(OTHER), emit(1)], inner))
    assert [event["inner_index"] for event in decoded["events"]] == [3]
    assert [each["state"] for each in decoded["instructions"]] == ["unknown"] * 4
    assert decoded["events_complete"]


def test_an_event_whose_caller_is_not_recorded_is_not_believed(decode):
    decoded = decode(row([], [call(PROGRAM, PAY + BODY)], [emit(None)]))
    assert (decoded["events"], decoded["events_complete"]) == ([], False)


def test_logs_cut_in_the_middle_still_give_the_events_in_inner_instructions(decode):
    # The line after the mark may be from a call whose `invoke` line did not fit.
    logs = frame(PROGRAM, data_line(), "Log truncated", data_line())
    decoded = decode(row(logs, [call(PROGRAM, PAY + BODY)], [emit()]))
    events = [(each["source"], each.get("log_index"), each["fields"]) for each in decoded["events"]]
    assert events == [("log", 1, VALUES), ("self_cpi", None, VALUES)]
    assert not decoded["events_complete"]


@pytest.mark.parametrize(
    ("logs", "complete"),
    [
        (frame(PROGRAM), True),
        (frame(PROGRAM, *frame(PROGRAM, height=2)), False),
        (frame(PROGRAM, data_line(), height=2), False),
        ([data_line()], False),
        ([f"Program {PROGRAM} success"], False),
        (None, False),
    ],
)
def test_without_an_envelope_the_logs_say_whether_events_may_be_missing(decode, logs, complete):
    assert decode(row(logs)) == {
        "events": [],
        "events_complete": complete,
        "instructions": [],
        "instructions_complete": False,
    }


@pytest.mark.parametrize("undone", [{"err": '"AccountInUse"'}, {"seal": "reverted"}])
def test_nothing_happened_in_a_failed_or_retracted_transaction(decode, undone):
    decoded = decode(row(frame(PROGRAM, data_line()), [call(PROGRAM, PAY)], [emit()]) | undone)
    assert [each["happened"] for each in decoded["events"] + decoded["instructions"]] == [False] * 3


@pytest.mark.parametrize(
    ("data", "state", "fields", "reason"),
    [
        (PAID + BODY + b"\0", "extra_bytes", VALUES, "bytes after the last field: 1"),
        (PAID + BODY[:8], "missing_fields", {"amount": VALUES["amount"]}, "end before tip"),
        (PAID + BODY[:9], "undecodable", None, "tip: too short: needs 2 bytes, has 1"),
        (PAID, "undecodable", None, "amount: too short"),
        (PAID[:7], "unknown", None, "no such discriminator"),
        (b"", "unknown", None, "no such discriminator"),
    ],
)
def test_bytes_that_do_not_fit_are_reported_and_kept(decode, data, state, fields, reason):
    [event] = decode(row(frame(PROGRAM, data_line(data))))["events"]
    assert (event["state"], event["fields"], b64decode(event["raw"])) == (state, fields, data)
    assert reason in event["reason"]


@pytest.mark.parametrize("text", ["AA== AA==", "é", "A"])
def test_a_data_line_that_is_not_one_field_of_base64(decode, text):
    [event] = decode(row(frame(PROGRAM, f"Program data: {text}")))["events"]
    assert (event["state"], event["name"]) == ("unknown", None)


@pytest.mark.parametrize("text", [None, "0", "2" * 14_001])
def test_instruction_data_that_cannot_be_read(decode, text):
    [instruction] = decode(row([], [call(PROGRAM) | {"data": text}]))["instructions"]
    assert (instruction["state"], instruction["args"]) == ("undecodable", None)


def test_accounts_are_not_named_when_a_required_one_is_missing(decode):
    calls = [call(PROGRAM, PAY + BODY, [0]), call(PROGRAM, PAY + BODY, [0, 2])]
    short, enough = decode(row([], calls))["instructions"]
    assert (short["accounts"], short["remaining_accounts"]) == (None, [PAYER])
    assert enough["accounts"] == {"payer": PAYER, "vault.owner": OTHER, "referrer": None}


@pytest.mark.parametrize(
    ("name", "in_rust"),
    [("swapV2", "swap_v2"), ("claim2", "claim_2"), ("setXY", "set_x_y"), ("a_b", "a_b")],
)
def test_the_old_format_hashes_the_name_as_rust_spelt_it(save, name, in_rust):
    event = row([], [call(PROGRAM, hashed(f"global:{in_rust}") + BODY)])
    assert load_idl(save(legacy(name)))(event)["instructions"][0]["name"] == name


def test_a_discriminator_may_be_short(save):
    document = current()
    document["instructions"][0]["discriminator"] = [9]
    decoded = load_idl(save(document))(row([], [call(PROGRAM, b"\x09" + BODY)]))
    assert decoded["instructions"][0]["args"] == VALUES


def test_of_two_versions_the_one_that_fits_is_used(save):
    decode = load_idls([save(current()), save(current(FIELDS[:1]), "old.json")])
    events = decode(row(frame(PROGRAM, data_line(), data_line(PAID + BODY[:8]))))["events"]
    assert [(each["state"], len(each["fields"])) for each in events] == [
        ("decoded", 2),
        ("decoded", 1),
    ]


def test_the_given_program_is_used_only_if_the_idl_names_none(save):
    paths = [save(current()), save(legacy() | {"metadata": None}, "bare.json")]
    event = row(frame(PROGRAM, data_line()) + frame(OTHER, data_line()))
    for path, program in zip(paths, (PROGRAM, OTHER), strict=True):
        assert [each["program"] for each in load_idl(path, OTHER)(event)["events"]] == [program]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ([], "Expected `object`"),
        ({"address": PROGRAM}, "instructions"),
        (legacy() | {"metadata": {}}, "names no program"),
        (current() | {"address": "abc"}, "'abc'.*base58"),
        (current() | {"events": [{"name": "Paid", "discriminator": [256]}]}, r"events\[0\]"),
        (current() | {"events": current()["events"] * 2}, "discriminator .* twice"),
        (current() | {"accounts": current([])["types"]}, "'Paid' in two ways"),
        (current([{"name": "\ud800", "type": "u8"}]), "surrogates"),
        (current(FIELDS * 2), "'amount' twice"),
        (current([{"name": "amount"}]), "needs a name and a type"),
        (current([FIELDS[0], {"type": "u8"}]), "needs a name and a type"),
        (current([{"name": "amount", "type": 8}]), "8 is not a type"),
        (current([{"name": "amount", "type": {"array": ["u8", -1]}}]), "-1 is not the length"),
    ],
)
def test_a_bad_idl_is_refused_by_name(save, document, words):
    with pytest.raises(Refused, match=rf"idl\.json.*{words}"):
        load_idl(save(document))


def test_a_byte_order_mark_is_ignored(tmp_path):
    (tmp_path / "idl.json").write_text(json.dumps(current()), encoding="utf-8-sig")
    [event] = load_idl(tmp_path / "idl.json")(row(frame(PROGRAM, data_line())))["events"]
    assert event["fields"] == VALUES


def test_decoding_and_filtering_load_no_network_library():
    code = "import sys, reeflog.decoding, reeflog.filters; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "reeflog.decoding" in loaded
    assert {"requests", "zmq"}.isdisjoint(loaded)
