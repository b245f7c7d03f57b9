"""Outside text, made safe for one line of a terminal or a log."""

import difflib
from collections.abc import Iterable

QUOTED_MAX_CHARS = 120


def escape(text: str) -> str:
    """Spell out whatever could move the cursor, end the line or reorder it. A tab stays."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == "\t" else char.encode("unicode_escape").decode()
        for char in text
    )


def quote(text: str) -> str:
    """A user's value as a refusal names it."""
    cut = "..." if len(text) > QUOTED_MAX_CHARS else ""
    return f"'{text[:QUOTED_MAX_CHARS]}{cut}'"


def suggest(word: str, known: Iterable[str]) -> str | None:
    """The known word that this one is a slip of, if any is near."""
    by_stem = {each.lstrip("-"): each for each in known}
    stem = word[:QUOTED_MAX_CHARS].lstrip("-").lower()
    swapped = [each for each in by_stem if sorted(each) == sorted(stem)]
    near = swapped or difflib.get_close_matches(stem, by_stem, n=1, cutoff=0.75)
    return by_stem[near[0]] if near else None
