"""A row's `decoded`: the events, instructions and error of the programs that have an IDL."""

from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

import based58
import msgspec

from reeflog.decoding.borsh import Cursor, Undecodable, has_names
from reeflog.decoding.calls import Line, sole_program, trace, with_callers
from reeflog.decoding.model import CustomError, Idl, Kind, Layout

# An instruction that starts with these bytes is no request: it carries an event (`emit_cpi!`).
EVENT_TAG = bytes.fromhex("e445a52e51cb9a1d")
# The runtime's 10 KiB limit on a call's data, in base58, whose decoding is quadratic.
DATA_MAX_CHARS = 14_000
# Many words are base64 too, and would match a shorter discriminator by chance.
TEXT_DISCRIMINATOR_MIN_BYTES = 8

_Object = dict[str, Any]
# From the best fit to the worst.
State = Literal[
    "decoded", "missing_accounts", "missing_fields", "extra_bytes", "undecodable", "unknown"
]
_RANK = {state: rank for rank, state in enumerate(get_args(State))}


class _Reading(NamedTuple):
    state: State
    reason: str | None = None
    data: bytes | None = None
    layout: Layout | None = None
    file: str | None = None
    values: Any = None
    unread: int = 0

    def report(self, program: str) -> _Object:
        exact = self.state == "decoded"
        return {
            "idl": self.file,
            "name": self.layout.name if self.layout else None,
            "program": program,
            "raw": None if exact or self.data is None else b64encode(self.data).decode(),
            "reason": self.reason,
            "state": self.state,
        }


class _Sent(NamedTuple):
    reading: _Reading
    program: str
    source: Literal["log", "log_text", "self_cpi"]
    place: _Object


class _Catalog:
    """One program's events, or its instructions, from any number of IDLs."""

    def __init__(self) -> None:
        self._layouts: dict[bytes, list[tuple[Layout, str]]] = {}
        self._sizes: list[int] = []

    def add(self, layout: Layout, file: str) -> None:
        for discriminator in layout.discriminators:
            self._layouts.setdefault(discriminator, []).append((layout, file))
            self._sizes = sorted({*self._sizes, len(discriminator)}, reverse=True)

    def read(self, data: bytes, accounts: int = 0, discriminator_min: int = 0) -> _Reading:
        """By the first of the layouts that explain most of the bytes."""
        for size in self._sizes:
            if size >= discriminator_min and (layouts := self._layouts.get(data[:size])):
                readings = [_read(layout, file, data, accounts) for layout, file in layouts]
                return min(readings, key=lambda reading: _misfit(reading, accounts))
        return _Reading("unknown", "the IDL has no such discriminator", data)


def has_happened(row: _Object) -> bool:
    return row["err"] is None and row.get("seal") != "reverted"


class IdlDecoder:
    def __init__(self, idls: Iterable[Idl]) -> None:
        self.idls = list(idls)
        self._catalogs: dict[tuple[str, Kind], _Catalog] = defaultdict(_Catalog)
        self._errors: dict[str, dict[int, CustomError]] = {}
        for idl in self.idls:
            assert idl.program
            self._errors[idl.program] = idl.errors | self._errors.get(idl.program, {})
            for layout in idl.layouts:
                self._catalogs[idl.program, layout.kind].add(layout, idl.file)
        self._programs = frozenset(self._errors)

    def __call__(self, row: _Object) -> _Object:
        envelope = row.get("accounts")
        logged = trace(row.get("logs"), self._programs)
        called, instructions, callers_known = self._calls(envelope)
        events = _events([*filter(None, map(self._logged, logged.lines)), *called])
        inner_known = bool(envelope and envelope["inner_known"])
        # Without the inner instructions, whole logs still show whether one could hold an event.
        calls_seen = callers_known if inner_known else not logged.called_itself
        happened = has_happened(row)
        for item in (*events, *instructions):
            item["happened"] = happened
        return {
            "error": self._error(row["err"], logged.failed, envelope) if row["err"] else None,
            "events": events,
            "events_complete": logged.whole and calls_seen,
            "instructions": instructions,
            "instructions_complete": inner_known,
        }

    def _logged(self, line: Line) -> _Sent | None:
        catalog, place = self._catalogs[line.program, "event"], {"log_index": line.log_index}
        try:
            data = b64decode(line.text, validate=True)
        except ValueError:
            reading = _Reading("unknown", "the line is not one field of base64")
        else:
            reading = catalog.read(data, 0, 0 if line.is_data else TEXT_DISCRIMINATOR_MIN_BYTES)
        if line.is_data:
            return _Sent(reading, line.program, "log", place)
        return _Sent(reading, line.program, "log_text", place) if reading.layout else None

    def _calls(self, envelope: _Object | None) -> tuple[list[_Sent], list[_Object], bool]:
        """Events, instructions, and whether each event-like call could be traced to its caller."""
        events, instructions, callers_known = [], [], True
        for call, caller in with_callers(envelope["instructions"] if envelope else []):
            program = call["program_id"]
            if program not in self._programs:
                continue
            data, addresses = _data(call["data"]), call["accounts"] or []
            place = {"inner_index": call.get("inner_index"), "outer": call["outer"]}
            if data is None:
                reading = _Reading("undecodable", "the node gave no usable bytes")
            elif not data.startswith(EVENT_TAG):
                reading = self._catalogs[program, "instruction"].read(data, len(addresses))
            elif caller == program:
                reading = self._catalogs[program, "event"].read(data.removeprefix(EVENT_TAG))
                events.append(_Sent(reading, program, "self_cpi", place))
                continue
            else:
                reading = _Reading("unknown", "an event that the program may not have sent", data)
                callers_known &= caller is not None or not call["inner"]
            instructions.append(_instruction(reading, program, addresses) | place)
        return events, instructions, callers_known

    def _error(self, err: str, failed: str | None, envelope: _Object | None) -> _Object | None:
        """The code belongs to the program that failed first, which need not be the outer one."""
        match msgspec.json.decode(err):
            case {"InstructionError": [int(outer), {"Custom": int(code)}]}:
                program = failed or sole_program(envelope, outer)
                if program and (named := self._errors.get(program, {}).get(code)):
                    return {"code": code, "program": program, **named._asdict()}
        return None


