"""The types that every IDL format is turned into, each able to read itself as a JSON value.

A Borsh library would not do. These bytes are anyone's, so the work on them has to be bounded even
where a value takes no bytes. Codama describes layouts that are not Borsh: other widths of length
and tag, and fields that run to the end. And a reading must tell bytes that end between two fields,
as an older program writes them, from bytes that are wrong.
"""

import math
import struct
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import based58

DEPTH_MAX = 64
VALUES_MAX = 65_536


class Undecodable(Exception):
    """The bytes are not a value of the type. `path` names the field, outermost first."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str] = []
        # If the bytes merely end between two fields: the values before the end, and the next name.
        self.ends_early: tuple[dict[str, Any], str] | None = None

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.reason}" if self.path else self.reason


class Cursor:
    __slots__ = ("data", "depth", "end", "is_blank", "offset", "values")

    def __init__(self, data: bytes, offset: int = 0) -> None:
        self.data = data
        self.offset = offset
        self.end = len(data)
        self.depth = 0
        self.values = 0
        self.is_blank = False

    def take(self, size: int) -> bytes:
        start, self.offset = self.offset, self.offset + size
        if self.offset > self.end:
            raise Undecodable(f"too short: needs {size} bytes, has {self.end - start}")
        return self.data[start : self.offset]

    def length(self, length: "Length") -> int:
        if length is None:
            return self.end - self.offset
        if isinstance(length, int):
            return length
        return int.from_bytes(self.take(length.bits // 8), length.order)

    def flag(self, tag: "Integer") -> bool:
        if (number := self.length(tag)) > 1:
            raise Undecodable(f"{number} where 0 or 1 belongs")
        return number == 1

    def room(self, item: "Type") -> int:
        """The bytes that an item of a fixed size takes here, whatever they hold."""
        blank = Cursor(bytes(self.end), self.offset)
        blank.depth, blank.values, blank.is_blank = self.depth, self.values, True
        blank.enter(1)
        item.read(blank)
        self.values = blank.values
        return blank.offset - self.offset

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


class Type:
    def read(self, cursor: Cursor) -> Any:
        raise NotImplementedError

    def parts(self) -> Iterable["Type"]:
        return ()


@dataclass(frozen=True)
class Integer(Type):
    bits: int
    signed: bool = False
    order: Literal["little", "big"] = "little"

    def read(self, cursor: Cursor) -> Any:
        number = int.from_bytes(cursor.take(self.bits // 8), self.order, signed=self.signed)
        # By type and not by value: a field that is a number today must not be a string tomorrow.
        return str(number) if self.bits > 32 else number


U8, U32 = Integer(8), Integer(32)

# Fixed, written before the value, or (None) whatever is left.
Length = int | Integer | None


@dataclass(frozen=True)
class Float(Type):
    bits: int
    order: Literal["little", "big"] = "little"

    def read(self, cursor: Cursor) -> Any:
        code = ("<" if self.order == "little" else ">") + ("f" if self.bits == 32 else "d")
        [number] = struct.unpack(code, cursor.take(self.bits // 8))
        if math.isnan(number):
            raise Undecodable("NaN, which Borsh forbids")
        return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(number, number)


NUMBERS: dict[str, Integer | Float] = {
    **{f"u{bits}": Integer(bits) for bits in (8, 16, 32, 64, 128, 256)},
    **{f"i{bits}": Integer(bits, signed=True) for bits in (8, 16, 32, 64, 128, 256)},
    "f32": Float(32),
    "f64": Float(64),
}


@dataclass(frozen=True)
class Bool(Type):
    tag: Integer = U8

    def read(self, cursor: Cursor) -> Any:
        return cursor.flag(self.tag)


@dataclass(frozen=True)
class Text(Type):
    length: Length = U32

    def read(self, cursor: Cursor) -> Any:
        try:
            text = cursor.take(cursor.length(self.length)).decode()
        except UnicodeDecodeError:
            raise Undecodable("not UTF-8") from None
        return text.rstrip("\0") if isinstance(self.length, int) else text


@dataclass(frozen=True)
class Bytes(Type):
    length: Length = U32

    def read(self, cursor: Cursor) -> Any:
        return b64encode(cursor.take(cursor.length(self.length))).decode()


@dataclass(frozen=True)
class Address(Type):
    def read(self, cursor: Cursor) -> Any:
        return based58.b58encode(cursor.take(32)).decode()


@dataclass(frozen=True)
class Alias(Type):
    """The item itself, one level down, so that a type defined as itself meets the depth limit."""

    item: Type

    def read(self, cursor: Cursor) -> Any:
        cursor.enter(1)
        return cursor.leave(self.item.read(cursor))

    def parts(self) -> Iterable[Type]:
        return (self.item,)


@dataclass(frozen=True)
class Sized(Alias):
    """The item within a stated number of bytes, which it need not fill."""

    length: int | Integer

    def read(self, cursor: Cursor) -> Any:
        size = len(cursor.take(cursor.length(self.length)))
        outer_end, end = cursor.end, cursor.offset
        cursor.offset, cursor.end = end - size, end
        try:
            return super().read(cursor)
        finally:
            cursor.offset, cursor.end = end, outer_end


@dataclass(frozen=True)
class Option(Alias):
    # An absent value is a tag of 0, an item that is all zeros, or the end of the bytes.
    absent: Integer | Literal["zeros", "end"] = U8
    padded: bool = False  # After a tag of 0 the item still takes its room.

    def read(self, cursor: Cursor) -> Any:
        if self.absent == "zeros":
            present = any(cursor.data[cursor.offset : cursor.offset + cursor.room(self.item)])
        elif self.absent == "end":
            present = cursor.offset < cursor.end
        else:
            present = cursor.flag(self.absent)
        if present:
            return super().read(cursor)
        if self.padded or self.absent == "zeros":
            cursor.take(cursor.room(self.item))
        return None


@dataclass(frozen=True)
class List(Type):
    """Also a set, and a map as its pairs: a JSON object could keep neither every key nor order."""

    item: Type
    length: Length = U32

    def read(self, cursor: Cursor) -> Any:
        if self.length is None:
            values = []
            while cursor.offset < cursor.end:
                cursor.enter(1)
                values.append(cursor.leave(self.item.read(cursor)))
            return values
        cursor.enter(count := cursor.length(self.length))
        return cursor.leave([self.item.read(cursor) for _ in range(count)])

    def parts(self) -> Iterable[Type]:
        return (self.item,)


@dataclass(frozen=True)
class Tuple(Type):
    items: Sequence[Type]

    def read(self, cursor: Cursor) -> Any:
        cursor.enter(len(self.items))
        return cursor.leave([item.read(cursor) for item in self.items])

    def parts(self) -> Iterable[Type]:
        return self.items


@dataclass(frozen=True)
class Struct(Type):
    fields: Mapping[str, Type]

    def read(self, cursor: Cursor) -> Any:
        cursor.enter(len(self.fields))
        values: dict[str, Any] = {}
        for name, field in self.fields.items():
            start = cursor.offset
            try:
                values[name] = field.read(cursor)
            except Undecodable as error:
                if values and start == cursor.end:
                    error.ends_early = values, name
                elif error.ends_early and len(values) == len(self.fields) - 1 and has_names(field):
                    inner, following = error.ends_early
                    error.ends_early = values | {name: inner}, f"{name}.{following}"
                else:
                    error.ends_early = None
                error.path.insert(0, name)
                raise
        return cursor.leave(values)

    def parts(self) -> Iterable[Type]:
        return self.fields.values()


@dataclass(frozen=True)
class Enum(Type):
    variants: Mapping[int, Struct]  # By tag. Each has one field, under the variant's name.
    tag: Integer = U8

    def read(self, cursor: Cursor) -> Any:
        tag = cursor.length(self.tag)
        if cursor.is_blank:  # There need be no variant 0.
            tag = min(self.variants, default=0)
        if tag not in self.variants:
            raise Undecodable(f"variant {tag} of an enum that has {len(self.variants)}")
        return self.variants[tag].read(cursor)

    def parts(self) -> Iterable[Type]:
        return self.variants.values()


@dataclass(frozen=True)
class Link(Type):
    """A type that is defined by name. It is looked up late, since it may contain itself."""

    name: str
    target: Callable[[], Type]

    def read(self, cursor: Cursor) -> Any:
        return self.target().read(cursor)

    def parts(self) -> Iterable[Type]:
        return (self.target(),)


@dataclass(frozen=True)
class Unsupported(Type):
    """Real IDLs have gaps. One spoils only the values that hold it."""

    reason: str

    def read(self, cursor: Cursor) -> Any:
        raise Undecodable(self.reason)


def has_names(type_: Type) -> bool:
    return isinstance(unwrap(type_)[0], Struct | Enum)


def unwrap(type_: Type) -> tuple[Type, bool]:
    """What a value is, whatever names and wrappers it has, and whether it may be null."""
    optional = False
    for _ in range(2 * DEPTH_MAX):
        if not isinstance(type_, Alias | Link):
            break
        optional |= isinstance(type_, Option)
        [type_] = type_.parts()
    return type_, optional
