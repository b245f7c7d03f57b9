"""A list reads back however it was saved. A damaged one is refused, or loses no other line."""

import csv
import io

from based58 import b58encode

from reeflog.base.errors import Refused
from reeflog.pipeline.addresses import edit, file
from tests.fuzz.damage import damaged_bytes

WORDS = ["shop", "Zoë", "🐟", "address", "sep=", "=1+1", "7", " ", ",", ";", '"', "'", "\\", "#"]
SYNTAX = [*(each.encode() for each in ',;\t"\r\n \0\ufeff\u2028'), b"x" * 5000, b"\xff\xfe"]


def some_text(rng):
    return "".join(rng.choices(WORDS, k=rng.randrange(4)))


def saved(rng, labels):
    """The text of a file with these addresses and labels, as some spreadsheet would write it."""
    columns, text = ["address", "label"], io.StringIO()
    delimiter, ending = rng.choice(",;\t"), rng.choice(["\n", "\r\n", "\r"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    if rng.random() < 0.1:
        text.write(f"sep={delimiter}{ending}")
    if rng.random() < 0.6:
        writer.writerows([f"Title {some_text(rng)}"] for _ in range(rng.choice([0, 0, 2])))
        columns += ["note"] * rng.randrange(3)
        rng.shuffle(columns)
        names = {"address": rng.choice(["Address", "wallet", "Public key"]), "label": " Label"}
        writer.writerow(names.get(each) or f"note {some_text(rng)}" for each in columns)
    for address, label in labels.items():
        cells = {"address": rng.choice([address, f" {address} "]), "label": label}
        writer.writerow(cells.get(each, some_text(rng)) for each in columns)
        writer.writerows(rng.choice([[], [], [], [[]], [[""] * len(columns)]]))
    return text.getvalue()


def test_address_files(fuzz, shelf):
    def read(data):
        given = list(file.read(io.BufferedReader(io.BytesIO(data)), "the file"))
        edit.check(shelf.db, given, [])
        return {each.address: each.label or "" for each in given}

    def case(rng):
        addresses = [b58encode(rng.randbytes(32)).decode() for _ in range(rng.randint(1, 6))]
        labels = {address: some_text(rng) for address in addresses}
        text, encoding = saved(rng, labels), rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        stripped = {address: label.strip() for address, label in labels.items()}
        assert read(text.encode(encoding)) == stripped, text
        yield "sound"
        lines = text.encode().splitlines(keepends=True)
        at = rng.randrange(len(lines))
        line = lines[at].rstrip(b"\r\n")
        others = {each for each in addresses if each.encode() not in line}
        lines[at] = damaged_bytes(rng, line, SYNTAX) + lines[at][len(line) :]
        try:
            found = read(b"".join(lines))
        except Refused:
            yield "refused"
        else:
            assert found.keys() >= others, lines
            yield "damaged"

    fuzz(case, 300, reaches=["sound", "refused", "damaged"])
