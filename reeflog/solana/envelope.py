"""The envelope: a transaction's accounts, instructions and balances, with every index resolved.

Fields are declared in sorted order, so the JSON has sorted keys without being sorted. What a reply
leaves out or contradicts becomes null; nothing here guesses, and nothing raises.

The Python client decodes into these same types. States are plain strings, so that a later
journal's envelopes still decode, and the fields that release 1.0 did not store default to None.
"""

from typing import Any

import msgspec

from reeflog.solana.transaction import (
    Header,
    Message,
    Meta,
    StatedKey,
    TokenBalance,
    Transaction,
)

U64_DIGITS_MAX = 20

# Keys by index. Unlike a list, it has no answer for a negative index.
_Keys = dict[int | None, str]


class _Part(msgspec.Struct, frozen=True, gc=False):
    pass


class Account(_Part, frozen=True, kw_only=True):
    address: str
    index: int
    lamports: int | None = None  # After the transaction.
    signer: bool
    source: str  # "static", "lookup_writable" or "lookup_readonly".
    writable: bool


class Instruction(_Part, frozen=True, kw_only=True, omit_defaults=True):
    accounts: list[str | None] | None
    data: str | None  # base58
    inner: bool
    inner_index: int | None = None
    outer: int
    program_id: str | None
    stack_height: int | None


class LamportChange(_Part, frozen=True, omit_defaults=True):
    address: str | None
    after: int
    before: int
    delta: int
    index: int
    owner_program: str | None = None


class TokenChange(_Part, frozen=True, kw_only=True):
    address: str | None
    after: str | None  # Decimal text, as are `before` and `delta`.
    before: str | None
    decimals: int | None = None
    delta: str | None
    former_owner: str | None = None
    index: int
    mint: str
    owner: str | None
    token_program: str | None


class TokenState(_Part, frozen=True, kw_only=True):
    address: str | None
    amount: str | None = None
    authority: str | None
    decimals: int | None = None
    former_owner: str | None = None
    index: int
    mint: str
    source: str  # Always "tx-time".
    token_program: str | None


class Envelope(_Part, frozen=True, kw_only=True):
    accounts: list[Account] | None
    accounts_flags_source: str  # "stated", "header" or "unavailable".
    accounts_loaded: int
    accounts_static: int
    accounts_total: int
    block_time: int | None
    compute_units: int | None = None
    err: Any
    fee: int
    inner_known: bool
    instructions: list[Instruction]
    lamport_changes: list[LamportChange] | None
    program_id: str | None
    slot: int
    token_changes: list[TokenChange] | None
    token_state: list[TokenState] | None
    version: int | str | None


decode_envelope = msgspec.json.Decoder(Envelope).decode


def with_every_key(stored: bytes) -> bytes:
    """A stored envelope, with null for each key that was added after it was written."""
    return stored if b'"compute_units":' in stored else msgspec.json.encode(decode_envelope(stored))


def build_envelope(transaction: Transaction) -> Envelope | None:
    """None if the node kept no metadata, without which neither keys nor balances are known."""
    meta, message = transaction.meta, transaction.transaction.message
    if meta is None:
        return None
    addresses = transaction.keys
    keys: _Keys = dict(enumerate(addresses))
    flags_source, accounts, static = _accounts(message, meta, addresses)
    instructions = _instructions(message, meta, keys)
    token_changes, token_state = _tokens(meta, keys)
    return Envelope(
        accounts=accounts,
        accounts_flags_source=flags_source,
        accounts_loaded=len(keys) - static,
        accounts_static=static,
        accounts_total=len(keys),
        block_time=transaction.block_time,
        compute_units=meta.compute_units_consumed,
        err=meta.err,
        fee=meta.fee,
        inner_known=meta.inner_instructions is not None,
        instructions=instructions,
        lamport_changes=_lamport_changes(meta, keys),
        program_id=instructions[0].program_id if message.instructions else None,
        slot=transaction.slot,
        token_changes=token_changes,
        token_state=token_state,
        version=transaction.version,
    )


def _accounts(
    message: Message, meta: Meta, addresses: list[str]
) -> tuple[str, list[Account] | None, int]:
    """Where the flags come from, the accounts, and how many of them are static."""
    listed = message.account_keys
    lamports = dict(enumerate(meta.post_balances))
    stated = [key for key in listed if isinstance(key, StatedKey)]
    if stated and len(stated) == len(listed):
        accounts = [
            _stated_account(index, key, lamports.get(index)) for index, key in enumerate(stated)
        ]
        return "stated", accounts, sum(account.source == "static" for account in accounts)
    flags = None if stated else _header_flags(message.header, len(listed))
    if flags is None:
        return "unavailable", None, len(listed)
    if loaded := meta.loaded_addresses:
        flags += [(False, "lookup_writable", True)] * len(loaded.writable)
        flags += [(False, "lookup_readonly", False)] * len(loaded.readonly)
    accounts = [
        Account(
            address=addresses[index],
            index=index,
            lamports=lamports.get(index),
            signer=signer,
            source=source,
            writable=writable,
        )
        for index, (signer, source, writable) in enumerate(flags)
    ]
    return "header", accounts, len(listed)


