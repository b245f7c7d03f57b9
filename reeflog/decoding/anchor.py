"""Anchor IDLs, in the format of 0.30 and later or the one before it, and Shank's dialect."""

import re
import reprlib
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from typing import Annotated, Any

import msgspec

from reeflog.decoding import borsh
from reeflog.decoding.borsh import Type, Unsupported
from reeflog.decoding.model import CustomError, Idl, Kind, Layout, Role, roles_of, struct_of

# What the generic parameters in reach stand for: a type, or the length of an array.
_Scope = dict[str, Type | int]
_Discriminator = list[Annotated[int, msgspec.Meta(ge=0, le=255)]]

_PRIMITIVES: dict[str, Type] = {
    **borsh.NUMBERS,
    "bool": borsh.Bool(),
    "string": borsh.Text(),
    "bytes": borsh.Bytes(),
    "pubkey": borsh.Address(),
    "publicKey": borsh.Address(),
}


class _Parameter(msgspec.Struct):
    name: str


class _Variant(msgspec.Struct):
    name: str
    fields: list[Any] | None = None


class _Body(msgspec.Struct):
    kind: str
    fields: list[Any] | None = None
    variants: list[_Variant] = []
    alias: Any = None
    value: Any = None  # What `alias` was called before Anchor 0.30.


class Definition(msgspec.Struct):
    name: str
    type: _Body | None = None  # From Anchor 0.30 on, an account's entry has none.
    generics: list[_Parameter | str] = []
    serialization: Any = "borsh"


class _Account(msgspec.Struct, rename="camel"):
    name: str
    optional: bool = False
    is_optional: bool = False
    accounts: "list[_Account] | None" = None  # A group.


class _Instruction(msgspec.Struct):
    name: str
    accounts: list[_Account] | None = None
    args: list[Any] | None = None
    discriminator: _Discriminator | None = None
    discriminant: Any = None  # Shank's.


class _Event(msgspec.Struct):
    name: str
    discriminator: _Discriminator | None = None
    fields: list[Any] | None = None  # From 0.30 on, they are in the type of the same name.


class _Metadata(msgspec.Struct):
    address: str | None = None
    origin: Any = None


class _File(msgspec.Struct):
    instructions: list[_Instruction]
    address: str | None = None
    metadata: _Metadata | None = None
    events: list[_Event] | None = None
    types: list[Definition] | None = None
    accounts: list[Definition] | None = None
    errors: Any = None


def parse(document: Any) -> list[Idl]:
    file = msgspec.convert(document, _File)
    metadata = file.metadata or _Metadata()
    types = Types([*(file.types or ()), *(file.accounts or ())])
    layouts = [_event(each, types) for each in file.events or ()]
    layouts += [_instruction(each, types) for each in file.instructions]
    program, errors = file.address or metadata.address, dict(_errors(file.errors))
    return [Idl("shank" if metadata.origin == "shank" else "anchor", program, layouts, errors)]


