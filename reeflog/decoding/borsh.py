"""Borsh, read into values that are safe as JSON. Each type is a function, built from smaller ones.

The bytes come from the chain, so a length in them is trusted no further than the limits below.
"""

import math
import struct
from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import Any, Literal

import based58

DEPTH_MAX = 64
VALUES_MAX = 65_536


class Undecodable(Exception):
    """The bytes are not a value of the type. `path` names the field, outermost first."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.reason}" if self.path else self.reason


class EndsEarly(Undecodable):
    """The bytes end just between two fields of the outermost struct."""

    def __init__(self, next_field: str, values: dict[str, Any]) -> None:
        super().__init__(f"the bytes end before {next_field}")
        self.values = values


class Cursor:
    __slots__ = ("data", "depth", "offset", "values")

    def __init__(self, data: bytes, offset: int = 0) -> None:
        self.data = data
        self.offset = offset
        self.depth = 0
        self.values = 0

    def take(self, size: int) -> bytes:
        start, self.offset = self.offset, self.offset + size
        if self.offset > len(self.data):
            raise Undecodable(f"too short: needs {size} bytes, has {len(self.data) - start}")
        return self.data[start : self.offset]

    def enter(self, values: int) -> None:
        """Counted before they are read, since an empty struct costs time but no bytes."""
        self.depth += 1
        self.values += values
        if self.depth > DEPTH_MAX:
            raise Undecodable(f"nested more than {DEPTH_MAX} deep")
        if self.values > VALUES_MAX:
            raise Undecodable(f"more than {VALUES_MAX} values")

    def leave(self, value: Any) -> Any:
        self.depth -= 1
        return value


Read = Callable[[Cursor], Any]


def record(fields: Sequence[tuple[str, Read]]) -> Read:
    def read(cursor: Cursor) -> Any:
        cursor.enter(len(fields))
        outermost = cursor.depth == 1
        values: dict[str, Any] = {}
        for name, field in fields:
            start = cursor.offset
            try:
                values[name] = field(cursor)
            except Undecodable as error:
                if outermost and values and start == len(cursor.data):
                    raise EndsEarly(name, values) from None
                error.path.insert(0, name)
                raise
        return cursor.leave(values)

    return read


def sequence(items: Sequence[Read]) -> Read:
    def read(cursor: Cursor) -> Any:
        cursor.enter(len(items))
        return cursor.leave([item(cursor) for item in items])

    return read


def array(item: Read, length: int) -> Read:
    def read(cursor: Cursor) -> Any:
        cursor.enter(length)
        return cursor.leave([item(cursor) for _ in range(length)])

    return read


def vector(item: Read) -> Read:
    return lambda cursor: array(item, _length(cursor))(cursor)


def option(item: Read) -> Read:
    some = alias(item)
    return lambda cursor: some(cursor) if _flag(cursor) else None


def alias(item: Read) -> Read:
    """The item itself, one level down, so that a type defined as itself meets the depth limit."""

    def read(cursor: Cursor) -> Any:
        cursor.enter(1)
        return cursor.leave(item(cursor))

    return read


def enum(variants: Sequence[tuple[str, Read]]) -> Read:
    choices = [record([variant]) for variant in variants]

    def read(cursor: Cursor) -> Any:
        [tag] = cursor.take(1)
        if tag >= len(choices):
            raise Undecodable(f"variant {tag} of an enum that has {len(choices)}")
        return choices[tag](cursor)

    return read


def unreadable(reason: str) -> Read:
    def read(_: Cursor) -> Any:
        raise Undecodable(reason)

    return read


def _integer(bits: int, signed: bool) -> Read:
    size = bits // 8
    # By type and not by value: a field that is a number today must not be a string tomorrow.
    if bits > 32:
        return lambda cursor: str(int.from_bytes(cursor.take(size), "little", signed=signed))
    return lambda cursor: int.from_bytes(cursor.take(size), "little", signed=signed)


def _float(code: Literal["<f", "<d"]) -> Read:
    layout = struct.Struct(code)

    def read(cursor: Cursor) -> Any:
        [number] = layout.unpack(cursor.take(layout.size))
        if math.isnan(number):
            raise Undecodable("NaN, which Borsh forbids")
        return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(number, number)

    return read


def _flag(cursor: Cursor) -> bool:
    [byte] = cursor.take(1)
    if byte > 1:
        raise Undecodable(f"{byte} where 0 or 1 belongs")
    return byte == 1


def _string(cursor: Cursor) -> str:
    try:
        return cursor.take(_length(cursor)).decode()
    except UnicodeDecodeError:
        raise Undecodable("not UTF-8") from None


def _bytes(cursor: Cursor) -> str:
    return b64encode(cursor.take(_length(cursor))).decode()


def _address(cursor: Cursor) -> str:
    return based58.b58encode(cursor.take(32)).decode()


_length = _integer(32, signed=False)

PRIMITIVES: dict[str, Read] = {
    **{f"u{bits}": _integer(bits, signed=False) for bits in (8, 16, 32, 64, 128, 256)},
    **{f"i{bits}": _integer(bits, signed=True) for bits in (8, 16, 32, 64, 128, 256)},
    "f32": _float("<f"),
    "f64": _float("<d"),
    "bool": _flag,
    "string": _string,
    "bytes": _bytes,
    "pubkey": _address,
    "publicKey": _address,
}
