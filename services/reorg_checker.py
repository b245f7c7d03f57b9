"""The reorg-checker: seeks evidence about suspects, and watches for a rolled-back ledger."""

from reeflog.actors.worker import serve
from reeflog.jobs.remote import perform
from reeflog.messages.wire import Role
from reeflog.settings import Settings

TASKS_AT_ONCE = 8


def run(settings: Settings) -> None:
    serve(settings.db, Role.REORG_CHECKER, TASKS_AT_ONCE, perform)
