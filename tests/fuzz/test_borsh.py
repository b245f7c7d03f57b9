"""A value of any type reads back as it was written, and any other bytes get a state."""

import json

import msgspec

from reeflog.decoding import load_idl
from reeflog.decoding.items import items_of
from reeflog.decoding.schema import Schema
from tests.decoding.support import with_decoded
from tests.fuzz.damage import damaged_bytes
from tests.fuzz.shapes import Shapes
from tests.support.content import PROGRAM, call, row


def test_borsh(fuzz, tmp_path):
    path = tmp_path / "idl.json"

    def case(rng):
        document, start, write = Shapes(rng, is_codama=rng.random() < 0.5).program()
        path.write_text(json.dumps(document))
        decode = load_idl(path)
        schema = Schema(decode.idls)

        def read(body):
            event = with_decoded(decode, row([], [call(PROGRAM, start + body, [0, 2])]))
            [item] = items_of(event, "instruction")
            schema.table_of(item).values(item)
            # As JavaScript reads it, with every number a float.
            assert json.loads(msgspec.json.encode(item.fields), parse_int=float) == item.fields
            return item

        for _ in range(4):
            value, data = write()
            item = read(data)
            assert (item.state, item.fields) == ("decoded", value), item.reason
            item = read(data + rng.randbytes(2))
            assert (item.state, item.fields) == ("extra_bytes", value), item.reason
            yield from ("decoded", "extra_bytes")
            if data:
                item = read(data[: rng.randrange(len(data))])
                assert item.state in ("missing_fields", "undecodable")
                # The last of the fields that it gives may itself be cut short.
                whole = list((item.fields or {}).items())[:-1]
                assert whole == list(value.items())[: len(whole)]
                yield item.state
            for _ in range(4):
                yield read(damaged_bytes(rng, data)).state

    fuzz(case, 80, reaches=["decoded", "extra_bytes", "missing_fields", "undecodable"])
