"""Calling a simulated node with none of the product's client in between."""

import json

WHOLE = {"maxSupportedTransactionVersion": 1}


def request(method, *params, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def post(node, message):
    return node.handle(json.dumps(message).encode())


def reply(node, method, *params):
    return json.loads(post(node, request(method, *params)).body)


def result(node, method, *params):
    return reply(node, method, *params)["result"]


def code(node, method, *params):
    return reply(node, method, *params)["error"]["code"]


def listed(node, address, **config):
    return [row["signature"] for row in result(node, "getSignaturesForAddress", address, config)]


def status(node, tx, history=True):
    config = {"searchTransactionHistory": history}
    return result(node, "getSignatureStatuses", [tx.signature], config)["value"][0]


def newest_first(txs):
    return [tx.signature for tx in reversed(txs)]


def land(chain, traffic, blocks=1, per_block=1, **options):
    txs = []
    for _ in range(blocks):
        txs += [chain.submit(traffic.make(**options)) for _ in range(per_block)]
        chain.advance()
    return txs
