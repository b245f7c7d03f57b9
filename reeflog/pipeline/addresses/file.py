"""Reading `address[,label]` lines, as a spreadsheet or an editor saves them."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.base.text import quote

SNIFFED_LINES_MAX = 1000
LINE_MAX_CHARS = 4096

_HEADINGS = re.compile(r"(wallet|account|owner)?[ _-]?(address(es)?|pubkey|public[ _-]?key)?s?")
_DELIMITER = re.compile("[,;\t]")


class Given(NamedTuple):
    address: str
    label: str | None = None
    line: int | None = None


def read(file: io.BufferedReader, name: str) -> Iterator[Given]:
    """The addresses are not checked here. A first line that names its columns is a header."""
    lines = _lines(file, name)
    leading: list[str] = []
    delimiter = None
    for line in lines:  # A list need not have a label on its first line.
        leading.append(line)
        if (delimiter := _DELIMITER.search(line)) or len(leading) == SNIFFED_LINES_MAX:
            break
    rows = csv.reader(
        chain(leading, lines),
        delimiter=delimiter[0] if delimiter else ",",
        skipinitialspace=True,
        strict=True,
    )
    columns, is_empty = None, True
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if columns is None:
                columns = _header(cells)
                if columns:
                    continue
            address, label, *more = [*(cells[::-1] if columns == "label first" else cells), ""]
            if any(more):
                raise csv.Error(f"{quote(more[0])} is a third column")
            if is_address(label) and not columns:  # Two to a line, and one would go unwatched.
                raise csv.Error(f"the label {quote(label)} is an address, and there is no header")
            is_empty = False
            yield Given(address, label or None, rows.line_num)
    except csv.Error as error:
        fix = "give address[,label], and put quotes around a label that has a comma"
        raise Refused(f"{name}, line {rows.line_num}: {error}; {fix}") from None
    if is_empty:
        raise Refused(f"{name} has no address; give one on each line")


def _header(cells: list[str]) -> str:
    first, second, *_ = (*(cell.lower() for cell in cells), "")
    if first and _HEADINGS.fullmatch(first):
        return "address first"
    is_swapped = second and _HEADINGS.fullmatch(second) and not is_address(cells[0])
    return "label first" if is_swapped else ""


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
