"""A hydrator: fetches transactions, accounts and blocks. Any number may join and leave."""

from functools import partial

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.blocks import work as blocks
from reeflog.pipeline.hydrate import work as hydrate
from reeflog.runtime.jobs import perform
from reeflog.runtime.worker import serve


def run(settings: Settings) -> None:
    jobs = {**hydrate.JOBS, **blocks.jobs(settings.db)}
    serve(settings.db, Role.HYDRATOR, settings.hydrator_calls, partial(perform, jobs))
