"""Decoding on reading. The journal keeps the bytes, so a better IDL also decodes the past."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from reeflog.decoding.anchor import AnchorDecoder
from reeflog.decoding.idl import read_idl

__all__ = ["Decoder", "load_idl", "load_idls"]

# Takes an event row, and returns what becomes its `decoded`.
Decoder = Callable[[dict[str, Any]], Any]


def load_idl(path: str | os.PathLike[str], program: str | None = None) -> Decoder:
    """A decoder for an Anchor IDL. `program` is used if the file names no address."""
    return load_idls([path], program)


def load_idls(paths: Iterable[str | os.PathLike[str]], program: str | None = None) -> Decoder:
    """One decoder for several programs, or for several versions of one."""
    return AnchorDecoder(read_idl(path, program) for path in paths)
