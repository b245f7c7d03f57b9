"""Reading an IDL file of any format."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from reeflog.base.configfile import read_json
from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.decoding import anchor, codama
from reeflog.decoding.borsh import Unsupported
from reeflog.decoding.model import DISCRIMINATOR_MAX_BYTES, Idl, Kind, Layout

IDL_MAX_BYTES = 8 * 2**20


def read_idl(path: str | os.PathLike[str], program: str | None) -> list[Idl]:
    """Each program of the file, the main one first. `program` is used if it names no address."""
    document = read_json(os.fspath(path), "IDL", IDL_MAX_BYTES)
    is_codama = isinstance(document, dict) and document.get("kind") == "rootNode"
    try:
        msgspec.json.encode(document)  # Refuses text that is not Unicode, which would fail a row.
        idls = codama.parse(document) if is_codama else anchor.parse(document)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refused(
            f"{path} is not a usable IDL: {error}; give the JSON from Anchor, Codama or Shank"
        ) from None
    file = os.fsencode(Path(path).name).decode(errors="replace")
    for index, idl in enumerate(idls):
        address = idl.program or program
        if address and not is_address(address):
            raise Refused(
                f"the IDL {path} is for {address[:64]!r}, which is not 32 bytes of base58; "
                "correct its address"
            )
        layouts = list(_told_apart(idl.layouts))
        idls[index] = idl._replace(program=address, layouts=layouts, file=file)
    return idls


def _told_apart(layouts: list[Layout]) -> Iterator[Layout]:
    """Bytes that could be either of two items are read as neither."""
    names: dict[tuple[Kind, bytes], set[str]] = defaultdict(set)
    for layout in layouts:
        for discriminator in layout.discriminators:
            names[layout.kind, discriminator].add(layout.name)
    for layout in layouts:
        if layout.start > DISCRIMINATOR_MAX_BYTES or any(
            len(each) > DISCRIMINATOR_MAX_BYTES for each in layout.discriminators
        ):
            reason = f"its discriminator is longer than {DISCRIMINATOR_MAX_BYTES} bytes"
        elif any(len(names[layout.kind, each]) > 1 for each in layout.discriminators):
            reason = f"another {layout.kind} has the same discriminator"
        elif not layout.discriminators and not isinstance(layout.body, Unsupported):
            reason = "it has no usable discriminator"
        else:
            yield layout
            continue
        yield layout._replace(discriminators=(), body=Unsupported(reason))
