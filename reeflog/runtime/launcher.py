"""`reeflog start` without supervisord: run the services, restart the dead, and stop them in order.

A child reads its settings from a pipe, so no secret is on its command line, and exits when that
pipe closes, so none outlives a launcher that was SIGKILLed.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from reeflog.base.clock import Backoff
from reeflog.base.settings import Settings
from reeflog.base.signals import Signals
from reeflog.messages.wire import Role

API = "api"  # A service with no role: it only reads, so the journal expects nothing of it.
LOOK_S = 0.1
STEADY_S = 5.0
WORKERS_EXIT_S = 1.0
REFUSALS = (1, 2)  # A service that exits so has said why, and would only say it again.


class ChildConfig(msgspec.Struct):
    settings: Settings
    stop_at: float | None  # The monotonic clock is the same for every process.


@dataclass(eq=False)
class Child:
    role: str
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    backoff: Backoff = field(default_factory=Backoff)

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def signal(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(number)


def roles_for(settings: Settings) -> Iterator[Role]:
    yield from (Role.JOURNAL, Role.GAP_FILLER, Role.INGESTOR)
    yield from [Role.HYDRATOR] * settings.hydrators
    if settings.seal_every:
        yield Role.SEALER
    if settings.reorg_every:
        yield Role.REORG_CHECKER
    if settings.webhook_config and settings.webhook_every:
        yield Role.WEBHOOK_PUSHER


class Launcher:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        stop_at = None if settings.seconds is None else time.monotonic() + settings.seconds
        self.children = [Child(role) for role in roles_for(settings)]
        if settings.api_listen:
            self.children.append(Child(API))
        self.exit_code = 0
        self._config = ChildConfig(settings, stop_at)
        self._stop_at = float("inf") if stop_at is None else stop_at
        self._drain_s = max(settings.drain_seconds, WORKERS_EXIT_S)  # Time to log the stop.
        self._journal = self.children[0]
        self._say = say

    def keep_up(self) -> bool:
        """Start whatever is not running. False once the daemon has ended."""
        now = time.monotonic()
        for child in self.children:
            if child.process and (code := child.process.poll()) is not None:
                if code in REFUSALS:
                    self.exit_code = code
                    return False
                if child is self._journal and now >= self._stop_at:
                    return False
                self._note_exit(child, code, now)
            if child.process is None and now >= child.backoff.until:
                self._start(child, now)
        return now < self._stop_at + self._drain_s

    def goes_on(self, signals: Signals) -> bool:
        if signals.take_hangup():
            self._journal.signal(signal.SIGHUP)
        return not signals.stopping and self.keep_up()

    def stop(self) -> None:
        """The journal goes first, since it needs the others to drain."""
        deadline = min(time.monotonic(), self._stop_at) + self._drain_s
        self._end([self._journal], deadline)
        self._end(self.children, min(deadline, time.monotonic() + WORKERS_EXIT_S))

    def _start(self, child: Child, now: float) -> None:
        db = f"--db={self._config.settings.db}"
        child.started_at = now
        # -P: a directory named reeflog beside the user is not ours. The child has its own
        # session, so Ctrl-C reaches only the launcher.
        child.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "reeflog", "service", child.role, db, "--child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        assert child.process.stdin
        with suppress(BrokenPipeError):
            child.process.stdin.write(msgspec.json.encode(self._config) + b"\n")

    def _note_exit(self, child: Child, code: int, now: float) -> None:
        assert child.process and child.process.stdin
        how = signal.strsignal(-code) if code < 0 else f"exit {code}"
        self._say(f"{child.role} (pid {child.process.pid}) ended ({how}); restarting it")
        child.process.stdin.close()
        child.process = None
        if now - child.started_at > STEADY_S or code < 0:
            child.backoff = Backoff()
        child.backoff.strike(now)

    def _end(self, children: list[Child], deadline: float) -> None:
        for child in children:
            child.signal(signal.SIGTERM)
        while any(child.is_running for child in children) and time.monotonic() < deadline:
            time.sleep(0.01)
        for child in children:
            child.signal(signal.SIGKILL)
            if child.process:
                child.process.wait()


def read_child_config() -> ChildConfig:
    """In a child: read what the launcher wrote, and from then on die with it."""
    line = sys.stdin.buffer.readline()
    if not line:
        os._exit(1)

    def await_end() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=await_end, daemon=True).start()
    return msgspec.json.decode(line, type=ChildConfig)
