"""The ingestor: listens to the sockets and hands what they say to the journal."""

import asyncio
import os
import signal

from reeflog.base.settings import Settings
from reeflog.journal.locks import Lock, daemon_lock
from reeflog.messages.wire import Role
from reeflog.pipeline.ingest.ingestor import Ingestor
from reeflog.runtime.sockets import Sockets


def run(settings: Settings) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    refusal = f"an ingestor is already running on {settings.db}; one serves all sockets"
    with (
        Lock(settings.db, Role.INGESTOR).require(refusal),
        Sockets(settings.db, f"{Role.INGESTOR}-{os.getpid()}") as sockets,
    ):
        asyncio.run(Ingestor(sockets, daemon_lock(settings.db)).run())
