"""A small program, as each IDL format describes it."""

import struct
from base64 import b64encode
from hashlib import sha256

from tests.support.content import PROGRAM, call


def hashed(preimage):
    return sha256(preimage.encode()).digest()[:8]


PAID, PAY, EVENT_TAG = hashed("event:Paid"), hashed("global:pay_now"), hashed("anchor:event")[::-1]
FIELDS = [{"name": "amount", "type": "u64"}, {"name": "tip", "type": "u16"}]
BODY = struct.pack("<QH", 2**53 + 1, 7)
VALUES = {"amount": "9007199254740993", "tip": 7}


def accounts(optional):
    group = {"name": "vault", "accounts": [{"name": "owner"}]}
    return [{"name": "payer"}, group, {"name": "referrer", optional: True}]


def current(fields=FIELDS):
    pay = {"name": "pay_now", "discriminator": list(PAY), "args": fields}
    return {
        "address": PROGRAM,
        "instructions": [pay | {"accounts": accounts("optional")}],
        "events": [{"name": "Paid", "discriminator": list(PAID)}],
        "types": [{"name": "Paid", "type": {"kind": "struct", "fields": fields}}],
    }


def legacy(name="payNow"):
    return {
        "metadata": {"address": PROGRAM},
        "instructions": [{"name": name, "accounts": accounts("isOptional"), "args": FIELDS}],
        "events": [{"name": "Paid", "fields": FIELDS}],
    }


def data_line(data=PAID + BODY):
    return f"Program data: {b64encode(data).decode()}"


def emit(height=2):
    return call(PROGRAM, EVENT_TAG + PAID + BODY, height=height)


def node(kind, **rest):
    return {"kind": f"{kind}Node", **rest}


def number(format, **rest):
    return node("numberType", format=format, **rest)


def tagged(name, tag, *arguments, accounts=()):
    """A Codama instruction with a discriminator of one byte."""
    default = node("numberValue", number=tag)
    return {
        "name": name,
        "accounts": [{"name": each} for each in accounts],
        "arguments": [{"name": "tag", "type": number("u8"), "defaultValue": default}, *arguments],
        "discriminators": [node("fieldDiscriminator", name="tag", offset=0)],
    }


def codama(*instructions, **rest):
    program = {"name": "shop", "publicKey": PROGRAM, "instructions": list(instructions), **rest}
    return node("root", program=program)


def with_decoded(decode, row):
    return row | {"seq": 3, "signature": "sig", "slot": 7, "decoded": decode(row)}
