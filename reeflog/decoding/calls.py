"""Who called whom in a transaction, and so whose word an event is."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reeflog.solana.replies import TRUNCATION_MARK

_DATA = "Program data: "
_TEXT = "Program log: "
# Only the runtime writes these. A program's own text starts "Program log: ", and has no way to
# end its line early: each line is an item of a list.
_FRAME = re.compile(r"Program (\w+) (?:invoke \[([1-9][0-9]?)\]\Z|success\Z|(failed): )")


class Line(NamedTuple):
    """What a program wrote to the log, as data or as text."""

    log_index: int
    program: str
    text: str
    is_data: bool


@dataclass
class Trace:
    lines: list[Line] = field(default_factory=list)
    called_itself: bool = False
    failed: str | None = None  # The first program to fail, of any.
    whole: bool = False


def trace(logs: list[str] | None, programs: Container[str]) -> Trace:
    """Follow the invoke stack for as long as the logs show all of it."""
    seen = Trace()
    stack: list[str] = []
    for index, line in enumerate(logs or ()):
        is_data = line.startswith(_DATA)
        if stack and (is_data or line.startswith(_TEXT)):
            if stack[-1] in programs:
                seen.lines.append(Line(index, stack[-1], line.partition(": ")[2], is_data))
        elif is_data or line == TRUNCATION_MARK:
            # Short lines still get through after the mark, but the calls between them may not.
            return seen
        elif frame := _FRAME.match(line):
            program, height, failed = frame.groups()
            on_top = stack[-1:] == [program]
            if height and int(height) == len(stack) + 1:
                seen.called_itself |= on_top and program in programs
                stack.append(program)
            elif not height and on_top:
                stack.pop()
                if failed and not seen.failed:
                    seen.failed = program
            else:
                return seen
    seen.whole = logs is not None
    return seen


def sole_program(envelope: dict[str, Any] | None, outer: int) -> str | None:
    """The program of an outer instruction, if it is known to have called no other."""
    if not (envelope and envelope["inner_known"]):
        return None
    programs = {each["program_id"] for each in envelope["instructions"] if each["outer"] == outer}
    return programs.pop() if len(programs) == 1 else None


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
