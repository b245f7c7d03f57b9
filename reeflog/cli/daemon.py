"""`start` and `service`."""

import gc
import importlib
import logging
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import click

from reeflog.base import eventlog, stderr
from reeflog.base.crashes import crash_of
from reeflog.base.errors import ReeflogError
from reeflog.base.settings import Settings, load_settings, require_api, require_transports
from reeflog.base.signals import Signals
from reeflog.cli.flags import start_options
from reeflog.cli.output import conclude, note
from reeflog.delivery.webhooks.config import load_targets
from reeflog.journal.database import open_to_read
from reeflog.journal.locks import Lock, claim, daemon_lock
from reeflog.messages.wire import Role
from reeflog.ops.summary import summarize
from reeflog.runtime import logfile
from reeflog.runtime.launcher import API, LOOK_S, Launcher, read_child_config

CRASHED = 70
GC_AFTER_OBJECTS = 10_000


@click.command()
@start_options
def start(**flags: Any) -> None:
    """Run the daemon, until it is signalled or --seconds have passed.

    Each service is a process of its own, and one that dies is restarted. A cadence of 0 turns
    that pass off. If --seconds end with work left, it says what, and exits 3.
    """
    settings = load_settings(**flags)
    check(settings, "start")
    before, started_at = _counters(settings.db), time.monotonic()
    signals = Signals()
    with launched(settings) as launcher:
        while launcher.goes_on(signals):
            time.sleep(LOOK_S)
    ran_s = settings.seconds
    if ran_s is None or signals.stopping:
        ran_s = round(time.monotonic() - started_at)
    with closing(open_to_read(settings.db)) as db:
        summary = summarize(db, settings, before, ran_s)
    left = f"left to do: {', '.join(summary.left)}; start it again, for longer"
    conclude(summary, left if summary.left and not signals.stopping else None)


@click.command()
@click.argument("name", type=click.Choice([*(role.value for role in Role), API]))
@start_options
@click.option("--child", is_flag=True, hidden=True)
def service(name: str, child: bool, **flags: Any) -> None:
    """Run one service, as supervisord does.

    Only the journal reads the endpoints and the flags of `start`. The others need just --db,
    and a hydrator takes `hydrator_calls` from --settings.
    """
    if child:
        config = read_child_config()
        settings, stop_at = config.settings, config.stop_at
    else:
        settings = load_settings(**flags)
        stop_at = None if settings.seconds is None else time.monotonic() + settings.seconds
        check(settings, "service")
    if name == API:
        require_api()
    _warn_on_stderr()
    module = importlib.import_module(f"reeflog.services.{name.replace('-', '_')}")
    # A full collection over the imported modules takes 20 ms, and a batch alone would start several
    # young ones. Events would wait behind each.
    gc.freeze()
    gc.set_threshold(GC_AFTER_OBJECTS)
    try:
        if name == Role.JOURNAL:
            module.run(settings, float("inf") if stop_at is None else stop_at)
        else:
            module.run(settings)
    except ReeflogError:
        raise
    except Exception as error:
        print(crash_of(error, settings.endpoints).traceback, file=sys.stderr)
        sys.exit(CRASHED)  # Not 1, which the launcher takes for a refusal.


def check(settings: Settings, command: str) -> None:
    """Refuse now what would otherwise stop a service after it has begun."""
    check_without_journal(settings)
    with closing(open_to_read(settings.db, any_format=True)) as db:
        db.require_watched(settings.program, command)
        if settings.webhook_config:
            load_targets(settings.webhook_config, db)


def check_without_journal(settings: Settings) -> None:
    require_transports(settings)
    if settings.event_log:
        logfile.check_path(settings.event_log, settings.db)


@contextmanager
def launched(settings: Settings) -> Iterator[Launcher]:
    if settings.api_listen:
        require_api()
    with claim(Lock(settings.db, "start"), settings.db):
        claim(daemon_lock(settings.db), settings.db).release()
        stderr.unblock()
        launcher = Launcher(settings, note)
        try:
            yield launcher
        finally:
            launcher.stop()
    if launcher.exit_code:
        sys.exit(launcher.exit_code)


def _counters(path: str) -> Counter[str]:
    with closing(open_to_read(path, any_format=True)) as db:
        return Counter(db.counters())


def _warn_on_stderr() -> None:
    stderr.unblock()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("reeflog: %(message)s"))
    eventlog.logger.addHandler(handler)
    logging.raiseExceptions = False