def _stated_account(index: int, key: StatedKey, lamports: int | None) -> Account:
    source = "static"
    if key.source == "lookupTable":
        source = "lookup_writable" if key.writable else "lookup_readonly"
    return Account(
        address=key.pubkey,
        index=index,
        lamports=lamports,
        signer=key.signer,
        source=source,
        writable=key.writable,
    )


def _header_flags(header: Header | None, static: int) -> list[tuple[bool, str, bool]] | None:
    """Signer, source and writable for each static key; None unless the header fits the keys."""
    if header is None:
        return None
    signers = header.num_required_signatures
    runs = (
        (True, True, signers - header.num_readonly_signed_accounts),
        (True, False, header.num_readonly_signed_accounts),
        (False, True, static - signers - header.num_readonly_unsigned_accounts),
        (False, False, header.num_readonly_unsigned_accounts),
    )
    flags: list[tuple[bool, str, bool]] = []
    for signer, writable, count in runs:
        if not 0 <= count <= static:
            return None
        flags += [(signer, "static", writable)] * count
    return flags


def _instructions(message: Message, meta: Meta, keys: _Keys) -> list[Instruction]:
    placed: list[tuple[int, int | None, Any]]
    placed = [(outer, None, each) for outer, each in enumerate(message.instructions)]
    for group in meta.inner_instructions or ():
        placed += [(group.index, index, each) for index, each in enumerate(group.instructions)]
    return [
        Instruction(
            accounts=None
            if each.accounts is None
            else [key if type(key) is str else keys.get(key) for key in each.accounts],
            data=each.data,
            inner=inner_index is not None,
            inner_index=inner_index,
            outer=outer,
            program_id=each.program_id or keys.get(each.program_id_index),
            stack_height=1 if inner_index is None else each.stack_height,
        )
        for outer, inner_index, each in placed
    ]


def _lamport_changes(meta: Meta, keys: _Keys) -> list[LamportChange] | None:
    if len(meta.pre_balances) != len(meta.post_balances):
        return None
    programs = {
        balance.account_index: balance.program_id or None
        for side in (meta.pre_token_balances, meta.post_token_balances)
        for balance in side or ()
    }
    return [
        LamportChange(keys.get(index), after, before, after - before, index, programs.get(index))
        for index, (before, after) in enumerate(
            zip(meta.pre_balances, meta.post_balances, strict=True)
        )
        if before != after
    ]


def _tokens(meta: Meta, keys: _Keys) -> tuple[list[TokenChange] | None, list[TokenState] | None]:
    if meta.pre_token_balances is None or meta.post_token_balances is None:
        return None, None
    # By mint as well: one transaction can close an account and open it again for another token.
    pre = {(each.account_index, each.mint): each for each in meta.pre_token_balances}
    post = {(each.account_index, each.mint): each for each in meta.post_token_balances}
    latest = pre | post
    changes, unchanged = [], {}
    for held in sorted(latest):
        index, mint = held
        last, first = latest[held], pre.get(held)
        before, after = _amount(first), _amount(post.get(held))
        delta = None if before is None or after is None else after - before
        if delta != 0:
            change = TokenChange(
                address=keys.get(index),
                after=_decimal(after),
                before=_decimal(before),
                decimals=last.ui_token_amount.decimals,
                delta=_decimal(delta),
                former_owner=first.owner if first else None,
                index=index,
                mint=mint,
                owner=last.owner,
                token_program=last.program_id,
            )
            changes.append(change)
        elif held in post or index not in unchanged:
            unchanged[index] = TokenState(
                address=keys.get(index),
                amount=_decimal(after),
                authority=last.owner,
                decimals=last.ui_token_amount.decimals,
                former_owner=first.owner if first else None,
                index=index,
                mint=mint,
                source="tx-time",
                token_program=last.program_id,
            )
    for change in changes:
        unchanged.pop(change.index, None)
    return changes, list(unchanged.values())


def _amount(balance: TokenBalance | None) -> int | None:
    if balance is None:
        return 0  # The account was not yet created, or is now closed.
    text = balance.ui_token_amount.amount
    return int(text) if text.isascii() and text.isdigit() and len(text) <= U64_DIGITS_MAX else None


def _decimal(number: int | None) -> str | None:
    return None if number is None else str(number)
