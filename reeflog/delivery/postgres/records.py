"""From a row of the feed to the records that it puts into each table, in its columns' order."""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from reeflog.decoding.decoder import IdlDecoder
from reeflog.decoding.items import Item, items_of
from reeflog.decoding.schema import Schema
from reeflog.delivery.postgres import layout
from reeflog.journal.reader import Row

Record = tuple[Any, ...]
Records = dict[str, list[Record]]  # By the table's name.

NUL_SIGN = "\N{SYMBOL FOR NULL}"
TIME_MAX_S = 253_402_300_799  # The end of the year 9999.

_JSON_ESCAPE = re.compile(r"\\(?:u0000|.)")


def text(value: str | None) -> str | None:
    """PostgreSQL stores no NUL. It becomes ␀0, and a ␀ becomes ␀1, so that both can be undone."""
    return value and value.replace(NUL_SIGN, f"{NUL_SIGN}1").replace("\0", f"{NUL_SIGN}0")


def jsonb(value: Any) -> str | None:
    """With every string in it as `text` gives it."""
    if value is None:
        return None
    json = msgspec.json.encode(value).decode().replace(NUL_SIGN, f"{NUL_SIGN}1")
    if r"\u0000" not in json:
        return json
    return _JSON_ESCAPE.sub(lambda each: f"{NUL_SIGN}0" if len(each[0]) > 2 else each[0], json)


_STORED_AS: dict[str, Callable[[Any], Any]] = {"text": text, "nested": jsonb}


class Recorder:
    def __init__(self, decoder: IdlDecoder) -> None:
        self._decode, self._schema = decoder, Schema(decoder.idls)
        self.wanted = layout.wanted(self._schema)

    def records(self, rows: Iterable[Row], tables: Sequence[layout.Table]) -> Records:
        """`tables` are the wanted ones, in their order, under the names that they were given."""
        decoded = zip(self._schema.tables, tables[len(layout.FIXED) :], strict=True)
        names = {id(table): named.name for table, named in decoded}
        found: Records = defaultdict(list)
        for each in rows:
            row = msgspec.json.decode(each.json)
            row["decoded"] = self._decode(row)
            place = row["seq"], row["signature"], row["slot"], _time(row)
            found[layout.TRANSACTIONS.name].append(place + _transaction(row))
            for entry in row["entries"] or ():
                found[layout.ENTRIES.name].append(place + _entry(entry))
            for number, transfer in enumerate(row["transfers"] or ()):
                found[layout.TRANSFERS.name].append(place + _transfer(number, transfer))
            for item in (*items_of(row, "event"), *items_of(row, "instruction")):
                if item.happened:
                    self._add(found, names, place, item)
        return found

    def _add(self, found: Records, names: dict[int, str], place: Record, item: Item) -> None:
        head = (*place, item.id, item.state, None if item.raw is None else b64decode(item.raw))
        table = self._schema.table_of(item)
        if table is None:
            found[layout.UNKNOWN.name].append((*head, item.kind, item.program, text(item.reason)))
            return
        values = table.values(item)
        for name, field in table.fields.items():
            if field.kind in _STORED_AS:
                values[name] = _STORED_AS[field.kind](values[name])
        if item.kind == "event":
            record = (*head, item.source, *values.values())
        else:
            addresses = table.addresses(item).values()
            record = (*head, _array(item.remaining_accounts), *values.values(), *addresses)
        found[names[id(table)]].append(record)


def _transaction(row: dict[str, Any]) -> Record:
    envelope, decoded = row["accounts"] or {}, row["decoded"]
    accounts = envelope.get("accounts")
    return (
        row.get("position"),
        row["err"] and jsonb(msgspec.json.decode(row["err"])),
        _array(row["addresses"]),
        accounts[0]["address"] if accounts else None,
        envelope.get("fee"),
        envelope.get("compute_units"),
        jsonb(row["memos"]),
        row["entries"] is not None and row["transfers"] is not None,
        decoded["events_complete"],
        decoded["instructions_complete"],
    )


def _entry(entry: dict[str, Any]) -> Record:
    label = text(entry["label"])
    return entry["id"], entry["address"], label, entry["mint"], entry["delta"], entry["decimals"]


def _transfer(number: int, transfer: dict[str, Any]) -> Record:
    return (
        number,
        transfer["kind"],
        transfer["mint"],
        transfer["amount"],
        transfer["withheld"],
        transfer["decimals"],
        transfer["from"],
        transfer["from_account"],
        transfer["to"],
        transfer["to_account"],
        transfer["outer"],
        transfer["inner_index"],
    )


def _array(addresses: list[str | None]) -> str:
    """JSON quotes an address, and spells null, as an array's literal does."""
    return f"{{{msgspec.json.encode(addresses).decode()[1:-1]}}}"


def _time(row: dict[str, Any]) -> str | None:
    seconds = row["block_time"]
    if seconds is None and row["accounts"]:
        seconds = row["accounts"]["block_time"]
    return _timestamp(seconds) if seconds is not None and 0 <= seconds <= TIME_MAX_S else None


@lru_cache(maxsize=64)
def _timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
