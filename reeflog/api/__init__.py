"""The mailbox over HTTP and WebSocket. It needs the extra `api`."""
