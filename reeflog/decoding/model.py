"""What an IDL says of a program, whatever its format."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeVar

from reeflog.decoding.borsh import Struct, Type

DISCRIMINATOR_MAX_BYTES = 32

Kind = Literal["event", "instruction"]
Format = Literal["anchor", "codama", "shank"]
T = TypeVar("T")


class Role(NamedTuple):
    """An account that an instruction expects."""

    name: str
    optional: bool


class Layout(NamedTuple):
    """How to read an event or an instruction."""

    kind: Kind
    name: str
    discriminators: tuple[bytes, ...]  # Its bytes start with one of these.
    start: int  # Where the body begins.
    body: Type
    roles: tuple[Role, ...] = ()


class CustomError(NamedTuple):
    name: str
    message: str | None


class Idl(NamedTuple):
    format: Format
    program: str | None
    layouts: list[Layout]
    errors: dict[int, CustomError]
    file: str = ""


def struct_of(fields: Iterable[tuple[str, Type]]) -> Struct:
    return Struct(dict(_numbered(fields)))


def roles_of(accounts: Iterable[tuple[str, bool]]) -> tuple[Role, ...]:
    return tuple(Role(*each) for each in _numbered(accounts))


def _numbered(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    """A second `padding` becomes `padding_2`, so that neither value is lost."""
    pairs = list(named)
    taken = {name for name, _ in pairs}
    last: dict[str, int] = {}
    for name, value in pairs:
        unique = name
        while name in last and unique in taken:
            last[name] += 1
            unique = f"{name}_{last[name]}"
        last.setdefault(name, 1)
        taken.add(unique)
        yield unique, value


def fold(name: str) -> str:
    """IDL formats spell one name in several ways, such as `maxSolCost` and `max_sol_cost`."""
    return name.replace("_", "").lower()
