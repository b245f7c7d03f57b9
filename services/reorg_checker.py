"""The reorg-checker: seeks evidence about suspects, and watches for a rolled-back ledger."""

from functools import partial

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.reorg import work as reorg
from reeflog.runtime.jobs import perform
from reeflog.runtime.worker import serve

TASKS_AT_ONCE = 8


def run(settings: Settings) -> None:
    serve(settings.db, Role.REORG_CHECKER, TASKS_AT_ONCE, partial(perform, reorg.JOBS))
