"""Which bytes are a program's events and instructions, and what is said about each."""

import json
import subprocess
import sys
from base64 import b64decode

import pytest

from reeflog.base.errors import Refused
from reeflog.decoding import load_idl, load_idls
from reeflog.decoding.check import inspect
from tests.decoding.support import (
    BODY,
    FIELDS,
    PAID,
    PAY,
    VALUES,
    current,
    data_line,
    emit,
    hashed,
    legacy,
)
from tests.support.content import OTHER, PAYER, PROGRAM, call, frame, row


@pytest.fixture(params=[current, legacy])
def decode(request, save):
    return load_idl(save(request.param()))


def test_the_whole_shape(decode):
    logs = frame(PROGRAM, data_line(), *frame(PROGRAM, height=2))
    decoded = decode(row(logs, [call(PROGRAM, PAY + BODY, [0, 2, 1, 0])], [emit()]))
    common = {"program": PROGRAM, "state": "decoded", "reason": None, "raw": None, "happened": True}
    common["idl"] = "idl.json"
    event = common | {"name": "Paid", "fields": VALUES}
    assert decoded["instructions"][0].pop("name") in ("pay_now", "payNow")
    assert decoded == {
        "error": None,
        "events": [
            event | {"source": "log", "log_index": 1, "duplicate": False},
            event | {"source": "self_cpi", "outer": 0, "inner_index": 0, "duplicate": True},
        ],
        "events_complete": True,
        "instructions": [
            common
            | {"outer": 0, "inner_index": None, "args": VALUES, "remaining_accounts": [PAYER]}
            | {"accounts": {"payer": PAYER, "vault.owner": OTHER, "referrer": None}}
            | {"missing_accounts": []}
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
        "error": None,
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


def test_the_leading_accounts_are_named_when_a_required_one_is_missing(decode):
    calls = [call(PROGRAM, PAY + BODY, [0]), call(PROGRAM, PAY + BODY, [0, 2])]
    short, enough = decode(row([], calls))["instructions"]
    assert short["accounts"] == {"payer": PAYER, "vault.owner": None, "referrer": None}
    assert (short["state"], short["missing_accounts"]) == ("missing_accounts", ["vault.owner"])
    assert (short["args"], enough["state"]) == (VALUES, "decoded")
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
        (current([{"name": "\ud800", "type": "u8"}]), "surrogates"),
        ({"kind": "rootNode"}, "program"),
    ],
)
def test_a_bad_idl_is_refused_by_name(save, document, words):
    with pytest.raises(Refused, match=rf"idl\.json.*{words}"):
        load_idl(save(document))


def paid_as(fields):
    return {"types": current(fields)["types"]}


@pytest.mark.parametrize(
    ("oddity", "words"),
    [
        ({"events": [{"name": each, "discriminator": list(PAID)} for each in "AB"]}, "the same"),
        ({"events": [{"name": "Paid", "discriminator": [1] * 33}]}, "longer than 32 bytes"),
        ({"accounts": current([])["types"]}, "'Paid' in two ways"),
        (paid_as([{"name": "amount"}]), "needs a name and a type"),
        (paid_as([FIELDS[0], {"type": "u8"}]), "needs a name and a type"),
        (paid_as([{"name": "amount", "type": 8}]), "8 is not supported"),
        (paid_as([{"name": "amount", "type": {"array": ["u8", -1]}}]), "-1 is not the length"),
        (paid_as([{"name": "amount", "type": {"array": ["u8", "N"]}}]), "'N' is not the length"),
    ],
)
def test_an_oddity_spoils_only_its_own_item(save, oddity, words):
    decode = load_idl(save(current() | oddity))
    decoded = decode(row(frame(PROGRAM, data_line()), [call(PROGRAM, PAY + BODY)]))
    assert (decoded["events"][0]["fields"], decoded["instructions"][0]["args"]) == (None, VALUES)
    assert words in inspect(decode.idls[0]).unsupported[0].reason


