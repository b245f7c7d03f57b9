"""Addresses and signatures: base58 text of a fixed number of bytes."""

import based58

# Nodes leak unsigned simulations into the log stream under this signature.
NULL_SIGNATURE = "1" * 64


def is_address(text: str) -> bool:
    return _decodes_to(text, 32)


def is_signature(text: str) -> bool:
    return text != NULL_SIGNATURE and _decodes_to(text, 64)


def _decodes_to(text: str, size: int) -> bool:
    if len(text) > 2 * size:  # Decoding is quadratic.
        return False
    try:
        return len(based58.b58decode(text.encode())) == size
    except ValueError:
        return False
