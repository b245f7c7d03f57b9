"""From the types that an IDL describes, in either format, to functions that read them.

A type that is unknown or undefined spoils only the values that hold one: real IDLs have such gaps.
"""

import reprlib
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec

from reeflog.decoding import borsh
from reeflog.decoding.borsh import Read

# What the generic parameters in reach stand for: a type, or the length of an array.
_Scope = dict[str, Read | int]


class BadIdl(Exception):
    """The IDL is malformed or ambiguous."""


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


class Types:
    def __init__(self, definitions: Iterable[Definition]) -> None:
        self._definitions: dict[str, Definition] = {}
        for each in definitions:
            if each.type and self._definitions.setdefault(each.name, each).type != each.type:
                raise BadIdl(f"it defines the type {each.name!r} in two ways")
        self._readers = {name: self._define(each, {}) for name, each in self._definitions.items()}

    def named(self, name: str) -> Read:
        return self._defined(name, [], {})

    def fields(self, fields: list[Any], scope: _Scope) -> Read:
        """Named fields read as an object, and bare types as a list."""
        if fields and not any(isinstance(field, dict) and "name" in field for field in fields):
            return borsh.sequence([self._type(field, scope) for field in fields])
        named = [self._field(field, scope) for field in fields]
        refuse_repeats("field", (name for name, _ in named))
        return borsh.record(named)

    def _field(self, field: Any, scope: _Scope) -> tuple[str, Read]:
        match field:
            case {"name": str(name), "type": described}:
                return name, self._type(described, scope)
        raise BadIdl(f"the field {reprlib.repr(field)} needs a name and a type")

    def _type(self, described: Any, scope: _Scope) -> Read:
        match described:
            case str(name) if name in borsh.PRIMITIVES:
                return borsh.PRIMITIVES[name]
            case {"option": item}:
                return borsh.option(self._type(item, scope))
            case {"vec": item}:
                return borsh.vector(self._type(item, scope))
            case {"array": [item, length]}:
                return self._array(self._type(item, scope), length, scope)
            case {"defined": {"name": str(name), "generics": list(arguments)}}:
                return self._defined(name, arguments, scope)
            case {"defined": str(name) | {"name": str(name)}}:
                return self.named(name)
            case {"generic": str(name)} if callable(bound := scope.get(name)):
                return bound
            case str() | dict():
                return borsh.unreadable(f"the type {reprlib.repr(described)} is not supported")
        raise BadIdl(f"{reprlib.repr(described)} is not a type")

    def _array(self, item: Read, length: Any, scope: _Scope) -> Read:
        match length:
            case int() if length >= 0:
                return borsh.array(item, length)
            case {"generic": str(name)}:
                if isinstance(bound := scope.get(name), int):
                    return borsh.array(item, bound)
                return borsh.unreadable(f"the IDL gives no value for the length {name}")
        raise BadIdl(f"{reprlib.repr(length)} is not the length of an array")

    def _defined(self, name: str, arguments: list[Any], scope: _Scope) -> Read:
        definition = self._definitions.get(name)
        if definition is None:
            return borsh.unreadable(f"the IDL does not define the type {name}")
        # Both look-ups wait for the first value, since a type may contain itself.
        if not arguments:
            return lambda cursor: self._readers[name](cursor)
        bound = {
            parameter if isinstance(parameter, str) else parameter.name: self._bind(each, scope)
            for parameter, each in zip(definition.generics, arguments, strict=False)
        }
        instance = cache(lambda: self._define(definition, bound))
        return lambda cursor: instance()(cursor)

    def _bind(self, argument: Any, scope: _Scope) -> Read | int:
        match argument:
            case {"type": {"generic": str(name)}} | {"value": str(name)} if name in scope:
                return scope[name]
            case {"type": described}:
                return self._type(described, scope)
            case {"value": str(text)} if text.isdecimal() and len(text) < 10:
                return int(text)
        return borsh.unreadable(f"the argument {reprlib.repr(argument)} is not supported")

    def _define(self, definition: Definition, scope: _Scope) -> Read:
        # A zero-copy type is Borsh too when it travels in an event or an argument.
        if definition.serialization not in ("borsh", "bytemuck", "bytemuckunsafe"):
            return borsh.unreadable(f"the type {definition.name} has a serialization of its own")
        match definition.type:
            case _Body(kind="struct", fields=fields):
                return self.fields(fields or [], scope)
            case _Body(kind="enum", variants=variants):
                return borsh.enum([(v.name, self.fields(v.fields or [], scope)) for v in variants])
            case _Body(kind="type", alias=described) | _Body(kind="alias", value=described):
                return borsh.alias(self._type(described, scope))
        return borsh.unreadable(f"the type {definition.name} is of an unknown kind")


def refuse_repeats(what: str, names: Iterable[str]) -> None:
    """One of two values under the same name would be lost."""
    for name, count in Counter(names).items():
        if count > 1:
            raise BadIdl(f"it lists the {what} {name!r} twice")
