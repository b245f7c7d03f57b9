"""Which items a consumer wants. Names, fields and values are checked against the IDLs first.

As with rows, an item is left out only if it shows that it does not match.
"""

import operator
import re
import struct
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.base.text import quote, suggest
from reeflog.decoding import borsh
from reeflog.decoding.decoder import has_happened
from reeflog.decoding.items import Item, has_all_items, items_of
from reeflog.decoding.model import Idl, Kind, Layout, fold
from reeflog.decoding.schema import describe

_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|!=|=|<|>)(.*)", re.DOTALL)
_COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_INDEX = re.compile(r"[0-9]{1,9}")
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,80}")

_Key = tuple[Kind, str | None, str | None]  # With the program and the name.
# Keys and indexes into a value. None stands for every item of a list.
_Path = list[str | int | None]
_Test = Callable[[Any], bool]


class _Condition(NamedTuple):
    path: list[str]
    sign: str
    value: str


class _Misfit(Exception):
    """A condition cannot apply to one layout. The one that came closest explains a refusal."""

    def __init__(self, reason: str, depth: int, known: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.depth = depth
        self.known = list(known)


class ItemFilter:
    """An item must have one of the names, mention one of the addresses and meet every `where`."""

    def __init__(
        self,
        idls: Iterable[Idl],
        *,
        event: Sequence[str] = (),
        instruction: Sequence[str] = (),
        mentions: Sequence[str] = (),
        where: Sequence[str] = (),
    ) -> None:
        self.idls = list(idls)
        layouts = [(idl.program, layout) for idl in self.idls for layout in idl.layouts]
        self._mentions = {_address(each.strip()) for each in mentions}
        asked: dict[Kind, Sequence[str]] = {"event": event, "instruction": instruction}
        self._names = {kind: _named(kind, names, layouts) for kind, names in asked.items() if names}
        keyed: list[tuple[_Key, Layout]]
        keyed = [((each.kind, program, each.name), each) for program, each in layouts]
        if self._names:
            keyed = [(key, each) for key, each in keyed if key in self._names.get(each.kind, ())]
        self._tests = [_tests(text, keyed) for text in where]
        self._keys = {key for key, _ in keyed}.intersection(*self._tests)
        self.is_narrow = bool(self._names or where)
        if where and not self._keys:
            raise Refused("no event or instruction has all the fields of --where; drop one")
        self.kinds: set[Kind] = (
            {kind for kind, _, _ in self._keys} if self.is_narrow else {"event", "instruction"}
        )

    def __bool__(self) -> bool:
        return self.is_narrow or bool(self._mentions)

    def admits(self, kind: Kind, program: str, name: str | None) -> bool:
        """Whether an item of this name can match."""
        return not self.is_narrow or (kind, program, name) in self._keys

    def matches(self, item: Item) -> bool:
        key = item.kind, item.program, item.name
        if not self.admits(*key):
            return False
        if item.fields is None:
            return True
        held = [item.fields, item.accounts, item.remaining_accounts]
        return (not self._mentions or not self._mentions.isdisjoint(_strings(held))) and all(
            any(test(item.fields) for test in tests[key]) for tests in self._tests
        )

    def may_match(self, row: dict[str, Any]) -> bool:
        """For a whole row: it has each kind of name asked for, and an item that matches."""

        def may_have(kind: Kind, wanted: Callable[[Item], bool]) -> bool:
            return not has_all_items(row, kind) or any(map(wanted, items_of(row, kind)))

        def is_named(item: Item) -> bool:
            return (item.kind, item.program, item.name) in self._names[item.kind]

        return not self or (
            all(may_have(kind, is_named) for kind in self._names)
            and any(may_have(kind, self.matches) for kind in self.kinds)
        )


class ItemPicker(NamedTuple):
    """The items of one kind that a consumer gets of a row."""

    kind: Kind
    filter: ItemFilter
    every: bool = False  # Also those that did not happen.

    def pick(self, row: dict[str, Any]) -> list[Item]:
        items = items_of(row, self.kind)
        return [it for it in items if (it.happened or self.every) and self.filter.matches(it)]

    def may_miss_some(self, row: dict[str, Any]) -> bool:
        return (self.every or has_happened(row)) and not has_all_items(row, self.kind)


def _address(text: str) -> str:
    if not is_address(text):
        raise Refused(f"cannot filter by {quote(text)}: an address is 32 bytes of base58")
    return text


def _named(kind: Kind, names: Sequence[str], layouts: list[tuple[str | None, Layout]]) -> set[_Key]:
    """The layouts of these names, and those that another version of the IDL spells otherwise."""
    known = [(program, each.name) for program, each in layouts if each.kind == kind]
    wanted = set()
    for name in map(str.strip, names):
        if not (found := {(program, fold(each)) for program, each in known if each == name}):
            fix = _fix(name, [each for _, each in known])
            raise Refused(f"the IDLs have no {kind} {quote(name)}; {fix}")
        wanted |= found
    return {(kind, program, name) for program, name in known if (program, fold(name)) in wanted}


def _fix(word: str, known: Iterable[str]) -> str:
    spellings = list(dict.fromkeys(known))
    by_fold = {fold(each): each for each in reversed(spellings)}
    near = fold(word) if fold(word) in by_fold else suggest(fold(word), by_fold)
    if near in by_fold:
        return f"did you mean {by_fold[near]}?"
    more = ", ..." if len(spellings) > 10 else ""
    return f"there are {', '.join(spellings[:10]) or 'none'}{more}"


def _tests(text: str, layouts: list[tuple[_Key, Layout]]) -> dict[_Key, list[_Test]]:
    """For each event or instruction that has the field, a test for each of its versions."""
    if not (parts := _CONDITION.fullmatch(text)):
        raise Refused(f"--where {quote(text)} is no condition; write FIELD=VALUE, or use < or >")
    condition = _Condition(parts[1].strip().split("."), parts[2], parts[3].strip())
    tests: dict[_Key, list[_Test]] = {}
    misfits = [_Misfit("", 0)]
    spelt_right = False
    for key, layout in layouts:
        try:
            _test(layout.body, condition, str)
            spelt_right = True
        except _Misfit as misfit:
            misfits.append(misfit)
        with suppress(_Misfit):
            test = _test(layout.body, condition, fold)
            tests.setdefault(key, []).append(test)
    if spelt_right:
        return tests
    depth = max(each.depth for each in misfits)
    closest = [each for each in misfits if each.depth == depth]
    if depth == len(condition.path):
        raise Refused(f"--where {quote(text)}: {closest[0]}")
    word, known = condition.path[depth], [name for each in closest for name in each.known]
    raise Refused(f"--where {quote(text)}: there is no field {quote(word)}; {_fix(word, known)}")


def _test(body: borsh.Type, condition: _Condition, spell: Callable[[str], str]) -> _Test:
    path: _Path = []
    type_ = body
    for depth, word in enumerate(condition.path):
        if not _INDEX.fullmatch(word):
            type_ = _within_lists(type_, path)
        children = _children(borsh.unwrap(type_)[0], word)
        steps = [step for step in children if spell(str(step)) == spell(word)]
        if not steps:
            raise _Misfit("", depth, map(str, children))
        path.append(word if word in steps else steps[0])
        type_ = children[path[-1]]
    is_null_test = condition.value == "null" and borsh.unwrap(type_)[1]
    if is_null_test and condition.sign in ("=", "!="):
        null = condition.sign == "="
        return lambda fields: any((each is None) == null for each in _reach(fields, path))
    try:
        exact, wanted = _operand(_within_lists(type_, path), condition)
    except ValueError as error:
        raise _Misfit(str(error), len(condition.path)) from None
    compare = _COMPARE[condition.sign]

    def holds(value: Any) -> bool:
        try:
            return condition.sign == "!=" if value is None else compare(exact(value), wanted)
        except (TypeError, ValueError):  # Another version of the IDL read it, as another type.
            return False

    return lambda fields: any(map(holds, _reach(fields, path)))


def _within_lists(type_: borsh.Type, path: _Path) -> borsh.Type:
    while isinstance(plain := borsh.unwrap(type_)[0], borsh.List) and len(path) < borsh.DEPTH_MAX:
        path.append(None)
        type_ = plain.item
    return type_


def _children(type_: borsh.Type, word: str = "") -> dict[str | int | None, borsh.Type]:
    match type_:
        case borsh.Struct():
            return dict(type_.fields.items())
        case borsh.Enum():
            return {name: t for each in type_.variants.values() for name, t in each.fields.items()}
        case borsh.Tuple():
            return dict(enumerate(type_.items))
        case borsh.List() if _INDEX.fullmatch(word):
            return {int(word): type_.item}
    return {}


def _operand(type_: borsh.Type, condition: _Condition) -> tuple[Callable[[Any], Any], Any]:
    """How to make a field's value comparable, and what to compare it with."""
    plain, text = borsh.unwrap(type_)[0], condition.value
    field = describe("", plain)
    if field.kind == "integer":
        if not _WHOLE_NUMBER.fullmatch(text):
            raise ValueError("the field is an integer; give a whole number in digits")
        return field.exact, int(text)
    if field.kind == "float":
        return field.exact, _float(text, field.bits)
    if condition.sign not in ("=", "!="):
        raise ValueError("the field is not a number; use = or !=")
    match field.kind:
        case "bool" if text.lower() in ("true", "false"):
            return field.exact, text.lower() == "true"
        case "bool":
            raise ValueError("the field is a bool; give true or false")
        case "address" if not is_address(text):
            raise ValueError("the field is an address; give 32 bytes of base58")
        case "address" | "text":
            return field.exact, text
        case "bytes":
            with suppress(ValueError):
                return field.exact, b64decode(text, validate=True)
            raise ValueError("the field is bytes; give them in base64")
    names = [str(name) for name in _children(plain)]
    if not isinstance(plain, borsh.Enum):
        raise ValueError(f"the field is not one value; add a dot and a part: {_fix('', names)}")
    if text not in names:
        raise ValueError(f"the field has no such variant; {_fix(text, names)}")
    return list, [text]


def _float(text: str, bits: int) -> float:
    """Rounded as the field is, so that 0.1 equals an f32 that was written as 0.1."""
    code = "<f" if bits == 32 else "<d"
    try:
        return float(struct.unpack(code, struct.pack(code, float(text)))[0])
    except (ValueError, OverflowError):
        raise ValueError(f"the field is an f{bits}; give a number that fits one") from None


def _reach(value: Any, path: _Path) -> list[Any]:
    values = [value]
    for step in path:
        if step is None:
            values = [item for each in values if isinstance(each, list) for item in each]
        elif isinstance(step, int):
            values = [each[step] for each in values if isinstance(each, list) and step < len(each)]
        else:
            values = [each[step] for each in values if isinstance(each, dict) and step in each]
    return values


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
