from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Level(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROCESSED: _ClassVar[Level]
    CONFIRMED: _ClassVar[Level]
    FINALIZED: _ClassVar[Level]
PROCESSED: Level
CONFIRMED: Level
FINALIZED: Level

class Request(_message.Message):
    __slots__ = ("slots", "transactions", "commitment", "ping", "from_slot")
    class SlotsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: SlotFilter
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[SlotFilter, _Mapping]] = ...) -> None: ...
    class TransactionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: TransactionFilter
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[TransactionFilter, _Mapping]] = ...) -> None: ...
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    TRANSACTIONS_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    PING_FIELD_NUMBER: _ClassVar[int]
    FROM_SLOT_FIELD_NUMBER: _ClassVar[int]
    slots: _containers.MessageMap[str, SlotFilter]
    transactions: _containers.MessageMap[str, TransactionFilter]
    commitment: Level
    ping: Ping
    from_slot: int
    def __init__(self, slots: _Optional[_Mapping[str, SlotFilter]] = ..., transactions: _Optional[_Mapping[str, TransactionFilter]] = ..., commitment: _Optional[_Union[Level, str]] = ..., ping: _Optional[_Union[Ping, _Mapping]] = ..., from_slot: _Optional[int] = ...) -> None: ...

class SlotFilter(_message.Message):
    __slots__ = ("filter_by_commitment",)
    FILTER_BY_COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    filter_by_commitment: bool
    def __init__(self, filter_by_commitment: bool = ...) -> None: ...

class TransactionFilter(_message.Message):
    __slots__ = ("account_include",)
    ACCOUNT_INCLUDE_FIELD_NUMBER: _ClassVar[int]
    account_include: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, account_include: _Optional[_Iterable[str]] = ...) -> None: ...

class Ping(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: _Optional[int] = ...) -> None: ...

class Update(_message.Message):
    __slots__ = ("slot", "transaction", "ping", "pong")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    TRANSACTION_FIELD_NUMBER: _ClassVar[int]
    PING_FIELD_NUMBER: _ClassVar[int]
    PONG_FIELD_NUMBER: _ClassVar[int]
    slot: SlotUpdate
    transaction: TransactionUpdate
    ping: Ping
    pong: Ping
    def __init__(self, slot: _Optional[_Union[SlotUpdate, _Mapping]] = ..., transaction: _Optional[_Union[TransactionUpdate, _Mapping]] = ..., ping: _Optional[_Union[Ping, _Mapping]] = ..., pong: _Optional[_Union[Ping, _Mapping]] = ...) -> None: ...

class SlotUpdate(_message.Message):
    __slots__ = ("slot", "status")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    slot: int
    status: Level
    def __init__(self, slot: _Optional[int] = ..., status: _Optional[_Union[Level, str]] = ...) -> None: ...

class TransactionUpdate(_message.Message):
    __slots__ = ("executed", "slot")
    EXECUTED_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    executed: Executed
    slot: int
    def __init__(self, executed: _Optional[_Union[Executed, _Mapping]] = ..., slot: _Optional[int] = ...) -> None: ...

