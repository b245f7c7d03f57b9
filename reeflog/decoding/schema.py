"""Each event and instruction as a table's columns, and an item as that table's row."""

from base64 import b64decode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from reeflog.decoding import borsh
from reeflog.decoding.items import Item
from reeflog.decoding.model import Idl, Kind, Layout, fold

FieldKind = Literal["bool", "integer", "float", "text", "address", "bytes", "nested"]

# The one field of an event that is not a struct of named fields.
WHOLE = "value"

_KINDS: dict[type, FieldKind] = {
    borsh.Bool: "bool",
    borsh.Text: "text",
    borsh.Address: "address",
    borsh.Bytes: "bytes",
}
_EXACT: dict[FieldKind, Callable[[Any], Any]] = {"integer": int, "float": float, "bytes": b64decode}


@dataclass(frozen=True)
class Field:
    """Any field may be null: it may be an option, or absent from an older program's bytes."""

    name: str
    kind: FieldKind
    bits: int = 0  # Of an integer or a float.
    signed: bool = False

    def exact(self, value: Any) -> Any:
        """From JSON to a bool, int, float, str or bytes. A nested value stays as it is."""
        convert = _EXACT.get(self.kind)
        return convert(value) if convert and value is not None else value


@dataclass
class Table:
    """One event or instruction in all its versions, spelt as in the first IDL that has it."""

    kind: Kind
    program: str
    name: str
    fields: dict[str, Field] = field(default_factory=dict)
    accounts: list[str] = field(default_factory=list)
    _field_names: dict[str, str] = field(default_factory=dict)
    _account_names: dict[str, str] = field(default_factory=dict)

    def values(self, item: Item) -> dict[str, Any]:
        """An exact value, or None, for each of `fields`, in their order."""
        found = item.fields
        if not (isinstance(found, dict) and found.keys() <= self._field_names.keys()):
            found = {} if found is None else {WHOLE: found}
        values = dict.fromkeys(self.fields)
        for spelling, value in found.items():
            name = self._field_names[spelling]
            values[name] = self.fields[name].exact(value)
        return values

    def addresses(self, item: Item) -> dict[str, str | None]:
        """An address, or None, for each of `accounts`, in their order."""
        named = {self._account_names[name]: each for name, each in (item.accounts or {}).items()}
        return dict.fromkeys(self.accounts) | named

    def add(self, layout: Layout) -> None:
        body, _ = borsh.unwrap(layout.body)
        types = body.fields if isinstance(body, borsh.Struct) else {WHOLE: body}
        _learn(self._field_names, types)
        for spelling, type_ in types.items():
            new = describe(self._field_names[spelling], type_)
            self.fields[new.name] = _wider(self.fields.get(new.name, new), new)
        _learn(self._account_names, [role.name for role in layout.roles])
        self.accounts = list(dict.fromkeys(self._account_names.values()))


class Schema:
    def __init__(self, idls: Iterable[Idl]) -> None:
        self.tables: list[Table] = []
        self._tables: dict[tuple[Kind, str, str | None], Table] = {}
        names: dict[tuple[Kind, str], dict[str, str]] = {}
        for idl in idls:
            assert idl.program
            for kind in ("event", "instruction"):
                layouts = [
                    each for each in idl.layouts if each.kind == kind and each.discriminators
                ]
                spellings = names.setdefault((kind, idl.program), {})
                _learn(spellings, [layout.name for layout in layouts])
                for layout in layouts:
                    table = self._table(kind, idl.program, spellings[layout.name])
                    table.add(layout)
                    self._tables[kind, idl.program, layout.name] = table

    def table_of(self, item: Item) -> Table | None:
        """None for an item without a name."""
        return self._tables.get((item.kind, item.program, item.name))

    def _table(self, kind: Kind, program: str, name: str) -> Table:
        if (kind, program, name) not in self._tables:
            self.tables.append(Table(kind, program, name))
            return self.tables[-1]
        return self._tables[kind, program, name]


def describe(name: str, type_: borsh.Type) -> Field:
    match plain := borsh.unwrap(type_)[0]:
        case borsh.Integer(bits=bits, signed=signed):
            return Field(name, "integer", bits, signed)
        case borsh.Float(bits=bits):
            return Field(name, "float", bits, signed=True)
    return Field(name, _KINDS.get(type(plain), "nested"))


def _learn(names: dict[str, str], version: Iterable[str]) -> None:
    """Map each spelling to the first that was seen. Two names of one version stay apart."""
    spellings = dict.fromkeys(version)
    used = {names[each] for each in spellings if each in names}
    free = {fold(name): name for name in names.values() if name not in used}
    for spelling in spellings:
        if spelling not in names:
            names[spelling] = free.pop(fold(spelling), spelling)


def _wider(old: Field, new: Field) -> Field:
    """A field that holds the values of both versions."""
    if old.kind != new.kind:
        return Field(old.name, "nested")
    signed = old.signed or new.signed
    bits = max(each.bits * (2 if signed and not each.signed else 1) for each in (old, new))
    return replace(old, bits=bits, signed=signed)
