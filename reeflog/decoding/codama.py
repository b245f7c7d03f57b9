"""Codama IDLs: a tree of nodes, which may describe several programs."""

import reprlib
from base64 import b64decode
from dataclasses import replace
from typing import Any

import msgspec

from reeflog.decoding import borsh
from reeflog.decoding.borsh import Integer, Type, Unsupported
from reeflog.decoding.model import CustomError, Idl, Kind, Layout, roles_of, struct_of

_U8 = {"kind": "numberTypeNode", "format": "u8"}


class _Field(msgspec.Struct, rename="camel"):
    name: str
    type: Any = None
    default_value: Any = None


class _Account(msgspec.Struct, rename="camel"):
    name: str
    is_optional: bool = False


class _Item(msgspec.Struct):
    name: str
    discriminators: list[Any] = []
    accounts: list[_Account] = []
    arguments: list[_Field] = []
    data: Any = None  # An event has this, and neither of the two above.


class _Error(msgspec.Struct):
    name: str
    code: int
    message: str | None = None


class _Program(msgspec.Struct, rename="camel"):
    name: str = ""
    public_key: str | None = None
    instructions: list[_Item] = []
    events: list[_Item] = []
    defined_types: list[_Field] = []
    errors: list[_Error] = []


class _Root(msgspec.Struct, rename="camel"):
    program: _Program
    additional_programs: list[_Program] = []


class _Unreadable(Exception):
    """A node that is malformed, or of a kind that is not read."""

    def __init__(self, node: Any) -> None:
        kind = node.get("format", node.get("kind", node)) if isinstance(node, dict) else node
        super().__init__(f"this {reprlib.repr(kind)} is not supported")


def parse(document: Any) -> list[Idl]:
    root = msgspec.convert(document, _Root)
    defined: dict[tuple[str, str], Type] = {}
    idls = []
    for program in (root.program, *root.additional_programs):
        nodes = _Nodes(program, defined)
        layouts = [nodes.layout("event", each) for each in program.events]
        layouts += [nodes.layout("instruction", each) for each in program.instructions]
        errors = {
            each.code: CustomError(each.name, each.message or None) for each in program.errors
        }
        # An additional program without an address is there only for its types.
        if program.public_key or program is root.program:
            idls.append(Idl("codama", program.public_key, layouts, errors))
    return idls


class _Nodes:
    def __init__(self, program: _Program, defined: dict[tuple[str, str], Type]) -> None:
        self._program = program
        self._defined = defined
        for each in program.defined_types:
            type_ = self._type(each.type)
            linked = isinstance(type_, borsh.Link)
            defined[program.name, each.name] = borsh.Alias(type_) if linked else type_

    def layout(self, kind: Kind, item: _Item) -> Layout:
        roles = roles_of((each.name, each.is_optional) for each in item.accounts)
        try:
            discriminator, start, body = self._split(item)
        except (_Unreadable, ValueError, OverflowError) as error:
            return Layout(kind, item.name, (), 0, Unsupported(f"discriminator: {error}"))
        # A program with one instruction, such as Memo, needs no discriminator.
        alone = kind == "instruction" and len(self._program.instructions) == 1
        discriminators = (discriminator,) if discriminator or alone else ()
        return Layout(kind, item.name, discriminators, start, body, roles)

    def _split(self, item: _Item) -> tuple[bytes, int, Type]:
        """The discriminator, where the body starts, and the body."""
        fields, data, start = list(item.arguments), item.data, 0
        match data:
            case {"kind": "hiddenPrefixTypeNode", "prefix": [*constants], "type": data}:
                start = sum(len(_constant(each)) for each in constants)
        match data:
            case {"kind": "structTypeNode", "fields": listed}:
                fields, data = msgspec.convert(listed, list[_Field]), None
        discriminator = b""
        for node in item.discriminators:
            if not isinstance(node, dict) or node.get("offset", 0) != len(discriminator):
                raise _Unreadable(node)
            match node:
                case {"kind": "constantDiscriminatorNode", "constant": constant}:
                    discriminator += _constant(constant)
                case {"kind": "fieldDiscriminatorNode", "name": name} if (
                    fields and fields[0].name == name and start == len(discriminator)
                ):
                    field = fields.pop(0)
                    discriminator += _encode(field.type, field.default_value)
                    start = len(discriminator)
                case _:
                    raise _Unreadable(node)
        return discriminator, start, self._struct(fields) if data is None else self._type(data)

    def _struct(self, fields: list[_Field]) -> Type:
        return struct_of((field.name, self._type(field.type)) for field in fields)

    def _type(self, node: Any) -> Type:
        try:
            return _scalar(node) or self._wrapper(node) or self._collection(node)
        except (_Unreadable, msgspec.ValidationError) as error:
            return Unsupported(str(error))

    def _wrapper(self, node: Any) -> Type | None:
        match node:
            case {"kind": "definedTypeLinkNode", "name": str(name), "program": {"name": str(home)}}:
                return self._link(home, name)
            case {"kind": "definedTypeLinkNode", "name": str(name)}:
                return self._link(self._program.name, name)
            case {"kind": "optionTypeNode", "item": item}:
                tag = _integer(node.get("prefix", _U8))
                return borsh.Option(self._type(item), tag, padded=bool(node.get("fixed")))
            case {"kind": "zeroableOptionTypeNode", "item": item} if not node.get("zeroValue"):
                return borsh.Option(self._type(item), "zeros")
            case {"kind": "remainderOptionTypeNode", "item": item}:
                return borsh.Option(self._type(item), "end")
            case {"kind": "fixedSizeTypeNode", "type": item, "size": int(size)} if size >= 0:
                return _sized(self._type(item), size)
            case {"kind": "sizePrefixTypeNode", "type": item, "prefix": prefix}:
                return _sized(self._type(item), _integer(prefix))
        return None

    def _collection(self, node: Any) -> Type:
        match node:
            case {"kind": "structTypeNode"}:
                return self._struct(msgspec.convert(node.get("fields", []), list[_Field]))
            case {"kind": "tupleTypeNode", "items": [*items]}:
                return borsh.Tuple([self._type(item) for item in items])
            case {"kind": "arrayTypeNode" | "setTypeNode", "item": item, "count": count}:
                return borsh.List(self._type(item), _count(count))
            case {"kind": "mapTypeNode", "key": key, "value": value, "count": count}:
                return borsh.List(borsh.Tuple([self._type(key), self._type(value)]), _count(count))
            case {"kind": "enumTypeNode", "variants": [*variants]}:
                tagged = dict(self._variant(*each) for each in enumerate(variants))
                if len(tagged) == len(variants):
                    return borsh.Enum(tagged, _integer(node.get("size", _U8)))
        raise _Unreadable(node)

    def _variant(self, index: int, node: Any) -> tuple[int, borsh.Struct]:
        match node:
            case {"name": str(name)} if isinstance(tag := node.get("discriminator", index), int):
                body = node.get("struct") or node.get("tuple") or {"kind": "structTypeNode"}
                return tag, borsh.Struct({name: self._type(body)})
        raise _Unreadable(node)

    def _link(self, program: str, name: str) -> Type:
        missing = Unsupported(f"the IDL does not define the type {name}")
        return borsh.Link(f"{program}.{name}", lambda: self._defined.get((program, name), missing))


