"""A node without its sockets: request bytes in, reply bytes out, with its faults applied."""

import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from reeflog.base.errors import Refused
from reeflog.simnet.chain import Chain
from reeflog.simnet.faults import Faults
from reeflog.simnet.jsonrpc import Call, CallError, param, read_request, require_params, success
from reeflog.simnet.keys import NULL_SIGNATURE
from reeflog.simnet.methods import METHODS
from reeflog.simnet.mishaps import Action, Mishap, spoil
from reeflog.simnet.tx import Json, Tx
from reeflog.simnet.view import View

REQUEST_MAX_BYTES = 51_200
LIMIT_WINDOW_S = 10

_PASSING_ERRORS: tuple[Action, ...] = (-32005, -32603, "http_500")
_encode = msgspec.json.encode


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after_s: float = 0  # 0 sends no header.
    manner: Literal["hang", "drip"] | None = None  # Either way, the body never arrives whole.


class Node:
    """One endpoint. Several may share a chain, each with faults of its own."""

    def __init__(
        self,
        chain: Chain,
        faults: Faults | None = None,
        seed: int = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.chain = chain
        self.faults = faults or Faults()
        self.impostor: Chain | None = None  # While set, it answers every call.
        self.calls: Counter[str] = Counter()  # By method, refused or not.
        self.limited: Counter[str] = Counter()  # Those that `calls_per_10s` refused.
        self.fetched: Counter[str] = Counter()  # The signatures that getTransaction looked up.
        self.rows_listed = 0
        self._clock = clock
        # Apart, so that the timing of calls cannot change which notifications are lost.
        self._call_luck = random.Random(f"calls {seed}")
        self._socket_luck = random.Random(f"socket {seed}")
        self._scripts: defaultdict[str, deque[Action]] = defaultdict(deque)
        self._admitted_at: defaultdict[str, deque[float]] = defaultdict(deque)

    def script(self, method: str, *actions: Action) -> None:
        """Have the method's next calls do these: an error code, a mishap, or None to answer."""
        if method not in METHODS:
            raise Refused(f"cannot script {method!r}; choose from {', '.join(METHODS)}")
        for action in actions:
            if isinstance(action, str) and action not in (known := get_args(Mishap)):
                raise Refused(f"cannot script {action!r}; choose from {', '.join(known)}")
        with self.chain.lock:
            self._scripts[method] += actions

    def handle(self, body: bytes) -> Response:
        """Answer one HTTP request: a JSON-RPC call, or a batch."""
        if len(body) > REQUEST_MAX_BYTES:
            return Response(413, b"Payload Too Large")
        try:
            request = read_request(body, Call | list[Call])
            with self.chain.lock:
                return self._respond(request)
        except CallError as error:
            return Response(200, _encode(error.reply()))

    def notifications(self, slot: int, txs: Iterable[Tx], address: str) -> list[Json]:
        """What one subscriber to an address hears of a block: each notification's `result`."""
        faults, luck = self.faults, self._socket_luck.random
        if faults.stall or faults.stall_logs:
            return []
        context = {"slot": slot}
        heard: list[Json] = []
        for tx in txs:
            content = tx.content
            if content.logs is None or address not in content.keys or luck() < faults.drop_rate:
                continue
            if tx.signature in faults.unlisted:
                continue
            value = {"signature": tx.signature, "err": content.err, "logs": content.logs}
            heard += [{"context": context, "value": value}] * max(faults.repeat, 1)
            if luck() < faults.null_signature_rate:
                heard.append({"context": context, "value": value | {"signature": NULL_SIGNATURE}})
        return heard

    def _respond(self, request: Call | list[Call]) -> Response:
        faults = self.faults
        is_batch = isinstance(request, list)
        calls = request if isinstance(request, list) else [request]
        wanted = Counter(call.method for call in calls)
        self.calls += wanted
        if is_batch and faults.no_batches:
            raise CallError(-32600, "Batch requests are not supported")
        if refusal := next(filter(None, map(self._too_wide, calls)), None):
            return refusal
        if not self._limits_inside_200 and not self._admit(wanted):
            return self._too_many()

        actions = self._choose_actions(calls)
        replies = [self._reply(call, action) for call, action in zip(calls, actions, strict=True)]
        replies = [reply for reply in replies if reply["id"] is not msgspec.UNSET]
        body = _encode(replies if is_batch else replies[0]) if replies else b""
        for action in actions:
            match action:
                case "hang" | "drip":
                    return Response(200, b"", manner=action)
                case "html":
                    return Response(200, b"<html><body>Checking your browser</body></html>")
                case "cut":
                    return Response(200, body[: len(body) // 2])
                case "http_500":
                    return Response(500, b"Internal Server Error")
                case "http_429":
                    return self._too_many()
        return Response(200, body, (faults.retry_after or 0) if 429 in actions else 0)

    @property
    def _limits_inside_200(self) -> bool:
        return self.faults.limit_inside_200 or self.faults.limit_as_skipped

    def _too_wide(self, call: Call) -> Response | None:
        most = self.faults.accounts_max
        if most is None or call.method != "getMultipleAccounts":
            return None
        if len(param(call, 0, list[str])) <= most:
            return None
        error = CallError(-32615, f"getMultipleAccounts is limited to {most} keys on this plan")
        return Response(413, _encode(error.reply(call.id)))

    def _too_many(self) -> Response:
        return Response(429, _encode(CallError(429).reply()), self.faults.retry_after or 0)

    def _admit(self, wanted: Counter[str]) -> bool:
        """Spend the budget for all of these calls, or for none."""
        limit = self.faults.calls_per_10s
        if limit is None:
            return True
        now = self._clock()
        for method, count in wanted.items():
            times = self._admitted_at[method]
            while times and times[0] <= now - LIMIT_WINDOW_S:
                times.popleft()
            if len(times) + count > limit:
                self.limited += wanted
                return False
        for method, count in wanted.items():
            self._admitted_at[method] += [now] * count
        return True

    def _choose_actions(self, calls: list[Call]) -> list[Action]:
        luck = self._call_luck
        unscripted = (
            luck.choice(_PASSING_ERRORS) if luck.random() < self.faults.error_rate else None
        )
        actions: list[Action] = []
        for call in calls:
            if self._limits_inside_200 and not self._admit(Counter([call.method])):
                actions.append(429)
            else:
                script = self._scripts.get(call.method)
                actions.append(script.popleft() if script else unscripted)
        return actions

    def _reply(self, call: Call, action: Action) -> Json:
        if call.jsonrpc != "2.0":
            refusal = CallError(-32600, "Unsupported JSON-RPC protocol version")
            return {"error": refusal.error, "id": call.id}
        if action == 429 and self.faults.limit_as_skipped:
            return CallError(-32007, "15/second request limit reached").reply(call.id)
        if isinstance(action, int):
            return CallError(action).reply(call.id)
        try:
            result = spoil(call, self._answer(call), action)
        except CallError as error:
            return error.reply(call.id)
        if call.method == "getSignaturesForAddress":
            self.rows_listed += len(result or ())
        return success(call, result)

    def _answer(self, call: Call) -> Any:
        if call.method not in METHODS:
            raise CallError(-32601)
        method = METHODS[call.method]
        require_params(call, method.params_min, method.params_max)
        if call.method == "getTransaction":
            self.fetched[param(call, 0, str)] += 1
        faults = self.faults
        lag_slots = faults.lag_slots if self._call_luck.random() < faults.lag_rate else 0
        chain = self.impostor or self.chain
        with chain.lock:
            return method.answer(View(chain, faults, lag_slots), call)
