"""Decoding on reading. The journal keeps the bytes, so a better IDL also decodes the past."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from reeflog.base.errors import Refused
from reeflog.decoding.decoder import IdlDecoder
from reeflog.decoding.idl import read_idl

__all__ = ["Decoder", "load_idl", "load_idls"]

# Takes an event row, and returns what becomes its `decoded`.
Decoder = Callable[[dict[str, Any]], Any]


def load_idl(path: str | os.PathLike[str], program: str | None = None) -> IdlDecoder:
    """A decoder for an Anchor, Codama or Shank IDL. `program` is used if it names no address."""
    return load_idls([path], program)


def load_idls(paths: Iterable[str | os.PathLike[str]], program: str | None = None) -> IdlDecoder:
    """One decoder for several programs, or for several versions of one."""
    idls = []
    for path in paths:
        idls += read_idl(path, program)
        if not all(idl.program for idl in idls):
            raise Refused(
                f'the IDL {path} names no program; add its "address" at the top level, '
                'or in Codama the program\'s "publicKey"'
            )
    return IdlDecoder(idls)
