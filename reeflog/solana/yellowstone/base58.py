"""Base58 for instruction data, which is the costliest part of reading a gRPC transaction."""

from based58 import b58encode

# based58 goes byte by byte, so 10 KiB would hold up the stream for a sixth of a second. Python's
# integers cut long data into pieces far faster, and based58 is quick on those.
PIECE_DIGITS = 32
PIECE_BYTES = 24  # The fewest that hold any number of PIECE_DIGITS digits.
DIRECT_BYTES_MAX = 64

_PIECE = 58**PIECE_DIGITS


def encode(data: bytes) -> str:
    if len(data) <= DIRECT_BYTES_MAX:
        return b58encode(data).decode()
    number = int.from_bytes(data)
    pieces = []
    while number:
        number, piece = divmod(number, _PIECE)
        digits = b58encode(piece.to_bytes(PIECE_BYTES))
        pieces.append(digits.lstrip(b"1").rjust(PIECE_DIGITS, b"1"))  # "1" is the digit zero.
    leading_zeros = len(data) - len(data.lstrip(b"\0"))
    return "1" * leading_zeros + b"".join(reversed(pieces)).lstrip(b"1").decode()
