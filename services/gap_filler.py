"""The gap-filler: probes the endpoints and walks the finalized address index."""

from reeflog.actors.worker import serve
from reeflog.jobs.remote import perform
from reeflog.messages.wire import Role
from reeflog.settings import Settings

TASKS_AT_ONCE = 12


def run(settings: Settings) -> None:
    serve(settings.db, Role.GAP_FILLER, TASKS_AT_ONCE, perform)
