"""A `getTransaction` result, in encoding `json` or `jsonParsed`, of any version and age.

Only the fields that reeflog reads are declared. Where a list may be None, None means that the node
does not know it, which is never the same as an empty list.
"""

from typing import Annotated, Any

import msgspec

# A slot is a u64 on the wire. The bound leaves room to add to one inside SQLite's signed integer.
Slot = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
BlockTime = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]
Unsigned = Annotated[int, msgspec.Meta(ge=0)]

ERR_DEPTH_MAX = 64  # The runtime's deepest error has three levels.

_NESTING = (dict, list)


def check_err(err: Any, levels_left: int = ERR_DEPTH_MAX) -> None:
    """An error is passed on as it came, and one that we could just parse might stop a consumer."""
    if isinstance(err, _NESTING):
        if levels_left == 0:
            raise ValueError(f"err nests deeper than {ERR_DEPTH_MAX} levels")
        for part in err.values() if isinstance(err, dict) else err:
            if isinstance(part, _NESTING):
                check_err(part, levels_left - 1)


class _Part(msgspec.Struct, rename="camel", gc=False):
    pass


class Header(_Part):
    num_required_signatures: int
    num_readonly_signed_accounts: int
    num_readonly_unsigned_accounts: int


class StatedKey(_Part):
    """An account key in encoding `jsonParsed`, which lists the loaded keys with the static ones."""

    pubkey: str
    signer: bool
    writable: bool
    source: str | None = None  # "transaction" or "lookupTable".


class Instruction(_Part):
    """Encoding `json` gives indexes into the keys, and `jsonParsed` gives addresses.

    An instruction that the node parsed itself has neither accounts nor data.
    """

    program_id_index: int | None = None
    accounts: list[int | str] | None = None
    data: str | None = None  # base58
    stack_height: int | None = None
    program_id: str | None = None


class InnerInstructions(_Part):
    index: int  # Of the outer instruction that made these calls.
    instructions: list[Instruction]


class Message(_Part):
    account_keys: list[str | StatedKey]
    instructions: list[Instruction]
    header: Header | None = None
    address_table_lookups: list[_Part] | None = None


class Signed(_Part):
    signatures: Annotated[list[str], msgspec.Meta(min_length=1)]
    message: Message


class TokenAmount(_Part):
    amount: str
    decimals: Unsigned | None = None


class TokenBalance(_Part):
    account_index: int
    mint: str
    ui_token_amount: TokenAmount
    owner: str | None = None
    program_id: str | None = None


class LoadedAddresses(_Part):
    writable: list[str]
    readonly: list[str]


class Meta(_Part):
    err: Any  # Required: a reply without it must never read as a success.
    fee: Unsigned
    pre_balances: list[Unsigned]
    post_balances: list[Unsigned]
    log_messages: list[str] | None = None
    inner_instructions: list[InnerInstructions] | None = None
    pre_token_balances: list[TokenBalance] | None = None
    post_token_balances: list[TokenBalance] | None = None
    loaded_addresses: LoadedAddresses | None = None
    compute_units_consumed: Unsigned | None = None

    def __post_init__(self) -> None:
        check_err(self.err)


class Transaction(_Part):
    transaction: Signed
    meta: Meta | None = None
    slot: Slot = 0  # The items of a block have none of their own.
    block_time: BlockTime | None = None
    transaction_index: Slot | None = None
    version: int | str | None = "legacy"  # A node that states no version serves no other.

    @property
    def signature(self) -> str:
        return self.transaction.signatures[0]

    @property
    def err(self) -> Any:
        """The error as the node gave it. None is a success only if there is a `meta`."""
        return self.meta.err if self.meta else None

    @property
    def logs(self) -> list[str] | None:
        return self.meta.log_messages if self.meta else None

    @property
    def is_whole(self) -> bool:
        """Whether it came with its outcome, and with every key that it loaded from a table."""
        lookups = self.transaction.message.address_table_lookups
        return self.meta is not None and bool(self.meta.loaded_addresses or not lookups)

    @property
    def keys(self) -> list[str]:
        """What every index points into: static keys, loaded writable, loaded read-only."""
        listed = self.transaction.message.account_keys
        keys = [key if isinstance(key, str) else key.pubkey for key in listed]
        loaded = self.meta and self.meta.loaded_addresses
        # Stated keys already hold the loaded ones, even when `meta` repeats them.
        if loaded and not (listed and isinstance(listed[0], StatedKey)):
            keys += loaded.writable
            keys += loaded.readonly
        return keys
