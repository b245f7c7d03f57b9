"""Addresses and signatures: base58 text of a fixed number of bytes."""

import re

import based58

# Nodes leak unsigned simulations into the log stream under this signature.
NULL_SIGNATURE = "1" * 64
_DIGIT = "[1-9A-HJ-NP-Za-km-z]"
# These lie between 2^504 and 2^512. Nearly every signature does, and matching is ten times quicker.
_SURELY_64_BYTES = re.compile(f"[2-5]{_DIGIT}{{87}}|(?![12]){_DIGIT}{{87}}")
# Each reserved key is its name, padded with ones.
_RESERVED_PREFIXES = (
    *("1" * 32, "AddressLookupTab1e1", "BPFLoader", "ComputeBudget1", "Config1"),
    *("Ed25519SigVerify1", "Feature1", "KeccakSecp256k1", "LoaderV41", "NativeLoader1"),
    *("Secp256r1SigVerify1", "Stake", "Sysvar", "Vote1", "ZkE1Gama1Proof1", "ZkTokenProof1"),
)


def is_address(text: str) -> bool:
    return _decodes_to(text, 32)


def is_signature(text: str) -> bool:
    if _SURELY_64_BYTES.fullmatch(text):
        return True
    return text != NULL_SIGNATURE and _decodes_to(text, 64)


def _decodes_to(text: str, size: int) -> bool:
    if len(text) > 2 * size:  # Decoding is quadratic.
        return False
    try:
        return len(based58.b58decode(text.encode())) == size
    except ValueError:
        return False


def is_reserved(address: str) -> bool:
    """Whether it is a sysvar or a built-in program, which a Bigtable archive does not index."""
    return address.startswith(_RESERVED_PREFIXES) and "1111" in address
