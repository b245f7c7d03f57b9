"""JSON as the journal stores it. Workers pack, the journal keeps bytes, and readers splice."""

import threading
from typing import Any

import msgspec
import zstandard


class _Codecs(threading.local):
    """zstandard's contexts are costly to make and unsafe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def pack(value: Any) -> bytes:
    return _codecs.compress(msgspec.json.encode(value))


def unpack(packed: bytes) -> bytes:
    """The JSON text that `pack` was given a value for."""
    return _codecs.decompress(packed)
