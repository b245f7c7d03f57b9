"""An actor's inbox, a PULL socket, and its PUSH sockets to the inboxes of others."""

import errno
import hashlib
import os
import socket
import stat
import threading
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec
import zmq
from msgspec.structs import replace

from reeflog.base.clock import Cadence, Clock
from reeflog.base.errors import Refused
from reeflog.base.eventlog import emit
from reeflog.messages.wire import Heartbeat, Message, decode, encode

DIRECTORY = Path(f"/tmp/reeflog-{os.getuid()}")
JOURNAL = "journal"
HEARTBEAT_S = 1.0
QUEUE_MESSAGES_MAX = 1000
RECEIVE_MESSAGES_MAX = 256
OUTBOX_IDLE_S = 60
LINGER_MS = 300


def inbox_prefix(db_path: str) -> str:
    """Socket paths are limited to 107 bytes, so they cannot sit beside the journal.

    TMPDIR is ignored: a shell and a service seldom agree on it.
    """
    DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    found = DIRECTORY.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise Refused(f"{DIRECTORY} is not a private directory of this user; remove it")
    digest = hashlib.sha256(bytes(Path(db_path).resolve())).hexdigest()
    return f"{DIRECTORY}/{digest[:16]}."


class Sockets(AbstractContextManager["Sockets"]):
    """One thread receives; any may send. A second bind would steal the name, so lock first."""

    def __init__(self, db_path: str, name: str) -> None:
        self.name = name
        self._db_path = db_path
        self._prefix = inbox_prefix(db_path)
        self._path = Path(f"{self._prefix}{name}")
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._inbox = self._context.socket(zmq.PULL)
        self._inbox.rcvhwm = QUEUE_MESSAGES_MAX
        self._inbox.bind(f"ipc://{self._path}")
        self._outboxes: dict[str, zmq.Socket[bytes]] = {}
        self._used_at: dict[str, float] = {}
        self._sending = threading.Lock()
        self._dropped = 0
        self._upkeep = Cadence(Clock(), HEARTBEAT_S)

    def send(self, to: str, message: Message) -> None:
        """Never blocks. A message that finds the queue full is lost, as any message may be."""
        with self._sending:
            carried = 0
            if isinstance(message, Heartbeat):  # Only the journal can write to the event log.
                carried, self._dropped = self._dropped, 0
                message = replace(message, dropped=carried)
            outbox = self._outboxes.get(to) or self._connect(to)
            self._used_at[to] = time.monotonic()
            try:
                outbox.send(encode(message), zmq.DONTWAIT)
            except zmq.Again:
                self._dropped += carried + 1

    def receive(self, timeout_s: float) -> list[Message]:
        """Wait for one message, and take those behind it too: this is what groups commits."""
        if self._upkeep.fires():
            self._announce_dropped()
            self._bind_if_removed()
        messages: list[Message] = []
        if not self._inbox.poll(round(timeout_s * 1000)):
            return messages
        while len(messages) < RECEIVE_MESSAGES_MAX:
            try:
                message = decode(self._inbox.recv(zmq.DONTWAIT))
            except zmq.Again:
                break
            except msgspec.DecodeError as error:  # From a process of another release.
                self._note_unreadable(error)
                continue
            if isinstance(message, Heartbeat) and message.dropped:
                emit("message.dropped", process=message.sender, count=message.dropped)
            messages.append(message)
        return messages

    def fileno(self) -> int:
        """Readable on an edge: call `receive` until it returns nothing."""
        return self._inbox.fileno()

    def disconnect(self, name: str) -> None:
        """Drop what is still queued for an actor. Not safe while other threads send."""
        if outbox := self._outboxes.pop(name, None):
            del self._used_at[name]
            outbox.close(linger=0)

    def remove_dead_inboxes(self) -> None:
        """A killed process leaves its socket file behind."""
        prefix = Path(self._prefix)
        for path in prefix.parent.glob(f"{prefix.name}*"):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                stale = probe.connect_ex(str(path)) == errno.ECONNREFUSED
            with suppress(FileNotFoundError):
                # One that is being bound this instant refuses too.
                if stale and time.time() - path.lstat().st_mtime > OUTBOX_IDLE_S:
                    path.unlink()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._context.destroy(linger=LINGER_MS)

    def __exit__(self, *_: object) -> None:
        self.close()

    def _bind_if_removed(self) -> None:
        """Cleaners of /tmp remove old files. Peers that are connected stay so; no other could."""
        if not self._path.exists():
            # The folder may be going away this instant; the next look tries again.
            with suppress(FileNotFoundError, zmq.ZMQError):
                inbox_prefix(self._db_path)
                self._inbox.bind(f"ipc://{self._path}")
                emit("socket.rebound", process=self.name)

    def _note_unreadable(self, error: msgspec.DecodeError) -> None:
        if self.name == JOURNAL:
            emit("message.dropped", process=JOURNAL, count=1, error=str(error))
        else:
            with self._sending:
                self._dropped += 1

    def _announce_dropped(self) -> None:
        if self.name == JOURNAL and self._dropped:
            emit("message.dropped", process=JOURNAL, count=self._dropped)
            self._dropped = 0

    def _connect(self, to: str) -> zmq.Socket[bytes]:
        for name, used_at in list(self._used_at.items()):
            if time.monotonic() - used_at > OUTBOX_IDLE_S:
                self.disconnect(name)
        outbox = self._outboxes[to] = self._context.socket(zmq.PUSH)
        outbox.sndhwm = QUEUE_MESSAGES_MAX
        outbox.reconnect_ivl = 50
        outbox.reconnect_ivl_max = 400
        outbox.connect(f"ipc://{self._prefix}{to}")
        return outbox
