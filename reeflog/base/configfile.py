"""Reading the files that users type: settings, webhook configs and IDLs."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from reeflog.base import urls
from reeflog.base.errors import Refused
from reeflog.base.text import quote, suggest

CONFIG_MAX_BYTES = 2**20
DEPTH_MAX = 64

S = TypeVar("S", bound=msgspec.Struct)

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_TOML_STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|"(?:\\.|[^"\\\n])*"?'
    r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*",
    re.DOTALL,
)


def read_json(path: str | Path, what: str, max_bytes: int = CONFIG_MAX_BYTES) -> Any:
    """`what` names the kind of file in a refusal, such as "webhook config"."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = {}
        for key, value in pairs:
            if key in table:
                raise Refused(f"{what} {path}: key {quote(key)} is given twice; keep one")
            table[key] = value
        return table

    return _read(path, what, max_bytes, partial(json.loads, object_pairs_hook=without_repeats))


def read_toml(path: str | Path, what: str) -> Any:
    def parse(text: str) -> Any:
        # tomllib takes time that is quadratic in the parts of a dotted key.
        keys = re.split("[\n,=]", _TOML_STRING_OR_COMMENT.sub("", text))
        if any(key.count(".") > DEPTH_MAX for key in keys):
            raise RecursionError
        return tomllib.loads(text)

    return _read(path, what, CONFIG_MAX_BYTES, parse)


def plain_key(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def to_struct(table: Any, shape: type[S], where: str, secret_keys: Collection[str] = ()) -> S:
    """Check one table against a Struct. Keys may be in any case; `${NAME}` reads the environment.

    Text is stripped of outer spaces, except under a secret key, whose value is never shown.
    """
    if not isinstance(table, dict):
        raise Refused(f"{where} must be a table of keys and values")
    fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = plain_key(written)
        if key not in fields:
            near = suggest(key, fields)
            fix = f"did you mean {near}?" if near else f"the keys are {', '.join(fields)}"
            raise Refused(f"{where}: unknown key {quote(urls.mask(written))}; {fix}")
        if fields[key].name in values:
            raise Refused(f"{where}: key {key} is given twice; keep one")
        secret, kind = key in secret_keys, fields[key].type
        try:
            expanded = _expand(value, f"{where}: {key}", strip=not secret)
            if get_origin(kind) is Literal and isinstance(expanded, str):
                expanded = expanded.lower()
            values[fields[key].name] = msgspec.convert(expanded, kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            shown = "" if secret or isinstance(value, list | dict) else f" = {_show(value)}"
            why = f"give {' or '.join(get_args(kind))}" if get_origin(kind) is Literal else error
            raise Refused(f"{where}: {key}{shown} is not valid: {why}") from None
    for key, field in fields.items():
        if field.required and field.name not in values:
            raise Refused(f"{where}: key {key} is missing; add it")
    return shape(**values)


def _read(path: str | Path, what: str, max_bytes: int, parse: Callable[[str], Any]) -> Any:
    try:
        with Path(path).open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise Refused(f"cannot read {what} {path}: {error.strerror}; check the path") from None
    if len(data) > max_bytes:
        raise Refused(f"{what} {path} is larger than {max_bytes} bytes; is it the right file?")
    if b"\0" in data[:4]:  # With or without a byte order mark.
        raise Refused(f"{what} {path} is UTF-16 or UTF-32 text; save it as UTF-8")
    try:
        value = parse(data.decode("utf-8-sig"))
        _check_depth(value, DEPTH_MAX)
    except UnicodeDecodeError:
        raise Refused(f"{what} {path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise Refused(f"{what} {path} nests deeper than {DEPTH_MAX} levels; flatten it") from None
    except ValueError as error:
        raise Refused(f"{what} {path} has a syntax error: {error}") from None
    return value


def _check_depth(value: Any, levels_left: int) -> None:
    if isinstance(value, list | dict):
        if levels_left == 0:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, levels_left - 1)


def _expand(value: Any, where: str, strip: bool) -> Any:
    def look_up(match: re.Match[str]) -> str:
        # An env file saved on Windows, or a secret read from a file, brings its line ending along.
        if not (found := os.environ.get(match[1], "").rstrip("\r\n")):
            raise Refused(f"{where} reads ${{{match[1]}}}, which is unset or empty; export it")
        return found

    if isinstance(value, list):
        return [_expand(item, where, strip) for item in value]
    if not isinstance(value, str):
        return value
    text = _VARIABLE.sub(look_up, value)
    if "\0" in text or re.search("[\ud800-\udfff]", text):
        raise Refused(f"{where} holds a NUL or bytes that are not text; type it again")
    return text.strip() if strip else text


def _show(value: Any) -> str:
    return quote(urls.mask(value)) if isinstance(value, str) else json.dumps(value, default=str)