@pytest.mark.parametrize(
    ("types", "fields"),
    [
        ([{"defined": "Paid"}], {"0": {"amount": VALUES["amount"]}}),
        ([{"defined": "Paid"}, "u8"], None),
        ([{"array": [{"defined": "Paid"}, 1]}], None),
    ],
)
def test_bytes_may_end_early_inside_the_last_field_only(save, types, fields):
    document = current()
    document["instructions"][0]["args"] = [{"name": str(n), "type": t} for n, t in enumerate(types)]
    [read] = load_idl(save(document))(row([], [call(PROGRAM, PAY + BODY[:8])]))["instructions"]
    assert (read["state"], read["args"]) == ("missing_fields" if fields else "undecodable", fields)


def test_a_repeated_name_is_numbered(save):
    fields = [{"name": name, "type": "u8"} for name in ("pad", "pad", "pad_2")]
    decoded = load_idl(save(current(fields)))(row(frame(PROGRAM, data_line(PAID + b"\1\2\3"))))
    assert decoded["events"][0]["fields"] == {"pad": 1, "pad_3": 2, "pad_2": 3}


def test_an_event_logged_as_text_has_a_source_of_its_own(decode):
    text = data_line().replace("data:", "log:")
    lines = ["Program log: Instruction: Pay", "Program log: Swap", text]
    [event] = decode(row(frame(PROGRAM, *lines) + frame(OTHER, text)))["events"]
    assert (event["source"], event["log_index"], event["fields"]) == ("log_text", 3, VALUES)


@pytest.mark.parametrize("order", [1, -1])
def test_bytes_between_two_versions_are_read_by_the_one_that_explains_them_all(save, order):
    newer = current([*FIELDS, {"name": "memo", "type": "string"}])
    paths = [save(newer, "newer.json"), save(current(FIELDS[:1]), "older.json")]
    [event] = load_idls(paths[::order])(row(frame(PROGRAM, data_line())))["events"]
    assert (event["fields"], event["idl"]) == (VALUES, "newer.json")


def failing(*programs):
    invoked = [f"Program {each} invoke [{height}]" for height, each in enumerate(programs, 1)]
    return invoked + [
        f"Program {each} failed: custom program error: 0x1" for each in programs[::-1]
    ]


@pytest.mark.parametrize(
    ("logs", "outer", "inner", "named"),
    [
        (failing(PROGRAM), None, [], True),
        (failing(OTHER, PROGRAM), None, [], True),
        (failing(PROGRAM, OTHER), None, [], False),
        (None, [call(PROGRAM)], [], True),
        (None, [call(PROGRAM)], [call(OTHER, height=2)], False),
        (None, [call(PROGRAM)], None, False),
    ],
)
def test_an_error_is_named_by_the_program_that_raised_it(save, logs, outer, inner, named):
    decode = load_idl(save(current() | {"errors": [{"code": 1, "name": "Poor", "msg": "Top up"}]}))
    error = decode(row(logs, outer, inner, {"InstructionError": [0, {"Custom": 1}]}))["error"]
    poor = {"code": 1, "message": "Top up", "name": "Poor", "program": PROGRAM}
    assert error == (poor if named else None)


def test_a_shank_instruction_is_told_by_its_discriminant(save):
    document = legacy()
    document["instructions"][0]["discriminant"] = {"type": "u8", "value": 9}
    decoded = load_idl(save(document))(row([], [call(PROGRAM, b"\x09" + BODY, [0, 2])]))
    assert [(each["state"], each["args"]) for each in decoded["instructions"]] == [
        ("decoded", VALUES)
    ]


def test_a_byte_order_mark_is_ignored(tmp_path):
    (tmp_path / "idl.json").write_text(json.dumps(current()), encoding="utf-8-sig")
    [event] = load_idl(tmp_path / "idl.json")(row(frame(PROGRAM, data_line())))["events"]
    assert event["fields"] == VALUES


def test_decoding_and_filtering_load_no_network_library():
    code = "import sys, reeflog.decoding, reeflog.messages.filters; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "reeflog.decoding" in loaded
    assert {"requests", "zmq"}.isdisjoint(loaded)
