"""Telling whether an open file is still the one at its path."""

import os
from pathlib import Path


def identity(path_or_descriptor: str | Path | int) -> tuple[int, int] | None:
    try:
        found = os.stat(path_or_descriptor)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino
