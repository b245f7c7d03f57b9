"""Records as Parquet, in types that round nothing."""

import io
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from reeflog.delivery.export.tables import Column, Record
from reeflog.delivery.export.text import Convert, json_text

GROUP_BYTES = 4 * 2**20
DIGITS = 38  # Readers such as DuckDB turn a wider decimal into a float.
TOKEN_DECIMALS = 18  # It leaves the 20 digits of the largest balance.


def parquet_of(columns: list[Column], pages: Iterable[list[Record]]) -> Iterator[bytes]:
    types = list(map(_type_of, columns))
    schema = pa.schema([(column.name, t) for column, (t, _) in zip(columns, types, strict=True)])
    out = io.BytesIO()
    with pq.ParquetWriter(out, schema, compression="zstd") as writer:
        for group in _groups(_batch(records, types, schema) for records in pages if records):
            writer.write_table(pa.Table.from_batches(group))
            yield out.getvalue()
            out.seek(0)  # The writer counts its own offsets.
            out.truncate()
    yield out.getvalue()


def _groups(batches: Iterable[Any]) -> Iterator[list[Any]]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size >= GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _batch(records: list[Record], types: list[tuple[Any, Convert | None]], schema: Any) -> Any:
    arrays = [
        pa.array([v if v is None else convert(v) for v in values] if convert else values, type_)
        for values, (type_, convert) in zip(zip(*records, strict=True), types, strict=True)
    ]
    return pa.record_batch(arrays, schema=schema)


def _type_of(column: Column) -> tuple[Any, Convert | None]:
    match column.kind:
        case "integer" if column.bits > 64:  # 128 bits take 39 digits.
            return pa.string(), str
        case "integer":
            bits = next(size for size in (8, 16, 32, 64) if size >= column.bits)
            return pa.type_for_alias(f"{'int' if column.signed else 'uint'}{bits}"), None
        case "units":
            return pa.decimal128(DIGITS, 0), Decimal
        case "tokens":
            return pa.decimal128(DIGITS, TOKEN_DECIMALS), _tokens
        case "time":
            return pa.timestamp("s", "UTC"), None
        case "json":
            return pa.string(), json_text
    alias = {"bool": "bool", "float": "float64", "text": "string", "bytes": "binary"}[column.kind]
    return pa.type_for_alias(alias), None


def _tokens(text: str) -> Decimal | None:
    """None rather than a rounded amount. The one in base units is always there."""
    whole, _, fraction = text.partition(".")
    fraction = fraction.rstrip("0")
    fits = len(fraction) <= TOKEN_DECIMALS and len(whole.lstrip("-")) <= DIGITS - TOKEN_DECIMALS
    return Decimal(f"{whole}.{fraction}") if fits else None
