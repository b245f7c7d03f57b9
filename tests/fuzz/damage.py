"""Small random damage, which leaves most of an input valid so that a parser gets far into it."""

import copy

EDGES = [b"\0", b"\1", b"\2", b"\x80", b"\xff", b"\xff" * 4, b"\xff" * 8, bytes(4), bytes(32)]


def damaged_bytes(rng, data, pieces=EDGES):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randint(0, len(data))
        piece = rng.choice([b"", rng.randbytes(1), rng.choice(pieces), data[at // 2 : at]])
        data[at : at + rng.choice([0, 1, len(piece), len(piece), len(data)])] = piece
    return bytes(data)


def damaged_json(rng, document, junk):
    """A value is dropped, or replaced by junk or by another part of the document."""
    document = copy.deepcopy(document)
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        if places := list(_places(document)):
            (holder, key), (other, other_key) = rng.choices(places, k=2)
            if rng.random() < 0.2:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(rng.choice([rng.choice(junk), other[other_key]]))
    return document


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])
