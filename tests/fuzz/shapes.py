"""Random types, each with a writer of its values that shares no code with the reader."""

import struct
from base64 import b64encode
from collections.abc import Callable
from typing import Any, NamedTuple

from solders.pubkey import Pubkey

from tests.decoding.support import PAY, codama, current, node, number, tagged

NAMES = ["amount", "tip", "maxCost", "max_cost", "value", "0", "é", "a.b"]


class Shape(NamedTuple):
    anchor: Any
    codama: Any
    write: Callable[[], tuple[Any, bytes]]  # A new value, as JSON and as bytes.


class Shapes:
    """Only Borsh, which both formats describe, unless `is_codama` allows that format's layouts."""

    def __init__(self, rng, is_codama):
        self.rng, self.is_codama = rng, is_codama
        self.anchor_types, self.codama_types = [], []

    def program(self):
        """An IDL, its one instruction's discriminator, and the writer of its arguments."""
        body = self.struct(3)
        if self.is_codama:
            pay = tagged("pay", 4, *self.codama_types[-1]["type"]["fields"])
            return codama(pay, definedTypes=self.codama_types), b"\4", body.write
        document = current(self.anchor_types[-1]["type"]["fields"])
        document["types"] += self.anchor_types
        return document, PAY, body.write

    def any(self, depth):
        kinds = [self.integer, self.integer, self.float, self.bool, self.address, self.string]
        if depth:
            kinds += [self.option, self.list, self.array, self.map, self.struct, self.enum]
            kinds += [self.padded_option]
            kinds += [self.sized, self.zeroable] if self.is_codama else [self.generic]
        return self.rng.choice(kinds)(depth - 1)

    def fixed(self):
        """A shape whose values are all of one size."""
        kinds = [self.integer, self.float, self.bool, self.address, self.enum]
        return self.rng.choice(kinds)(-1)

    def prefix(self, bits):
        """A length or a tag: its node, and its writer."""
        order = "little"
        if self.is_codama:
            bits, order = self.rng.choice([8, 16, 32, 64]), self.rng.choice(["little", "big"])
        described = number(f"u{bits}", endian=f"{order[0]}e")
        return described, lambda count: count.to_bytes(bits // 8, order)

    def define(self, anchor, codama, write):
        name = f"Type{len(self.anchor_types)}"
        self.anchor_types.append({"name": name, "type": anchor})
        self.codama_types.append({"name": name, "type": codama})
        defined = {"defined": self.rng.choice([name, {"name": name}])}
        return Shape(defined, node("definedTypeLink", name=name), write)

    def integer(self, _):
        bits, sign = self.rng.choice([8, 16, 32, 64, 128]), self.rng.choice("ui")
        order = self.rng.choice(["little", "big"]) if self.is_codama else "little"
        least = -(2 ** (bits - 1)) if sign == "i" else 0

        def write():
            value = least + self.rng.choice([0, 1, 2**bits - 1, self.rng.getrandbits(bits)])
            data = (value % 2**bits).to_bytes(bits // 8, order)
            return str(value) if bits > 32 else value, data

        return Shape(f"{sign}{bits}", number(f"{sign}{bits}", endian=f"{order[0]}e"), write)

    def float(self, _):
        name, code = self.rng.choice([("f32", "<f"), ("f64", "<d")])

        def write():
            value = self.rng.choice([0.0, -1.5, 2.0**100, "Infinity", "-Infinity"])
            return value, struct.pack(code, float(value))

        return Shape(name, number(name), write)

    def bool(self, _):
        size, tag = self.prefix(8)

        def write():
            value = self.rng.random() < 0.5
            return value, tag(value)

        return Shape("bool", node("booleanType", size=size), write)

    def address(self, _):
        def write():
            data = self.rng.randbytes(self.rng.choice([0, 30, 32])).rjust(32, b"\0")
            return str(Pubkey(data)), data

        return Shape("pubkey", node("publicKeyType"), write)

    def string(self, _):
        (prefix, length), is_text = self.prefix(32), self.rng.random() < 0.5

        def write():
            text = "".join(self.rng.choices('a\0é"\n🐟', k=self.rng.randrange(5)))
            data = text.encode()
            return text if is_text else b64encode(data).decode(), length(len(data)) + data

        plain = node("stringType", encoding="utf8") if is_text else node("bytesType")
        sized = node("sizePrefixType", type=plain, prefix=prefix)
        return Shape("string" if is_text else "bytes", sized, write)

    def option(self, depth):
        item, (prefix, tag) = self.any(depth), self.prefix(8)

        def write():
            value, data = item.write()
            return self.rng.choice([(None, tag(0)), (value, tag(1) + data)])

        described = node("optionType", item=item.codama, prefix=prefix)
        return Shape({"option": item.anchor}, described, write)

    def padded_option(self, _):
        item, (prefix, tag) = self.fixed(), self.prefix(32)

        def write():
            value, data = item.write()
            stale = self.rng.choice([bytes(len(data)), self.rng.randbytes(len(data))])
            return self.rng.choice([(None, tag(0) + stale), (value, tag(1) + data)])

        described = node("optionType", item=item.codama, prefix=prefix, fixed=True)
        return Shape({"coption": item.anchor}, described, write)

    def zeroable(self, _):
        item = self.fixed()

        def write():
            value, data = item.write()
            data = self.rng.choice([data, bytes(len(data))])
            return value if any(data) else None, data

        return Shape(None, node("zeroableOptionType", item=item.codama), write)

    def sized(self, depth):
        """An item that runs to the end of a stated number of bytes."""
        item, (prefix, length) = self.fixed(), self.prefix(32)
        described, most, unpack = self.rng.choice(
            [
                (node("arrayType", item=item.codama, count=node("remainderCount")), 3, list),
                (node("remainderOptionType", item=item.codama), 1, lambda all: [*all, None][0]),
            ]
        )

        def write():
            values, data = _joined([item] * self.rng.randint(0, most))
            return unpack(values), length(len(data)) + data

        return Shape(None, node("sizePrefixType", type=described, prefix=prefix), write)

    def list(self, depth, item=None):
        item, (prefix, length) = item or self.any(depth), self.prefix(32)

        def write():
            values, data = _joined([item] * self.rng.randrange(4))
            return values, length(len(values)) + data

        count = node("prefixedCount", prefix=prefix)
        return Shape({"vec": item.anchor}, node("arrayType", item=item.codama, count=count), write)

    def array(self, depth):
        item, size = self.any(depth), self.rng.randrange(4)
        described = node("arrayType", item=item.codama, count=node("fixedCount", value=size))
        return Shape({"array": [item.anchor, size]}, described, lambda: _joined([item] * size))

    def map(self, depth):
        key, value = self.any(0), self.any(depth)
        pairs = self.list(depth, Shape(None, None, lambda: _joined([key, value])))
        described = node("mapType", key=key.codama, value=value.codama, count=pairs.codama["count"])
        return Shape({"hashMap": [key.anchor, value.anchor]}, described, pairs.write)

    def generic(self, depth):
        item, size = self.any(depth), self.rng.randrange(3)
        body = {"kind": "type", "alias": {"array": [{"generic": "T"}, {"generic": "N"}]}}
        shape = self.define(body, None, lambda: _joined([item] * size))
        definition = self.anchor_types[-1]
        definition["generics"] = [{"name": "T"}, {"name": "N"}]
        given = [{"kind": "type", "type": item.anchor}, {"kind": "const", "value": str(size)}]
        return shape._replace(anchor={"defined": {"name": definition["name"], "generics": given}})

    def fields(self, depth):
        names = self.rng.sample(NAMES, self.rng.randrange(4) if depth >= 0 else 0)
        fields = {name: self.any(depth) for name in names}

        def write():
            values, data = _joined(fields.values())
            return dict(zip(names, values, strict=True)), data

        in_codama = [{"name": name, "type": each.codama} for name, each in fields.items()]
        in_anchor = [{"name": name, "type": each.anchor} for name, each in fields.items()]
        return Shape(in_anchor, node("structType", fields=in_codama), write)

    def struct(self, depth):
        body = self.fields(depth)
        return self.define({"kind": "struct", "fields": body.anchor}, body.codama, body.write)

    def enum(self, depth):
        size, tag = self.prefix(8)
        tags = self.rng.sample(range(9), 3) if self.is_codama else range(3)
        variants = [(f"Is{each}", each, self.fields(depth)) for each in tags]

        def write():
            name, number, body = self.rng.choice(variants)
            value, data = body.write()
            return {name: value}, tag(number) + data

        in_anchor = [{"name": name, "fields": body.anchor} for name, _, body in variants]
        in_codama = [{"name": n, "discriminator": t, "struct": b.codama} for n, t, b in variants]
        described = node("enumType", variants=in_codama, size=size)
        return self.define({"kind": "enum", "variants": in_anchor}, described, write)


def _joined(shapes):
    written = [shape.write() for shape in shapes]
    return [value for value, _ in written], b"".join(data for _, data in written)
