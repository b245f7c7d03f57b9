"""Cursor files: a consumer's position on one channel of one journal."""

import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.text import quote

FORMAT = 1
FILE_MAX_BYTES = 1024
VALUE_MAX = 2**63 - 1


class _Stored(msgspec.Struct):
    v: int
    channel: str
    journal: str
    value: int


class CursorFile:
    def __init__(self, path: str | Path, channel: str, journal_id: str) -> None:
        self.path = Path(path)
        self._channel = channel
        self._journal_id = journal_id

    def read(self) -> int | None:
        """None if there is no file yet."""
        try:
            with self.path.open("rb") as file:
                data = file.read(FILE_MAX_BYTES + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Refused(f"cannot read cursor file {self.path}: {error.strerror}") from None
        text = data.decode("utf-8-sig", "backslashreplace").strip()
        try:
            if len(data) > FILE_MAX_BYTES:
                raise ValueError("is too large to be a cursor")
            return self._parse(text)
        except ValueError as error:
            raise Refused(
                f"cursor file {self.path} {error}: it holds {quote(text)}; give another --cursor, "
                "write a whole number into it, or delete it to start from the beginning"
            ) from None

    def write(self, value: int) -> None:
        stored = _Stored(FORMAT, self._channel, self._journal_id, value)
        target = self.path.resolve()  # A symbolic link stays one.
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(stored) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            # Should a crash undo the rename, the old cursor is back and rows merely come again.
            draft.replace(target)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise Refused(
                f"cannot write cursor file {self.path}: {error.strerror}; the cursor has not "
                "moved, so the rows just delivered will come again"
            ) from None

    def _parse(self, text: str) -> int:
        value = int(text) if text.isascii() and text.isdigit() else self._parse_json(text)
        if not 0 <= value <= VALUE_MAX:
            raise ValueError("has a position out of range")
        return value

    def _parse_json(self, text: str) -> int:
        try:
            stored = msgspec.convert(json.loads(text), _Stored)
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise ValueError("is neither a cursor nor a whole number") from None
        if stored.v != FORMAT:
            raise ValueError(f"has format {stored.v}, and this reeflog reads {FORMAT}")
        if stored.channel.lower() != self._channel:
            raise ValueError(f"is for the {stored.channel} channel, not {self._channel}")
        if stored.journal.lower() != self._journal_id:
            raise ValueError(f"is for journal {stored.journal}, and this is {self._journal_id}")
        return stored.value