def _scalar(node: Any) -> Type | None:
    match node:
        case {"kind": "numberTypeNode", "format": str(name)} if name in borsh.NUMBERS:
            big = node.get("endian") == "be"
            return replace(borsh.NUMBERS[name], order="big" if big else "little")
        case {"kind": "amountTypeNode" | "dateTimeTypeNode" | "solAmountTypeNode", "number": inner}:
            return _scalar(inner)
        case {"kind": "booleanTypeNode"}:
            return borsh.Bool(_integer(node.get("size", _U8)))
        case {"kind": "publicKeyTypeNode"}:
            return borsh.Address()
        case {"kind": "stringTypeNode", "encoding": "utf8"}:
            return borsh.Text(None)
        case {"kind": "bytesTypeNode"}:
            return borsh.Bytes(None)
    return None


def _integer(node: Any) -> Integer:
    if not isinstance(number := _scalar(node), Integer):
        raise _Unreadable(node)
    return number


def _sized(item: Type, length: int | Integer) -> Type:
    if isinstance(item, borsh.Text | borsh.Bytes) and item.length is None:
        return replace(item, length=length)
    return borsh.Sized(item, length)


def _count(node: Any) -> borsh.Length:
    match node:
        case {"kind": "fixedCountNode", "value": int(count)} if count >= 0:
            return count
        case {"kind": "prefixedCountNode", "prefix": prefix}:
            return _integer(prefix)
        case {"kind": "remainderCountNode"}:
            return None
    raise _Unreadable(node)


def _constant(node: Any) -> bytes:
    match node:
        case {"type": type_, "value": value}:
            return _encode(type_, value)
    raise _Unreadable(node)


def _encode(type_: Any, value: Any) -> bytes:
    """The bytes of a value in a discriminator."""
    match type_, value:
        case {"kind": "fixedSizeTypeNode", "type": inner, "size": size}, _:
            if len(data := _encode(inner, value)) == size:
                return data
        case _, {"kind": "numberValueNode", "number": int(number)}:
            integer = _integer(type_)
            return number.to_bytes(integer.bits // 8, integer.order, signed=integer.signed)
        case {"kind": "bytesTypeNode"}, {"encoding": "base16", "data": str(text)}:
            return bytes.fromhex(text)
        case {"kind": "bytesTypeNode"}, {"encoding": "base64", "data": str(text)}:
            return b64decode(text, validate=True)
        case {"item": item, "count": {"kind": "fixedCountNode"}}, {"items": [*values]}:
            return b"".join(_encode(item, each) for each in values)
    raise _Unreadable(value)
