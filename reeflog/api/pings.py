"""WebSocket pings for the application, which ASGI leaves to the server and never shows."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.protocol import State

Ping = Callable[[], Awaitable[None]]


class PingingProtocol(WebSocketsSansIOProtocol):
    """Puts `ping` into each connection's state."""

    def __init__(self, *, app_state: dict[str, Any], **others: Any) -> None:
        super().__init__(app_state={**app_state, "ping": self.ping}, **others)
        self._awaited: dict[bytes, asyncio.Event] = {}

    async def ping(self) -> None:
        """Returns once the peer has read all that was sent before. The caller bounds the wait."""
        payload = secrets.token_bytes(8)
        answered = self._awaited[payload] = asyncio.Event()
        try:
            if self.conn.state is State.OPEN:
                self.conn.send_ping(payload)
                self.transport.write(b"".join(self.conn.data_to_send()))
            await answered.wait()
        finally:
            del self._awaited[payload]

    def handle_pong(self, event: Frame) -> None:
        if (payload := bytes(event.data)) in self._awaited:
            # A peer may answer only the latest of several pings (RFC 6455, 5.5.3).
            for each, answered in self._awaited.items():
                answered.set()
                if each == payload:
                    break
        super().handle_pong(event)