def _data(text: str | None) -> bytes | None:
    if text is None or len(text) > DATA_MAX_CHARS:
        return None
    try:
        return based58.b58decode(text.encode())
    except ValueError:
        return None


def _read(layout: Layout, file: str, data: bytes, accounts: int) -> _Reading:
    cursor = Cursor(data)
    try:
        cursor.take(layout.start)
        values = layout.body.read(cursor)
    except Undecodable as error:
        if error.ends_early and has_names(layout.body):
            values, following = error.ends_early
            reason = f"the bytes end before {following}"
            return _Reading("missing_fields", reason, data, layout, file, values)
        return _Reading("undecodable", str(error), data, layout, file)
    if extra := len(data) - cursor.offset:
        reason = f"bytes after the last field: {extra}"
        return _Reading("extra_bytes", reason, data, layout, file, values, extra)
    if missing := _missing(layout, accounts):
        reason = f"the accounts end before {missing[0]}"
        return _Reading("missing_accounts", reason, data, layout, file, values)
    return _Reading("decoded", None, data, layout, file, values)


def _misfit(reading: _Reading, accounts: int) -> tuple[int, int, bool]:
    return _RANK[reading.state], reading.unread, bool(_missing(reading.layout, accounts))


def _missing(layout: Layout | None, accounts: int) -> list[str]:
    return [role.name for role in layout.roles[accounts:] if not role.optional] if layout else []


def _events(sent: list[_Sent]) -> list[_Object]:
    """The nth copy of some bytes by one route is a duplicate if an earlier route brought n."""
    events = [
        each.reading.report(each.program)
        | {"duplicate": False, "fields": each.reading.values, "source": each.source, **each.place}
        for each in sent
    ]
    counted: Counter[object] = Counter()
    # Logs come first, so that what is counted stays counted when the envelope arrives.
    for source in ("log", "log_text", "self_cpi") if len(sent) > 1 else ():
        copies: Counter[object] = Counter()
        for each, event in zip(sent, events, strict=True):
            if each.source == source and each.reading.data is not None:
                key = each.program, each.reading.data
                copies[key] += 1
                event["duplicate"] = copies[key] <= counted[key]
        counted |= copies
    return events


def _instruction(reading: _Reading, program: str, addresses: list[str | None]) -> _Object:
    named: _Object | None = None
    if reading.layout:
        named = dict.fromkeys(role.name for role in reading.layout.roles)
        for role, address in zip(reading.layout.roles, addresses, strict=False):
            # The program's own address stands in for an optional account that is absent.
            named[role.name] = None if role.optional and address == program else address
    return reading.report(program) | {
        "accounts": named,
        "args": reading.values,
        "missing_accounts": _missing(reading.layout, len(addresses)),
        "remaining_accounts": addresses[len(named or ()) :],
    }
