"""Reading an Anchor IDL, in the format of 0.30 and later or in the one before it."""

import os
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Annotated, Any, NamedTuple

import msgspec

from reeflog.base.configfile import read_json
from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.decoding.borsh import Read
from reeflog.decoding.types import BadIdl, Definition, Types, refuse_repeats

IDL_MAX_BYTES = 8 * 2**20
DISCRIMINATOR_MAX_BYTES = 32

_Byte = Annotated[int, msgspec.Meta(ge=0, le=255)]
_Discriminator = Annotated[
    list[_Byte], msgspec.Meta(min_length=1, max_length=DISCRIMINATOR_MAX_BYTES)
]


class Role(NamedTuple):
    """An account that an instruction expects."""

    name: str
    optional: bool


class Layout(NamedTuple):
    """How to read an event or an instruction whose bytes start with the discriminator."""

    discriminator: bytes
    name: str
    read: Read
    roles: tuple[Role, ...] = ()


class Idl(NamedTuple):
    program: str
    events: list[Layout]
    instructions: list[Layout]


class _Account(msgspec.Struct, rename="camel"):
    name: str
    optional: bool = False
    is_optional: bool = False
    accounts: "list[_Account] | None" = None  # A group.


class _Instruction(msgspec.Struct):
    name: str
    accounts: list[_Account]
    args: list[Any]
    discriminator: _Discriminator | None = None


class _Event(msgspec.Struct):
    name: str
    discriminator: _Discriminator | None = None
    fields: list[Any] | None = None  # From 0.30 on, they are in the type of the same name.


class _Metadata(msgspec.Struct):
    address: str | None = None


class _File(msgspec.Struct):
    instructions: list[_Instruction]
    address: str | None = None
    metadata: _Metadata | None = None
    events: list[_Event] | None = None
    types: list[Definition] | None = None
    accounts: list[Definition] | None = None


def read_idl(path: str | os.PathLike[str], program: str | None) -> Idl:
    """`program` is used only if the file names no address."""
    document = read_json(os.fspath(path), "IDL", IDL_MAX_BYTES)
    try:
        # Encoding refuses text that is not Unicode, which would otherwise fail in a row.
        file = msgspec.json.decode(msgspec.json.encode(document), type=_File)
        types = Types([*(file.types or ()), *(file.accounts or ())])
        events = [_event(each, types) for each in file.events or ()]
        instructions = [layout for each in file.instructions for layout in _layouts(each, types)]
        for layouts in (events, instructions):
            refuse_repeats("discriminator", (each.discriminator.hex() for each in layouts))
    except (msgspec.ValidationError, UnicodeError, BadIdl) as error:
        raise Refused(
            f"{path} is not a usable Anchor IDL: {error}; give the file that `anchor build` "
            "or `anchor idl fetch` writes"
        ) from None
    address = file.address or (file.metadata and file.metadata.address) or program
    if not address:
        raise Refused(f'the IDL {path} names no program; add its "address" at the top level')
    if not is_address(address):
        raise Refused(
            f"the IDL {path} is for {address[:64]!r}, which is not 32 bytes of base58; "
            'correct its "address"'
        )
    return Idl(address, events, instructions)


def _event(event: _Event, types: Types) -> Layout:
    read = types.named(event.name) if event.fields is None else types.fields(event.fields, {})
    return Layout(bytes(event.discriminator or _hashed(f"event:{event.name}")), event.name, read)


def _layouts(instruction: _Instruction, types: Types) -> list[Layout]:
    read = types.fields(instruction.args, {})
    roles = tuple(_roles(instruction.accounts, ""))
    refuse_repeats("account", (role.name for role in roles))
    if instruction.discriminator:
        discriminators = [bytes(instruction.discriminator)]
    else:
        discriminators = [_hashed(f"global:{name}") for name in _rust_names(instruction.name)]
    return [Layout(each, instruction.name, read, roles) for each in discriminators]


def _roles(accounts: list[_Account], prefix: str) -> Iterator[Role]:
    for account in accounts:
        if account.accounts is None:
            yield Role(prefix + account.name, account.optional or account.is_optional)
        else:
            yield from _roles(account.accounts, f"{prefix}{account.name}.")


def _rust_names(name: str) -> set[str]:
    """The old format has `claim2` for both `claim2` and `claim_2`. The hash tells which it was."""
    snake = re.sub(r"(?<=[^_])(?=[A-Z])", "_", name).lower()
    return {snake, re.sub(r"(?<=[a-z])(?=[0-9])", "_", snake)}


def _hashed(preimage: str) -> bytes:
    return sha256(preimage.encode()).digest()[:8]
