"""The sealer: asks for the status of what the audit has not reached."""

from functools import partial

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.seal import work as seal
from reeflog.runtime.jobs import perform
from reeflog.runtime.worker import serve

TASKS_AT_ONCE = 1


def run(settings: Settings) -> None:
    serve(settings.db, Role.SEALER, TASKS_AT_ONCE, partial(perform, seal.JOBS))
