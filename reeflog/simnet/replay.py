"""Recorded transactions, played again in the simulated chain's own slots."""

import gzip
import itertools
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from reeflog.base.errors import Refused
from reeflog.simnet import keys
from reeflog.simnet.tx import Content, Json, Tx

LINE_MAX_BYTES = 16 * 2**20

_EXPECTED = 'give one getTransaction result a line, in encoding "json"'


class _Loaded(msgspec.Struct):
    writable: list[str]
    readonly: list[str]


class _Meta(msgspec.Struct, rename="camel"):
    log_messages: list[str] | None = None
    loaded_addresses: _Loaded | None = None


class _Message(msgspec.Struct, rename="camel"):
    account_keys: list[str]


class _Signed(msgspec.Struct):
    signatures: list[str]
    message: _Message


class _Recorded(msgspec.Struct):
    """The parts that the simulation reads. The rest is served as it was recorded."""

    transaction: _Signed
    meta: _Meta | None
    version: int | Literal["legacy"] | None = None

    def __post_init__(self) -> None:
        signatures = self.transaction.signatures
        if not (signatures and keys.decode(signatures[0], keys.SIGNATURE_BYTES)):
            raise ValueError("it has no valid signature")


def load_recorded(path: str | Path) -> list[Json]:
    """Read a .jsonl or .jsonl.gz file of getTransaction results."""
    path = Path(path)
    results = []
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            lines = iter(lambda: file.readline(LINE_MAX_BYTES + 1), b"")
            for number, line in enumerate(lines, 1):
                if line.strip():
                    results.append(_parse(line, f"{str(path)!r}, line {number}"))
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refused(f"cannot read {str(path)!r}: {cause}; give .jsonl or .jsonl.gz") from None
    return results


def _parse(line: bytes, where: str) -> Any:
    if len(line) > LINE_MAX_BYTES:
        raise Refused(f"{where}: longer than {LINE_MAX_BYTES >> 20} MiB; {_EXPECTED}")
    try:
        result = msgspec.json.decode(line.decode("utf-8-sig"))
        msgspec.convert(result, _Recorded)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refused(f"{where}: {error}; {_EXPECTED}") from None
    return result


class Replay:
    """A source of the recorded transactions that mention `program`, each once, in order.

    With `cycle` they then come round for ever, under fresh signatures.
    """

    def __init__(
        self, results: Iterable[Json], program: str | None = None, cycle: bool = False
    ) -> None:
        self._contents: dict[str, Content] = {}
        for result in results:
            signature, *cosigned = result["transaction"]["signatures"]
            version = "legacy" if result.get("version") is None else result["version"]
            message = result["transaction"]["message"]
            content = Content.of(message, result["meta"], version, tuple(cosigned))
            if program is None or program in content.keys:
                self._contents.setdefault(signature, content)
        self._txs = self._play(cycle)

    def __len__(self) -> int:
        """The transactions in one round."""
        return len(self._contents)

    def next(self) -> Tx | None:
        return next(self._txs, None)

    def _play(self, cycle: bool) -> Iterator[Tx]:
        yield from itertools.starmap(Tx, self._contents.items())
        if cycle:
            for number, (signature, content) in enumerate(itertools.cycle(self._contents.items())):
                yield Tx(keys.signature(f"{signature} {number}"), content)
