"""Made-up addresses, hashes and signatures. Nothing here is signed."""

import hashlib

import based58

from reeflog.base.errors import Refused

ADDRESS_BYTES = 32
SIGNATURE_BYTES = 64

BASE58_DIGITS = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_DIGIT_OF_BYTE = (BASE58_DIGITS * 5)[:256]


def base58(data: bytes) -> str:
    return based58.b58encode(data).decode()


def decode(text: str, size: int) -> bytes | None:
    """The bytes of a key, or None unless it is base58 of that size."""
    if len(text) > 2 * size:
        return None
    try:
        data = based58.b58decode(text.encode())
    except ValueError:
        return None
    return data if len(data) == size else None


def raw(key: str) -> bytes:
    """The bytes of an address."""
    if data := decode(key, ADDRESS_BYTES):
        return data
    raise Refused(f"{key!r} is not an address; make one with address(label)")


def digest(label: str, size: int) -> bytes:
    return hashlib.shake_128(label.encode()).digest(size)


def address(label: str) -> str:
    """A valid address, always the same for one label."""
    return base58(digest(label, ADDRESS_BYTES))


def signature(label: str) -> str:
    # Drawing the digits is far cheaper than encoding. Any 88 that start with 2 to 4 are 64 bytes.
    luck = digest(label, 88)
    return "234"[luck[0] % 3] + luck[1:].translate(_DIGIT_OF_BYTE).decode()


PROGRAM = address("program")
SYSTEM_PROGRAM = "1" * 32
TOKEN_PROGRAM = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
TOKEN_2022_PROGRAM = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
TOKEN_PROGRAMS = TOKEN_PROGRAM, TOKEN_2022_PROGRAM
ASSOCIATED_TOKEN_PROGRAM = "ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL"
MEMO_PROGRAM = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr"
NULL_SIGNATURE = "1" * 64

# The sysvars and the built-in programs. Long-term storage keeps no index of them.
RESERVED = frozenset(
    prefix.ljust(43, "1")
    for prefix in (
        *("AddressLookupTab1e", "BPFLoader", "BPFLoader2", "ComputeBudget", "Config"),
        *("Ed25519SigVerify", "Feature", "KeccakSecp256k", "LoaderV4", "NativeLoader"),
        *("Stake", "StakeConfig", "Vote", "ZkE1Gama1Proof", "ZkTokenProof"),
    )
) | {SYSTEM_PROGRAM, "BPFLoaderUpgradeab1e11111111111111111111111"}


def is_reserved(key: str) -> bool:
    return key in RESERVED or key.startswith("Sysvar")
