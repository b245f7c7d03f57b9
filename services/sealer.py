"""The sealer: asks for the status of what the audit has not reached."""

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.seal import work as seal
from reeflog.runtime.worker import serve_jobs

TASKS_AT_ONCE = 1


def run(settings: Settings) -> None:
    serve_jobs(settings.db, Role.SEALER, TASKS_AT_ONCE, seal.JOBS)
