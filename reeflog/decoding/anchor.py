"""A row's `decoded`: the Anchor events and instructions of the programs that have an IDL."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

import based58

from reeflog.decoding.borsh import Cursor, EndsEarly, Undecodable
from reeflog.decoding.calls import DataLine, trace, with_callers
from reeflog.decoding.idl import Idl, Layout, Role

# An instruction that starts with these bytes is no request: it carries an event (`emit_cpi!`).
EVENT_TAG = bytes.fromhex("e445a52e51cb9a1d")
# The runtime's 10 KiB limit on a call's data, in base58, whose decoding is quadratic.
DATA_MAX_CHARS = 14_000

_Object = dict[str, Any]
# From the best fit to the worst.
State = Literal["decoded", "extra_bytes", "missing_fields", "undecodable", "unknown"]


class _Reading(NamedTuple):
    state: State
    reason: str | None = None
    raw: bytes | None = None
    layout: Layout | None = None
    values: Any = None

    def report(self) -> _Object:
        return {
            "name": self.layout.name if self.layout else None,
            "raw": None if self.raw is None else b64encode(self.raw).decode(),
            "reason": self.reason,
            "state": self.state,
        }


class _Catalog:
    """One program's events, or its instructions, from any number of IDLs."""

    def __init__(self) -> None:
        self._layouts: dict[bytes, list[Layout]] = {}
        self._sizes: list[int] = []

    def add(self, layouts: list[Layout]) -> None:
        for layout in layouts:
            self._layouts.setdefault(layout.discriminator, []).append(layout)
        self._sizes = sorted({len(each) for each in self._layouts}, reverse=True)

    def read(self, data: bytes, accounts: int = 0) -> _Reading:
        """By the first of the layouts that fit best."""
        for size in self._sizes:
            if layouts := self._layouts.get(data[:size]):
                readings = [_read(layout, data) for layout in layouts]
                return min(readings, key=lambda reading: _misfit(reading, accounts))
        return _Reading("unknown", "the IDL has no such discriminator", data)


class AnchorDecoder:
    def __init__(self, idls: Iterable[Idl]) -> None:
        self._events: dict[str, _Catalog] = defaultdict(_Catalog)
        self._instructions: dict[str, _Catalog] = defaultdict(_Catalog)
        for idl in idls:
            self._events[idl.program].add(idl.events)
            self._instructions[idl.program].add(idl.instructions)

    def __call__(self, row: _Object) -> _Object:
        envelope = row.get("accounts")
        logged = trace(row.get("logs"))
        events = [self._logged(line) for line in logged.data if line.program in self._events]
        called, instructions, callers_known = self._calls(envelope)
        inner_known = bool(envelope and envelope["inner_known"])
        # Without the inner instructions, whole logs still show whether one could hold an event.
        calls_seen = callers_known if inner_known else logged.self_callers.isdisjoint(self._events)
        happened = row["err"] is None and row.get("seal") != "reverted"
        for item in (*events, *called, *instructions):
            item["happened"] = happened
        return {
            "events": events + called,
            "events_complete": logged.whole and calls_seen,
            "instructions": instructions,
            "instructions_complete": inner_known,
        }

    def _logged(self, line: DataLine) -> _Object:
        try:
            data = b64decode(line.text, validate=True)
        except ValueError:
            reading = _Reading("unknown", "the line is not one field of base64")
        else:
            reading = self._events[line.program].read(data)
        return _event(reading, line.program, "log") | {"log_index": line.log_index}

    def _calls(self, envelope: _Object | None) -> tuple[list[_Object], list[_Object], bool]:
        """Events, instructions, and whether each event-like call could be traced to its caller."""
        events, instructions, callers_known = [], [], True
        for call, caller in with_callers(envelope["instructions"] if envelope else []):
            program = call["program_id"]
            if program not in self._instructions:
                continue
            data, addresses = _data(call["data"]), call["accounts"] or []
            place = {"inner_index": call.get("inner_index"), "outer": call["outer"]}
            if data is None:
                reading = _Reading("undecodable", "the node gave no usable bytes")
            elif not data.startswith(EVENT_TAG):
                reading = self._instructions[program].read(data, len(addresses))
            elif caller == program:
                reading = self._events[program].read(data.removeprefix(EVENT_TAG))
                events.append(_event(reading, program, "self_cpi") | place)
                continue
            else:
                reading = _Reading("unknown", "an event that the program may not have sent", data)
                callers_known &= caller is not None or not call["inner"]
            instructions.append(_instruction(reading, program, addresses) | place)
        return events, instructions, callers_known


def _data(text: str | None) -> bytes | None:
    if text is None or len(text) > DATA_MAX_CHARS:
        return None
    try:
        return based58.b58decode(text.encode())
    except ValueError:
        return None


def _read(layout: Layout, data: bytes) -> _Reading:
    cursor = Cursor(data, len(layout.discriminator))
    try:
        values = layout.read(cursor)
    except EndsEarly as error:
        return _Reading("missing_fields", str(error), data, layout, error.values)
    except Undecodable as error:
        return _Reading("undecodable", str(error), data, layout)
    if extra := len(data) - cursor.offset:
        return _Reading("extra_bytes", f"bytes after the last field: {extra}", data, layout, values)
    return _Reading("decoded", None, None, layout, values)


def _misfit(reading: _Reading, accounts: int) -> tuple[int, bool]:
    roles = reading.layout.roles if reading.layout else ()
    return get_args(State).index(reading.state), not _filled(roles, accounts)


def _filled(roles: tuple[Role, ...], accounts: int) -> bool:
    return all(role.optional for role in roles[accounts:])


def _event(reading: _Reading, program: str, source: str) -> _Object:
    return reading.report() | {"fields": reading.values, "program": program, "source": source}


def _instruction(reading: _Reading, program: str, addresses: list[str | None]) -> _Object:
    named: _Object | None = None
    # With too few accounts there is no telling which were left out, so none is named.
    if reading.layout and _filled(roles := reading.layout.roles, len(addresses)):
        named = dict.fromkeys(role.name for role in roles)
        for role, address in zip(roles, addresses, strict=False):
            # The program's own address stands in for an optional account that is absent.
            named[role.name] = None if role.optional and address == program else address
    return reading.report() | {
        "accounts": named,
        "args": reading.values,
        "program": program,
        "remaining_accounts": addresses[len(named or ()) :],
    }
