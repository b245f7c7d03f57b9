"""Who called whom in a transaction, and so whose word an event is."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from reeflog.solana.replies import TRUNCATION_MARK

_DATA = "Program data: "
# Only the runtime writes these. A program's own text starts "Program log: ", and has no way to
# end its line early: each line is an item of a list.
_FRAME = re.compile(r"Program (\w+) (?:invoke \[([1-9][0-9]?)\]\Z|success\Z|failed: )")


class DataLine(NamedTuple):
    log_index: int
    program: str
    text: str


class Trace(NamedTuple):
    data: list[DataLine]
    self_callers: set[str]
    whole: bool


def trace(logs: list[str] | None) -> Trace:
    """Follow the invoke stack for as long as the logs show all of it."""
    data: list[DataLine] = []
    self_callers: set[str] = set()
    stack: list[str] = []
    for index, line in enumerate(logs or ()):
        if line.startswith(_DATA) and stack:
            data.append(DataLine(index, stack[-1], line.removeprefix(_DATA)))
        elif line.startswith(_DATA) or line == TRUNCATION_MARK:
            # Short lines still get through after the mark, but the calls between them may not.
            return Trace(data, self_callers, whole=False)
        elif frame := _FRAME.match(line):
            program, height = frame.groups()
            on_top = stack[-1:] == [program]
            if height and int(height) == len(stack) + 1:
                if on_top:
                    self_callers.add(program)
                stack.append(program)
            elif not height and on_top:
                stack.pop()
            else:
                return Trace(data, self_callers, whole=False)
    return Trace(data, self_callers, whole=logs is not None)


def with_callers(instructions: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], str | None]]:
    """An envelope's instructions in the order they ran, each with the program that called it.

    The caller is None for an outer instruction, and for an inner one without a stack height.
    """
    stack: list[str | None] = []
    for each in sorted(instructions, key=lambda each: (each["outer"], each["inner"])):
        height = each["stack_height"]
        if not each["inner"]:
            stack = [each["program_id"]]
            yield each, None
        elif height is not None and 2 <= height <= len(stack) + 1:
            stack[height - 1 :] = [each["program_id"]]
            yield each, stack[-2]
        else:
            del stack[1:]
            yield each, None
