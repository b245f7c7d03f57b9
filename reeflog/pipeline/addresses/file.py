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
_WORD = re.compile(r"\w+")
_FIRST_OF_LINE = re.compile("^[^,;\t\n]*([,;\t])", re.MULTILINE)
_BESIDE_ADDRESS = re.compile(r'\b\w{32,44}[" ]*([,;\t])|([,;\t])[" ]*\w{32,44}\b', re.ASCII)

_Row = tuple[int, list[str]]  # The number of its line, and its cells.


class Given(NamedTuple):
    address: str
    label: str | None = None
    line: int | None = None


class _Columns(NamedTuple):
    address: int = 0
    label: int = 1
    named: int = 0  # By the header.


class _Misfit(Exception):
    """A row that does not fit the columns."""


def read(file: io.BufferedReader, name: str) -> Iterator[Given]:
    """The addresses are not checked here."""
    lines = _lines(file, name)
    leading = list(islice(lines, SNIFFED_LINES_MAX))  # The first need not have a label.
    delimiter = _delimiter("".join(leading))
    rows = csv.reader(
        chain(leading, lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    filled = ((rows.line_num, _cells(row)) for row in rows if "".join(row).strip())
    line, is_empty = 0, True
    try:
        columns, body = _below_header(filled)
        for line, cells in body:
            is_empty = False
            yield _given(cells, columns, line)
    except (csv.Error, _Misfit) as error:
        line = line if isinstance(error, _Misfit) else rows.line_num
        fix = "give address[,label], and put quotes around a label that has a comma"
        raise Refused(f"{name}, line {line}: {error}; {fix}") from None
    if is_empty:
        raise Refused(f"{name} has no address; give one on each line")


def _delimiter(text: str) -> str:
    """The one beside an address, since a heading or a label may hold any of them."""
    if found := _BESIDE_ADDRESS.search(text):
        return found[1] or found[2]
    return str([",", *_FIRST_OF_LINE.findall(text)][-1])  # The header's, and not a title's.


def _cells(row: list[str]) -> list[str]:
    """Two stray quotes in a column that is ignored would otherwise hide the lines between them."""
    for cell in row:
        if "\n" in cell and (hidden := next(filter(is_address, _WORD.findall(cell)), None)):
            raise csv.Error(f"{hidden} is within quotes that were opened on an earlier line")
    return [*map(str.strip, row), ""]


def _below_header(rows: Iterator[_Row]) -> tuple[_Columns, Iterator[_Row]]:
    """A header comes before the first address, and whatever is above it is a title."""
    columns = _Columns()
    seen: list[_Row] = []
    for line, cells in islice(rows, SNIFFED_LINES_MAX):
        if (found := _header(cells)).named:  # The next may be one too, if the title is "Wallets".
            columns, seen = found, []
        elif (line, cells[0]) != (1, "sep="):  # Excel's note of the delimiter.
            seen.append((line, cells))
            if columns.named or any(map(is_address, cells)):
                break
    return columns, chain(seen, rows)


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
        raise _Misfit(f"{quote(extra)} is a column too many")
    cells += [""] * columns.named
    address, label = cells[columns.address], cells[columns.label]
    # With two addresses to a line, one would go unwatched.
    if not columns.named and len(label) >= ADDRESS_MIN_CHARS and is_address(label):
        raise _Misfit(f"the label {quote(label)} is an address, and there is no header")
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
