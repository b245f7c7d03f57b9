"""Mints and token accounts, with the addresses and the bytes that they have on a cluster."""

import hashlib
import struct
from functools import lru_cache
from typing import NamedTuple

from reeflog.simnet import keys

U64_MAX = 2**64 - 1

_FIELD = 2**255 - 19
_CURVE_D = -121665 * pow(121666, -1, _FIELD) % _FIELD
_BASE_BYTES = 165  # Of a token account. Token-2022 puts a kind and the extensions after it.
_MINT_KIND, _ACCOUNT_KIND = b"\1", b"\2"
_TRANSFER_FEE_CONFIG, _TRANSFER_FEE_AMOUNT, _IMMUTABLE_OWNER = 1, 2, 7


def rent(size: int) -> int:
    """The lamports that make an account of this many bytes exempt from rent."""
    return (128 + size) * 6960


class Mint(NamedTuple):
    address: str
    decimals: int
    program: str = keys.TOKEN_PROGRAM
    fee_bps: int = 0
    fee_max: int = U64_MAX

    def fee(self, amount: int) -> int:
        """What a transfer withholds from its receiver. It is rounded up."""
        return min(-(-amount * self.fee_bps // 10_000), self.fee_max)

    def account_of(self, wallet: str) -> str:
        """The address of a wallet's associated token account."""
        return _derive(wallet, self.program, self.address)

    def pack(self, authority: str, supply: int) -> bytes:
        data = struct.pack("<I32sQB?36x", 1, keys.raw(authority), supply, self.decimals, True)
        if not self.fee_bps:
            return data
        schedule = struct.pack("<QQH", 0, self.fee_max, self.fee_bps)
        config = _extension(_TRANSFER_FEE_CONFIG, bytes(72) + schedule * 2)
        return data.ljust(_BASE_BYTES, b"\0") + _MINT_KIND + config


WRAPPED_SOL = Mint("So11111111111111111111111111111111111111112", 9)


class Holding(NamedTuple):
    """The state of a token account."""

    mint: Mint
    owner: str
    associated: bool
    amount: int = 0
    withheld: int = 0

    @property
    def is_wrapped(self) -> bool:
        return self.mint == WRAPPED_SOL

    @property
    def has_fixed_owner(self) -> bool:
        return self.associated and self.mint.program == keys.TOKEN_2022_PROGRAM

    def pack(self) -> bytes:
        data = struct.pack(
            "<32s32sQ36x?IQ44x",
            keys.raw(self.mint.address),
            keys.raw(self.owner),
            self.amount,
            True,
            self.is_wrapped,
            rent(_BASE_BYTES) if self.is_wrapped else 0,
        )
        extensions = b""
        if self.has_fixed_owner:
            extensions += _extension(_IMMUTABLE_OWNER, b"")
        if self.mint.fee_bps:
            extensions += _extension(_TRANSFER_FEE_AMOUNT, struct.pack("<Q", self.withheld))
        return data + _ACCOUNT_KIND + extensions if extensions else data


def _extension(kind: int, value: bytes) -> bytes:
    return struct.pack("<HH", kind, len(value)) + value


@lru_cache(maxsize=2**16)
def _derive(*seeds: str) -> str:
    """The associated token program's address for these seeds: the first that is no public key."""
    prefix = b"".join(map(keys.raw, seeds))
    suffix = keys.raw(keys.ASSOCIATED_TOKEN_PROGRAM) + b"ProgramDerivedAddress"
    hashes = (hashlib.sha256(b"%b%c%b" % (prefix, bump, suffix)) for bump in range(255, 0, -1))
    return keys.base58(next(each.digest() for each in hashes if not _on_curve(each.digest())))


def _on_curve(point: bytes) -> bool:
    # The bytes give y. Ed25519 has such a point if (y² - 1) / (d·y² + 1) is a square.
    y = int.from_bytes(point, "little") % 2**255
    return pow((y * y - 1) * (_CURVE_D * y * y + 1), _FIELD // 2, _FIELD) != _FIELD - 1
