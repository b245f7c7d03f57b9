"""The reorg-checker: seeks evidence about suspects, and watches for a rolled-back ledger."""

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.reorg import work as reorg
from reeflog.runtime.worker import serve_jobs

TASKS_AT_ONCE = 8


def run(settings: Settings) -> None:
    serve_jobs(settings.db, Role.REORG_CHECKER, TASKS_AT_ONCE, reorg.JOBS)
