"""Which tables there are, what they are called, and how they follow an IDL that changes."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import count
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from reeflog.base.text import quote
from reeflog.decoding import schema
from reeflog.decoding.model import fold

NAME_MAX_BYTES = 63  # PostgreSQL would cut a longer name short, and two could become one.
SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")

# In each, a type holds every value of those before it.
_WIDENINGS = (("smallint", "integer", "bigint", "numeric"), ("real", "double precision"))
_TYPES = {"bool": "boolean", "text": "text", "address": "text", "bytes": "bytea", "nested": "jsonb"}


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    type: str
    role: str = ""  # "field" or "account", if the IDL gives it.
    idl_name: str = ""

    @property
    def identity(self) -> tuple[object, str]:
        return self.role, self.idl_name or self.name


class Table(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ("seq", "id")  # Led by seq, by which a retraction finds its rows.
    program: str = ""
    kind: str = ""
    idl_name: str = ""

    @property
    def identity(self) -> tuple[object, str]:
        return (self.program, self.kind), self.idl_name or self.name


Named = TypeVar("Named", Column, Table)


def _columns(**types: str) -> tuple[Column, ...]:
    return tuple(Column(*each) for each in types.items())


_PLACE = _columns(seq="bigint", signature="text", slot="bigint", block_time="timestamptz")
_ITEM = _PLACE + _columns(id="text", state="text", raw="bytea")
_ITEM_COLUMNS = {
    "event": _ITEM + _columns(source="text"),
    "instruction": _ITEM + _columns(remaining_accounts="text[]"),
}
TRANSACTIONS = Table(
    "transactions",
    _PLACE
    + _columns(
        position="bigint",
        err="jsonb",
        addresses="text[]",
        fee_payer="text",
        fee="numeric",
        compute_units="numeric",
        memos="jsonb",
        transfers_complete="boolean",
        events_complete="boolean",
        instructions_complete="boolean",
    ),
    key=("seq",),
)
ENTRIES = Table(
    "entries",
    _PLACE
    + _columns(
        id="text", address="text", label="text", mint="text", delta="numeric", decimals="smallint"
    ),
    key=("seq", "id"),
)
TRANSFERS = Table(
    "transfers",
    _PLACE
    + _columns(
        number="integer",
        kind="text",
        mint="text",
        amount="numeric",
        withheld="numeric",
        decimals="smallint",
        from_owner="text",
        from_account="text",
        to_owner="text",
        to_account="text",
        outer_index="integer",
        inner_index="integer",
    ),
    key=("seq", "number"),
)
UNKNOWN = Table("unknown_items", _ITEM + _columns(kind="text", program="text", reason="text"))
FIXED = (TRANSACTIONS, ENTRIES, TRANSFERS, UNKNOWN)


class Change(NamedTuple):
    """One table, as it is stored and as it is wanted. Either may be absent."""

    old: Table | None
    new: Table | None
    conflict: str | None = None  # Why the rows that it has cannot stay.


def wanted(decoded: schema.Schema) -> list[Table]:
    """The fixed tables, and then one for each of the schema's. Names are only proposals."""
    return [*FIXED, *map(_table, decoded.tables)]


def changes(stored: Sequence[Table], tables: Sequence[Table]) -> list[Change]:
    """One for each wanted table, in order, and then one for each that is wanted no more.

    A table or a column keeps the name that it was first given, whatever is added beside it.
    """
    pairs, left_over = _pair(stored, tables)
    taken = {table.name for table in stored}
    found = []
    for old, new in pairs:
        name = old.name if old else _take(taken, new.name, f"{new.name}_{snake(new.program[:8])}")
        columns, conflict = _merge(old.columns if old else (), new.columns)
        if conflict:
            columns, _ = _merge((), new.columns)
        found.append(Change(old, replace(new, name=name, columns=columns), conflict))
    for old in left_over:
        lacking = f"no --idl has the {old.kind} {quote(old.idl_name)} of {old.program}"
        found.append(Change(old, None, lacking))
    return found


def snake(name: str) -> str:
    """As SQL is typed: `maxSolCost` is `max_sol_cost`. Only a to z, digits and _ remain."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"[^A-Za-z0-9_]", "_", words).lower()


def digest(name: str) -> str:
    return sha256(name.encode()).hexdigest()[:8]


def type_of(field: schema.Field) -> str:
    if field.kind == "float":
        return "real" if field.bits == 32 else "double precision"
    if field.kind == "integer":
        bits = field.bits + (not field.signed)  # PostgreSQL has no unsigned types.
        return _WIDENINGS[0][(bits > 16) + (bits > 32) + (bits > 64)]
    return _TYPES[field.kind]


def _table(table: schema.Table) -> Table:
    fields = (Column(snake(f.name), type_of(f), "field", f.name) for f in table.fields.values())
    accounts = (Column(f"account_{snake(a)}", "text", "account", a) for a in table.accounts)
    return Table(
        f"{table.kind}_{snake(table.name)}",
        (*_ITEM_COLUMNS[table.kind], *fields, *accounts),
        program=table.program,
        kind=table.kind,
        idl_name=table.name,
    )


def _merge(
    stored: Sequence[Column], columns: Sequence[Column]
) -> tuple[tuple[Column, ...], str | None]:
    pairs, left_over = _pair(stored, columns)
    if left_over:
        return (), f"no --idl has its column {left_over[0].name}"
    taken = {*SYSTEM_COLUMNS, *(column.name for column in stored)}
    merged = []
    for old, new in pairs:
        if old is None:
            merged.append(replace(new, name=_take(taken, new.name, f"field_{new.name}")))
        elif wider := _wider(old.type, new.type):
            merged.append(replace(new, name=old.name, type=wider))
        else:
            return (), f"its column {old.name} is {old.type}, and would have to be {new.type}"
    return tuple(merged), None


def _wider(old: str, new: str) -> str | None:
    for types in _WIDENINGS:
        if old in types and new in types:
            return max(old, new, key=types.index)
    return old if old == new else None


def _pair(
    stored: Sequence[Named], given: Sequence[Named]
) -> tuple[list[tuple[Named | None, Named]], list[Named]]:
    """By the IDL's own spelling, or else by another format's spelling of the same name."""
    left = {each.identity: each for each in stored}
    found = [left.pop(each.identity, None) for each in given]
    respelt = {(scope, fold(name)): (scope, name) for scope, name in left}
    for place, each in enumerate(given):
        scope, name = each.identity
        if found[place] is None and (identity := respelt.pop((scope, fold(name)), None)):
            found[place] = left.pop(identity)
    return list(zip(found, given, strict=True)), list(left.values())


def _take(taken: set[str], first: str, second: str) -> str:
    name = next(each for each in _candidates(first, second) if each and each not in taken)
    taken.add(name)
    return name


def _candidates(first: str, second: str) -> Iterator[str]:
    yield from map(_fit, (first, second))
    yield from (_fit(f"{second}_{number}") for number in count(2))


def _fit(name: str) -> str:
    if len(name) <= NAME_MAX_BYTES:
        return name
    return f"{name[: NAME_MAX_BYTES - 9]}_{digest(name)}"
