"""A hydrator: fetches transactions and accounts. Any number may join and leave."""

from reeflog.actors.worker import serve
from reeflog.jobs.remote import perform
from reeflog.messages.wire import Role
from reeflog.settings import Settings


def run(settings: Settings) -> None:
    serve(settings.db, Role.HYDRATOR, settings.hydrator_calls, perform)
