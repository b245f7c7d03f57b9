"""Puts the questions to a node, and keeps of each answer what does not depend on the chain."""

import json
import re
from pathlib import Path

import requests
from websockets.sync.client import connect

from tests.simnet.agave import questions

ANSWERS = Path(__file__).with_name("answers.json")

# Of these only the shape is kept.
_VARYING = {"context", "contextSlot", "meta", "transaction", "feature-set", "lamports", "space"}
_VARYING |= {"blockTime", "transactionIndex", "logs", "root", "parent"}
_KINDS = {bool: "a boolean", int: "a number", float: "a number", str: "text", type(None): None}


def recorded():
    """What Agave answers."""
    return json.loads(ANSWERS.read_text())


def record(answers):
    lines = (f"{json.dumps(key)}: {json.dumps(answers[key], sort_keys=True)}" for key in answers)
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


class Interview:
    """`scene` has a value for each name in the questions. `answers` fills as they are asked."""

    def __init__(self, rpc, ws, scene):
        self.scene = scene
        self.answers = {}
        self._rpc, self._ws = rpc, ws

    def ask(self, state):
        for method, cases in questions.STATES[state].items():
            for case, params in cases.items():
                reply = self._post(self._request(method, params)).json()
                self.answers[f"{state}: {method}, {case}"] = self._gist(reply, method)

    def ask_bodies(self):
        for case, body in questions.BODIES.items():
            response = self._post(body)
            reply = response.json() if response.ok and response.text.strip() else None
            self.answers[f"HTTP: {case}"] = [response.status_code, reply]

    def ask_socket(self, land):
        """`land` puts a transaction that names the address into a new block."""
        with connect(self._ws, proxy=None) as socket:

            def call(method, params):
                socket.send(self._request(method, params))
                return json.loads(socket.recv(timeout=60))

            subscription = None
            for case, (method, params) in questions.SOCKET.items():
                reply = call(method, params)
                if subscription is None:
                    subscription = self.scene["subscription"] = reply["result"]
                if type(reply.get("result")) is int:
                    reply["result"] = "the first" if reply["result"] == subscription else "another"
                self.answers[f"WebSocket: {case}"] = self._gist(reply, method)
            del self.scene["subscription"]

            for method, params in (questions.SOCKET["subscribe"], ("slotSubscribe", [])):
                call(method, params)
            land()
            heard = {}
            while len(heard) < 2:
                notification = json.loads(socket.recv(timeout=60))
                heard[notification["method"]] = _shape(notification)
            self.answers |= {f"WebSocket: {method}": heard[method] for method in sorted(heard)}

    def _post(self, body):
        return requests.post(self._rpc, body, headers={"Content-Type": "application/json"})

    def _request(self, method, params):
        text = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        return re.sub(r'"\$(\w+)"', lambda name: json.dumps(self.scene[name[1]]), text)

    def _gist(self, reply, method):
        if "error" in reply:
            error = reply["error"]
            return {"error": {**self._reduce(error), "message": self._message(error["message"])}}
        result = reply["result"]
        if method in ("getSlot", "getBlockTime"):
            return _shape(result)
        if method == "getBlocks":
            return [self._slot(slot) for slot in result[:1]] + ["more"] * (len(result) > 1)
        return self._slot(result) if type(result) is int else self._reduce(result)

    def _reduce(self, value, key=""):
        match key, value:
            case _ if key in _VARYING:
                return _shape(value)
            case "slot", int():
                return self._slot(value)
            case "parentSlot" | "blockHeight", int():
                return value and "a number"
            case "err" | "status", _:
                return value and ("Ok" if value == {"Ok": None} else "an error")
            case "data", str():  # An error's, in Rust's notation.
                return "text"
            case "rewards", _:
                return "a list"
            case "data", [data, encoding]:
                return [data and "text", encoding]
            case "signatures", _:  # A block also has votes, or a filler.
                return [self._text(each) for each in value if each in self.scene.values()]
            case "transactions", _:
                ours = self.scene.values()
                return self._reduce([t for t in value if t["transaction"]["signatures"][0] in ours])
            case _, dict():
                return {name: self._reduce(each, name) for name, each in value.items()}
            case _, list():
                return [self._reduce(each) for each in value]
            case _, str():
                return self._text(value)
        return value

    def _slot(self, slot):
        return self._name(slot) or (str(slot) if slot in (0, questions.FUTURE) else "a number")

    def _text(self, text):
        made_up = len(text) >= 32 and text != questions.TOKEN
        return self._name(text) or ("a key" if made_up else text)

    def _name(self, wanted):
        return next((f"${name}" for name, value in self.scene.items() if value == wanted), None)

    def _message(self, message):
        # What follows these words is the wording of a JSON library.
        message = re.sub(r"^(Invalid params|`params` should have)\b.*", r"\1", message, flags=re.S)
        message = re.sub(r"\b\w{80,}\b", lambda found: self._text(found[0]), message)
        return re.sub(
            r"(?i)(slot |block:? )(\d+)",
            lambda found: found[1] + self._slot(int(found[2])),
            message,
        )


def _shape(value, key=""):
    match key, value:
        case "err", _:
            return value and "an error"
        case "status" | "uiAmount" | "priorityFee", _:  # These are null or not by chance.
            return "present"
        case _, dict():
            return {name: _shape(each, name) for name, each in value.items()}
        case _, list():
            return [_shape(each) for each in value[:1]]
    return _KINDS[type(value)]
