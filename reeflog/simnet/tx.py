"""A transaction, encoded once so that serving it is a matter of joining bytes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from reeflog.simnet.tokens import Mint

if TYPE_CHECKING:
    from reeflog.simnet.accounts import Script

BASE_COST_UNITS = 1500  # For signatures and locks, whatever the programs consume.
FEE_LAMPORTS = 5000  # For each signature.

Json = dict[str, Any]
Version = int | str  # "legacy", or a number.

_encode = msgspec.json.encode


def block_time(slot: int) -> int:
    """A made-up Unix time, at five slots a second."""
    return 1_790_000_000 + slot // 5


def status(err: Any) -> Json:
    return {"Ok": None} if err is None else {"Err": err}


def token_balance(position: int, mint: Mint, owner: str, amount: int) -> Json:
    whole, fraction = divmod(amount, 10**mint.decimals)
    return {
        "accountIndex": position,
        "mint": mint.address,
        "owner": owner,
        "programId": mint.program,
        "uiTokenAmount": {
            "amount": str(amount),
            "decimals": mint.decimals,
            "uiAmount": amount / 10**mint.decimals if amount else None,
            "uiAmountString": f"{whole}.{fraction:0{mint.decimals}}".rstrip("0").rstrip("."),
        },
    }


@dataclass(frozen=True, slots=True)
class Content:
    """All of a transaction but its signature and its place. Copies share one."""

    keys: tuple[str, ...]
    err: Any
    logs: list[str] | None
    version: Version
    before_signature: bytes
    after_signature: bytes
    memo: str | None = None  # As a listing shows it.

    @classmethod
    def of(
        cls, message: Json, meta: Json | None, version: Version, cosigned: tuple[str, ...] = ()
    ) -> "Content":
        known = meta or {}
        loaded = known.get("loadedAddresses") or {"writable": [], "readonly": []}
        return cls(
            (*message["accountKeys"], *loaded["writable"], *loaded["readonly"]),
            known.get("err"),
            known.get("logMessages"),
            version,
            b'"meta":%b,"transaction":{"message":%b,"signatures":['
            % (_encode(meta), _encode(message)),
            b"".join(b"," + _encode(each) for each in cosigned) + b"]}",
        )

    def rejected(self, err: Any) -> "Content":
        """The same message, recorded after it ran: it fails, pays nothing and changes nothing."""
        whole = msgspec.json.decode(b'{%b""%b}' % (self.before_signature, self.after_signature))
        meta, signed = whole["meta"] or {}, whole["transaction"]
        meta |= {
            "err": err,
            "status": status(err),
            "fee": 0,
            "preBalances": meta.get("postBalances"),
            "preTokenBalances": meta.get("postTokenBalances"),
            "innerInstructions": None,
            "logMessages": None,
            "computeUnitsConsumed": 0,
        }
        return self.of(signed["message"], meta, self.version, tuple(signed["signatures"][1:]))


@dataclass(eq=False, slots=True)
class Tx:
    """One transaction. `slot` is None while it is in no block, also after a fork took its block."""

    signature: str
    content: Content = field(repr=False)
    slot: int | None = None
    index: int = 0  # Its position in the block.
    script: "Script | None" = field(default=None, repr=False)  # Renews `content` on submission.

    @property
    def err(self) -> Any:
        return self.content.err

    @property
    def logs(self) -> list[str] | None:
        return self.content.logs

    @property
    def keys(self) -> tuple[str, ...]:
        """The static keys, then those loaded from lookup tables."""
        return self.content.keys

    @property
    def version(self) -> Version:
        return self.content.version

    @property
    def place(self) -> tuple[int, int]:
        """Sorts landed transactions into chain order."""
        assert self.slot is not None, self
        return self.slot, self.index

    def result(self) -> Json:
        """What getTransaction gives. Before the transaction lands, its slot reads 0."""
        return msgspec.json.decode(self.encode(**self.whereabouts()), type=Json)

    def whereabouts(self) -> Json:
        slot = self.slot or 0
        return {"slot": slot, "blockTime": block_time(slot), "transactionIndex": self.index}

    def encode(self, versioned: bool = True, **fields: Any) -> bytes:
        """A JSON object of `meta`, `transaction`, `version` and these fields."""
        content = self.content
        if versioned:
            fields["version"] = content.version
        return b'{%b"%b"%b%b' % (
            content.before_signature,
            self.signature.encode(),
            content.after_signature,
            b"," + _encode(fields)[1:] if fields else b"}",
        )