class Types:
    def __init__(self, definitions: Iterable[Definition]) -> None:
        self._definitions: dict[str, Definition] = {}
        self._ambiguous: set[str] = set()
        for each in definitions:
            if each.type and self._definitions.setdefault(each.name, each).type != each.type:
                self._ambiguous.add(each.name)
        self.named = cache(lambda name: self._defined(name, [], {}))

    def fields(self, fields: list[Any], scope: _Scope) -> Type:
        """Named fields read as an object, and bare types as a list."""
        if fields and not any(isinstance(field, dict) and "name" in field for field in fields):
            return borsh.Tuple([self._type(field, scope) for field in fields])
        named = []
        for field in fields:
            match field:
                case {"name": str(name), "type": described}:
                    named.append((name, self._type(described, scope)))
                case _:
                    return Unsupported(f"the field {reprlib.repr(field)} needs a name and a type")
        return struct_of(named)

    def _type(self, described: Any, scope: _Scope) -> Type:
        match described:
            case str(name) if name in _PRIMITIVES:
                return _PRIMITIVES[name]
            case {"option": item}:
                return borsh.Option(self._type(item, scope))
            case {"coption": item}:
                return borsh.Option(self._type(item, scope), borsh.U32, padded=True)
            case {"vec": item} | {"hashSet": item} | {"bTreeSet": item}:
                return borsh.List(self._type(item, scope))
            case {"hashMap": [key, value]} | {"bTreeMap": [key, value]}:
                return borsh.List(self._type({"tuple": [key, value]}, scope))
            case {"tuple": [*items]}:
                return borsh.Tuple([self._type(item, scope) for item in items])
            case {"array": [item, length]}:
                return self._array(self._type(item, scope), length, scope)
            case {"defined": {"name": str(name), "generics": [_, *_] as arguments}}:
                return self._defined(name, arguments, scope)
            case {"defined": str(name) | {"name": str(name)}}:
                return self.named(name)
            case {"generic": str(name)} if isinstance(bound := scope.get(name), Type):
                return bound
        return Unsupported(f"the type {reprlib.repr(described)} is not supported")

    def _array(self, item: Type, length: Any, scope: _Scope) -> Type:
        match length:
            case int() if length >= 0:
                return borsh.List(item, length)
            case {"generic": str(name)}:
                if isinstance(bound := scope.get(name), int):
                    return borsh.List(item, bound)
                return Unsupported(f"the IDL gives no value for the length {name}")
        return Unsupported(f"{reprlib.repr(length)} is not the length of an array")

    def _defined(self, name: str, arguments: Iterable[Any], scope: _Scope) -> Type:
        definition = self._definitions.get(name)
        if definition is None:
            return Unsupported(f"the IDL does not define the type {name}")
        if name in self._ambiguous:
            return Unsupported(f"the IDL defines the type {name!r} in two ways")
        bound = {
            parameter if isinstance(parameter, str) else parameter.name: self._bind(each, scope)
            for parameter, each in zip(definition.generics, arguments, strict=False)
        }
        return borsh.Link(name, cache(lambda: self._define(definition, bound)))

    def _bind(self, argument: Any, scope: _Scope) -> Type | int:
        match argument:
            case {"type": {"generic": str(name)}} | {"value": str(name)} if name in scope:
                return scope[name]
            case {"type": described}:
                return self._type(described, scope)
            case {"value": str(text)} if text.isdecimal() and len(text) < 10:
                return int(text)
        return Unsupported(f"the argument {reprlib.repr(argument)} is not supported")

    def _define(self, definition: Definition, scope: _Scope) -> Type:
        # A zero-copy type is Borsh too when it travels in an event or an argument.
        if definition.serialization not in ("borsh", "bytemuck", "bytemuckunsafe"):
            return Unsupported(f"the type {definition.name} has a serialization of its own")
        match definition.type:
            case _Body(kind="struct", fields=fields):
                return self.fields(fields or [], scope)
            case _Body(kind="enum", variants=variants):
                each = [
                    borsh.Struct({v.name: self.fields(v.fields or [], scope)}) for v in variants
                ]
                return borsh.Enum(dict(enumerate(each)))
            case _Body(kind="type", alias=described) | _Body(kind="alias", value=described):
                return borsh.Alias(self._type(described, scope))
        return Unsupported(f"the type {definition.name} is of an unknown kind")


def _event(event: _Event, types: Types) -> Layout:
    body = types.named(event.name) if event.fields is None else types.fields(event.fields, {})
    discriminator = bytes(event.discriminator or _hashed(f"event:{event.name}"))
    return _layout("event", event.name, [discriminator], body)


def _instruction(instruction: _Instruction, types: Types) -> Layout:
    body = types.fields(instruction.args or [], {})
    roles = roles_of(_accounts(instruction.accounts or [], ""))
    return _layout("instruction", instruction.name, _discriminators(instruction), body, roles)


def _layout(
    kind: Kind, name: str, discriminators: list[bytes], body: Type, roles: tuple[Role, ...] = ()
) -> Layout:
    start = max(map(len, discriminators), default=0)
    return Layout(kind, name, tuple(discriminators), start, body, roles)


def _discriminators(instruction: _Instruction) -> list[bytes]:
    if instruction.discriminator:
        return [bytes(instruction.discriminator)]
    match instruction.discriminant:
        case None:
            return [_hashed(f"global:{name}") for name in _rust_names(instruction.name)]
        case {"type": "u8" | "u16" | "u32" | "u64" as width, "value": int(value)}:
            bits = int(width[1:])
            return [value.to_bytes(bits // 8, "little")] if 0 <= value < 2**bits else []
    return []


def _accounts(accounts: list[_Account], prefix: str) -> Iterator[tuple[str, bool]]:
    for account in accounts:
        if account.accounts is None:
            yield prefix + account.name, account.optional or account.is_optional
        else:
            yield from _accounts(account.accounts, f"{prefix}{account.name}.")


def _errors(errors: Any) -> Iterator[tuple[int, CustomError]]:
    for error in errors if isinstance(errors, list) else ():
        match error:
            case {"code": int(code), "name": str(name), "msg": str(message)}:
                yield code, CustomError(name, message)
            case {"code": int(code), "name": str(name)}:
                yield code, CustomError(name, None)


def _rust_names(name: str) -> set[str]:
    """The old format has `claim2` for both `claim2` and `claim_2`. The hash tells which it was."""
    snake = re.sub(r"(?<=[^_])(?=[A-Z])", "_", name).lower()
    return {snake, re.sub(r"(?<=[a-z])(?=[0-9])", "_", snake)}


def _hashed(preimage: str) -> bytes:
    return sha256(preimage.encode()).digest()[:8]
