"""Records as CSV, and as JSON lines."""

import csv
import io
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from math import isfinite
from typing import Any

import msgspec

from reeflog.base.text import escape
from reeflog.delivery.export.tables import Column, Kind, Record

Convert = Callable[[Any], Any]

# What a spreadsheet would run, in full-width forms too, and the apostrophe that prevents it.
_FORMULA = re.compile("\\s*[-=+@'\uff0b\uff0d\uff1d\uff20]")


def csv_of(columns: list[Column], pages: Iterable[list[Record]]) -> Iterator[bytes]:
    converts = [_IN_CSV.get(column.kind) for column in columns]
    yield _csv_lines([[_as_text(column.name) for column in columns]])
    for records in pages:
        yield _csv_lines(_converted(records, converts))


def jsonl_of(columns: list[Column], pages: Iterable[list[Record]]) -> Iterator[bytes]:
    names, converts = [column.name for column in columns], list(map(_in_json, columns))
    encode = msgspec.json.Encoder().encode_lines
    for records in pages:
        yield encode(
            [dict(zip(names, each, strict=True)) for each in _converted(records, converts)]
        )


def json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _converted(records: list[Record], converts: list[Convert | None]) -> Iterator[Record]:
    needed = [(place, convert) for place, convert in enumerate(converts) if convert]
    for values in map(list, records):
        for place, convert in needed:
            if values[place] is not None:
                values[place] = convert(values[place])
        yield values


def _csv_lines(records: Iterable[Record]) -> bytes:
    csv.writer(lines := io.StringIO()).writerows(records)
    return lines.getvalue().encode()


def _as_text(text: str) -> str:
    text = escape(text)
    return f"'{text}" if _FORMULA.match(text) else text


def _iso(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _in_json(column: Column) -> Convert | None:
    """As in a row, an IDL's integer of 64 bits or more is text, since many readers round it."""
    if column.kind == "float":
        return lambda number: number if isfinite(number) else str(number)
    if column.kind == "integer" and column.bits >= 64:
        return str
    return _iso if column.kind == "time" else None


_IN_CSV: dict[Kind, Convert] = {
    "bool": json_text,
    "text": _as_text,
    "bytes": lambda data: _as_text(b64encode(data).decode()),
    "json": partial(json.dumps, separators=(",", ":")),
    "time": _iso,
}
