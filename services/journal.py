"""The journal process: the only writer, and the only one that holds state and settings."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

from reeflog.base.clock import Cadence, Clock
from reeflog.base.crashes import crash_of
from reeflog.base.errors import ReeflogError
from reeflog.base.eventlog import emit
from reeflog.base.settings import Settings
from reeflog.base.signals import Signals
from reeflog.journal.locks import claim, daemon_lock, writer_lock
from reeflog.journal.wal import Checkpointer
from reeflog.journal.writer import Writer
from reeflog.messages.commands import Note
from reeflog.runtime import logfile
from reeflog.runtime.engine import Engine, Phase
from reeflog.runtime.presence import JournalPresence
from reeflog.runtime.sockets import JOURNAL, Sockets
from reeflog.stages import planners_for

EXIT_S = 0.8  # Of the drain limit, this much is kept for every process to exit.
PRESENCE_EVERY_S = 1.0


def run(settings: Settings, stop_at: float) -> None:
    """`stop_at` is when `--seconds` runs out, on the monotonic clock."""
    signals = Signals()
    with ExitStack() as stack:
        stack.enter_context(claim(daemon_lock(settings.db), settings.db))
        address = None
        if settings.listen:
            from reeflog.ops.listener import serving

            address = stack.enter_context(serving(settings.listen, settings.db))
        lock = stack.enter_context(writer_lock(settings.db))
        while not lock.acquire(wait_s=0.2):  # A one-shot command is writing.
            if signals.stopping or time.monotonic() >= stop_at:
                return
        log = settings.event_log or logfile.default_path(settings.db)
        stack.enter_context(logfile.writing_to(log))
        writer = stack.enter_context(closing(Writer(settings.db)))
        stack.enter_context(closing(Checkpointer(writer.db)))
        sockets = stack.enter_context(Sockets(settings.db, JOURNAL))
        sockets.remove_dead_inboxes()
        engine = Engine(writer, settings, planners_for, sockets.send, sockets.disconnect, Clock())
        stack.callback(engine.close)
        if address:
            emit("daemon.listening", address=address)
        custom_log = str(Path(log).absolute()) if settings.event_log else None
        engine.context.post.append(Note("event_log", custom_log))
        try:
            _loop(engine, sockets, signals, stop_at)
        except ReeflogError:
            raise
        except Exception as error:
            crash_of(error, settings.endpoints).announce(JOURNAL)
            raise


def _loop(engine: Engine, sockets: Sockets, signals: Signals, stop_at: float) -> None:
    drain_s = max(engine.context.settings.drain_seconds - EXIT_S, 0)
    presence = JournalPresence(engine.context.settings.db)
    looks = Cadence(Clock(), PRESENCE_EVERY_S)
    while not engine.finished:
        if looks.fires():
            presence.require()
        engine.step(sockets.receive(engine.idle_s()))
        if signals.stopping and engine.phase is not Phase.DRAINING:
            engine.stop(drain_s)
        elif engine.phase is Phase.RUNNING and (late_s := time.monotonic() - stop_at) >= 0:
            engine.stop(drain_s - late_s, last_round=True)
        if signals.take_hangup():
            for planner in engine.scheduler.planners:
                planner.reload()
