"""The columns of each export, and its records from a row. Every format has the same ones."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import msgspec

from reeflog.decoding.filters import ItemPicker
from reeflog.decoding.items import Item
from reeflog.decoding.schema import Field, Schema
from reeflog.journal.reader import View

# `units` and `tokens` are decimal text: an amount in base units, and in whole tokens.
Kind = Literal["bool", "integer", "float", "text", "bytes", "json", "time", "units", "tokens"]
Record = Sequence[Any]
Fields = dict[str, Any]


class Column(NamedTuple):
    name: str
    kind: Kind
    bits: int = 53  # Of an integer. Slots and ids fit any reader's JSON number.
    signed: bool = True


class Table(NamedTuple):
    columns: list[Column]
    records: Callable[[Fields], list[Record] | None]  # None if the row cannot tell.


def _columns(**kinds: Kind) -> list[Column]:
    return [Column(name, kind) for name, kind in kinds.items()]


_PLACE = _columns(block_time="time", slot="integer", seq="integer", signature="text")
_place = itemgetter(*(column.name for column in _PLACE))
_SIDES = ("from", "from_account", "to", "to_account")
_sides = itemgetter(*_SIDES)


def entries(address: str | None) -> Table:
    def records(row: Fields) -> list[Record] | None:
        if row["entries"] is None:
            return None
        place, memo, succeeded = _place(row), _memo(row), row["err"] is None
        return [
            (
                *place,
                *(each[key] for key in ("id", "address", "label", "mint", "decimals")),
                *_amounts(each["delta"], each["decimals"]),
                memo,
                succeeded,
            )
            for each in row["entries"]
            if address in (None, each["address"])
        ]

    columns = _columns(id="text", address="text", label="text", mint="text", decimals="integer")
    columns += _columns(delta="units", delta_tokens="tokens", memo="text", succeeded="bool")
    return Table(_PLACE + columns, records)


def transfers(address: str | None) -> Table:
    def records(row: Fields) -> list[Record] | None:
        if row["transfers"] is None:
            return None
        place, memo = _place(row), _memo(row)
        return [
            (
                *place,
                number,
                *(each[key] for key in ("outer", "inner_index", "kind", *_SIDES)),
                each["mint"],
                each["decimals"],
                *_amounts(each["amount"], each["decimals"]),
                *_amounts(each["withheld"], each["decimals"]),
                memo,
            )
            for number, each in enumerate(row["transfers"])
            if address is None or address in _sides(each)
        ]

    columns = _columns(number="integer", outer="integer", inner_index="integer", kind="text")
    columns += [Column(side, "text") for side in _SIDES]
    columns += _columns(mint="text", decimals="integer", amount="units", amount_tokens="tokens")
    columns += _columns(withheld="units", withheld_tokens="tokens", memo="text")
    return Table(_PLACE + columns, records)


def events(view: View) -> Table:
    if view.items:
        return _items(view.items, Schema(view.items.filter.idls))
    columns = _PLACE + _columns(position="integer", late="bool", err="text", addresses="json")
    if view.logs:
        columns += _columns(logs="json", logs_truncated="bool")
    if view.with_accounts:
        columns += _columns(accounts="json")
    if view.decoder:
        columns += _columns(decoded="json")
    record = itemgetter(*(column.name for column in columns))
    return Table(columns, lambda row: [record(row)])


def _items(picker: ItemPicker, schema: Schema) -> Table:
    """Items that all have one name get a column for each of its fields and accounts."""
    columns = _PLACE + _columns(id="text", program="text", name="text", happened="bool")
    columns += _columns(state="text", source="text", raw="text")
    tables = [
        table
        for table in schema.tables
        if table.kind == picker.kind and picker.filter.admits(table.kind, table.program, table.name)
    ]
    is_typed = len(tables) == 1 and picker.filter.is_narrow
    if not is_typed:
        columns += _columns(fields="json", accounts="json")
    columns += _columns(remaining_accounts="json")
    common = itemgetter(*(column.name for column in columns))
    if not is_typed:
        return Table(columns, lambda row: [common(row)])
    [table] = tables
    for field in table.fields.values():
        columns.append(_column_of(field, _free(field.name, "field_", columns)))
    for account in table.accounts:
        columns.append(Column(_free(account, "account_", columns), "text"))

    def records(row: Fields) -> list[Record]:
        item = msgspec.convert(row, Item)
        return [(*common(row), *table.values(item).values(), *table.addresses(item).values())]

    return Table(columns, records)


def _column_of(field: Field, name: str) -> Column:
    match field.kind:
        case "address":
            return Column(name, "text")
        case "nested":
            return Column(name, "json")
    return Column(name, field.kind, field.bits, field.signed)


def _free(name: str, prefix: str, columns: list[Column]) -> str:
    """Most readers ignore the letter case of a column's name."""
    taken = {column.name.casefold() for column in columns}
    while name.casefold() in taken:
        name = prefix + name
    return name


def _memo(row: Fields) -> str | None:
    return "; ".join(row["memos"]) if row["memos"] else None


def _amounts(units: str | None, decimals: int | None) -> tuple[str | None, str | None]:
    if units is None or decimals is None:
        return units, None
    return units, f"{Decimal(f'{units}e-{decimals}'):f}"  # Unlike arithmetic, this never rounds.
