"""Reading `address[,label]` lines, as a spreadsheet or an editor saves them."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.base.text import quote

SNIFFED_LINES_MAX = 1000
LINE_MAX_CHARS = 4096
ADDRESS_MIN_CHARS = 32

_HEADINGS = re.compile(r"(wallet|account|owner)?[ _-]?(address(es)?|pubkey|public[ _-]?key)?s?")
_DELIMITER = re.compile("[,;\t]")
_BESIDE_ADDRESS = re.compile(r'\b\w{32,44}[" ]*([,;\t])|([,;\t])[" ]*\w{32,44}\b', re.ASCII)


class Given(NamedTuple):
    address: str
    label: str | None = None
    line: int | None = None


class _Columns(NamedTuple):
    address: int = 0
    label: int = 1
    named: int = 0  # By the header.


def read(file: io.BufferedReader, name: str) -> Iterator[Given]:
    """The addresses are not checked here. A first line that names its columns is a header."""
    lines = _lines(file, name)
    leading = list(islice(lines, SNIFFED_LINES_MAX))  # The first need not have a label.
    delimiter = _delimiter("".join(leading))
    rows = csv.reader(
        chain(leading, lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    columns, is_empty = None, True
    try:
        for row in rows:
            cells = [*map(str.strip, row), ""]
            is_note = rows.line_num == 1 and cells[0] == "sep="  # Excel's, of the delimiter.
            if is_note or not any(cells):
                continue
            if columns is None and (columns := _header(cells)).named:
                continue
            is_empty = False
            yield _given(cells, columns, rows.line_num)
    except csv.Error as error:
        fix = "give address[,label], and put quotes around a label that has a comma"
        raise Refused(f"{name}, line {rows.line_num}: {error}; {fix}") from None
    if is_empty:
        raise Refused(f"{name} has no address; give one on each line")


def _delimiter(text: str) -> str:
    """The one beside an address, since a heading or a label may hold any of them."""
    if found := _BESIDE_ADDRESS.search(text):
        return found[1] or found[2]
    return found[0] if (found := _DELIMITER.search(text)) else ","


def _header(cells: list[str]) -> _Columns:
    """The label is the column of that name, or else the first beside the address."""
    names = [cell.lower() for cell in cells[:-1]]
    found = [place for place, name in enumerate(names) if name and _HEADINGS.fullmatch(name)]
    if not found or any(map(is_address, cells)):
        return _Columns()
    if len(found) > 1:
        raise csv.Error(f"{' and '.join(quote(cells[each]) for each in found)} may be the address")
    label = names.index("label") if "label" in names else int(found[0] == 0)
    return _Columns(found[0], label, len(names))


def _given(cells: list[str], columns: _Columns, line: int) -> Given:
    if extra := "".join(cells[max(columns.named, 2) :]):
        raise csv.Error(f"{quote(extra)} is a column too many")
    cells += [""] * columns.named
    address, label = cells[columns.address], cells[columns.label]
    # With two addresses to a line, one would go unwatched.
    if not columns.named and len(label) >= ADDRESS_MIN_CHARS and is_address(label):
        raise csv.Error(f"the label {quote(label)} is an address, and there is no header")
    return Given(address, label or None, line)


def _lines(file: io.BufferedReader, name: str) -> Iterator[str]:
    is_wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = "utf-16" if is_wide else "utf-8-sig"
    text = io.TextIOWrapper(file, encoding, errors="replace", newline="")
    for number, line in enumerate(iter(lambda: text.readline(LINE_MAX_CHARS), ""), 1):
        if "\N{REPLACEMENT CHARACTER}" in line:
            raise Refused(f"{name}, line {number}: this is not UTF-8; save it as CSV in UTF-8")
        if len(line) == LINE_MAX_CHARS:
            raise Refused(f"{name}, line {number}: it is too long; give one address a line")
        yield line.rstrip() + "\n"
