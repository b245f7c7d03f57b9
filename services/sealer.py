"""The sealer: asks for the status of what the audit has not reached."""

from reeflog.actors.worker import serve
from reeflog.jobs.remote import perform
from reeflog.messages.wire import Role
from reeflog.settings import Settings

TASKS_AT_ONCE = 1


def run(settings: Settings) -> None:
    serve(settings.db, Role.SEALER, TASKS_AT_ONCE, perform)