class Executed(_message.Message):
    __slots__ = ("signature", "transaction", "meta", "index")
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    TRANSACTION_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    signature: bytes
    transaction: Transaction
    meta: Meta
    index: int
    def __init__(self, signature: _Optional[bytes] = ..., transaction: _Optional[_Union[Transaction, _Mapping]] = ..., meta: _Optional[_Union[Meta, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class Transaction(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: Message
    def __init__(self, message: _Optional[_Union[Message, _Mapping]] = ...) -> None: ...

class Message(_message.Message):
    __slots__ = ("header", "account_keys", "instructions", "versioned", "config")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_KEYS_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    VERSIONED_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    header: Header
    account_keys: _containers.RepeatedScalarFieldContainer[bytes]
    instructions: _containers.RepeatedCompositeFieldContainer[Instruction]
    versioned: bool
    config: Config
    def __init__(self, header: _Optional[_Union[Header, _Mapping]] = ..., account_keys: _Optional[_Iterable[bytes]] = ..., instructions: _Optional[_Iterable[_Union[Instruction, _Mapping]]] = ..., versioned: bool = ..., config: _Optional[_Union[Config, _Mapping]] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ("signers", "readonly_signers", "readonly_others")
    SIGNERS_FIELD_NUMBER: _ClassVar[int]
    READONLY_SIGNERS_FIELD_NUMBER: _ClassVar[int]
    READONLY_OTHERS_FIELD_NUMBER: _ClassVar[int]
    signers: int
    readonly_signers: int
    readonly_others: int
    def __init__(self, signers: _Optional[int] = ..., readonly_signers: _Optional[int] = ..., readonly_others: _Optional[int] = ...) -> None: ...

class Config(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Instruction(_message.Message):
    __slots__ = ("program_id_index", "accounts", "data", "stack_height")
    PROGRAM_ID_INDEX_FIELD_NUMBER: _ClassVar[int]
    ACCOUNTS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    STACK_HEIGHT_FIELD_NUMBER: _ClassVar[int]
    program_id_index: int
    accounts: bytes
    data: bytes
    stack_height: int
    def __init__(self, program_id_index: _Optional[int] = ..., accounts: _Optional[bytes] = ..., data: _Optional[bytes] = ..., stack_height: _Optional[int] = ...) -> None: ...

class Meta(_message.Message):
    __slots__ = ("err", "fee", "pre_balances", "post_balances", "inner_instructions", "log_messages", "pre_token_balances", "post_token_balances", "inner_instructions_none", "log_messages_none", "loaded_writable", "loaded_readonly", "compute_units_consumed")
    ERR_FIELD_NUMBER: _ClassVar[int]
    FEE_FIELD_NUMBER: _ClassVar[int]
    PRE_BALANCES_FIELD_NUMBER: _ClassVar[int]
    POST_BALANCES_FIELD_NUMBER: _ClassVar[int]
    INNER_INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    LOG_MESSAGES_FIELD_NUMBER: _ClassVar[int]
    PRE_TOKEN_BALANCES_FIELD_NUMBER: _ClassVar[int]
    POST_TOKEN_BALANCES_FIELD_NUMBER: _ClassVar[int]
    INNER_INSTRUCTIONS_NONE_FIELD_NUMBER: _ClassVar[int]
    LOG_MESSAGES_NONE_FIELD_NUMBER: _ClassVar[int]
    LOADED_WRITABLE_FIELD_NUMBER: _ClassVar[int]
    LOADED_READONLY_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_UNITS_CONSUMED_FIELD_NUMBER: _ClassVar[int]
    err: Error
    fee: int
    pre_balances: _containers.RepeatedScalarFieldContainer[int]
    post_balances: _containers.RepeatedScalarFieldContainer[int]
    inner_instructions: _containers.RepeatedCompositeFieldContainer[InnerInstructions]
    log_messages: _containers.RepeatedScalarFieldContainer[str]
    pre_token_balances: _containers.RepeatedCompositeFieldContainer[TokenBalance]
    post_token_balances: _containers.RepeatedCompositeFieldContainer[TokenBalance]
    inner_instructions_none: bool
    log_messages_none: bool
    loaded_writable: _containers.RepeatedScalarFieldContainer[bytes]
    loaded_readonly: _containers.RepeatedScalarFieldContainer[bytes]
    compute_units_consumed: int
    def __init__(self, err: _Optional[_Union[Error, _Mapping]] = ..., fee: _Optional[int] = ..., pre_balances: _Optional[_Iterable[int]] = ..., post_balances: _Optional[_Iterable[int]] = ..., inner_instructions: _Optional[_Iterable[_Union[InnerInstructions, _Mapping]]] = ..., log_messages: _Optional[_Iterable[str]] = ..., pre_token_balances: _Optional[_Iterable[_Union[TokenBalance, _Mapping]]] = ..., post_token_balances: _Optional[_Iterable[_Union[TokenBalance, _Mapping]]] = ..., inner_instructions_none: bool = ..., log_messages_none: bool = ..., loaded_writable: _Optional[_Iterable[bytes]] = ..., loaded_readonly: _Optional[_Iterable[bytes]] = ..., compute_units_consumed: _Optional[int] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("bincode",)
    BINCODE_FIELD_NUMBER: _ClassVar[int]
    bincode: bytes
    def __init__(self, bincode: _Optional[bytes] = ...) -> None: ...

class InnerInstructions(_message.Message):
    __slots__ = ("index", "instructions")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    index: int
    instructions: _containers.RepeatedCompositeFieldContainer[Instruction]
    def __init__(self, index: _Optional[int] = ..., instructions: _Optional[_Iterable[_Union[Instruction, _Mapping]]] = ...) -> None: ...

class TokenBalance(_message.Message):
    __slots__ = ("account_index", "mint", "token_amount", "owner", "program_id")
    ACCOUNT_INDEX_FIELD_NUMBER: _ClassVar[int]
    MINT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_AMOUNT_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_ID_FIELD_NUMBER: _ClassVar[int]
    account_index: int
    mint: str
    token_amount: TokenAmount
    owner: str
    program_id: str
    def __init__(self, account_index: _Optional[int] = ..., mint: _Optional[str] = ..., token_amount: _Optional[_Union[TokenAmount, _Mapping]] = ..., owner: _Optional[str] = ..., program_id: _Optional[str] = ...) -> None: ...

class TokenAmount(_message.Message):
    __slots__ = ("decimals", "amount")
    DECIMALS_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    decimals: int
    amount: str
    def __init__(self, decimals: _Optional[int] = ..., amount: _Optional[str] = ...) -> None: ...
