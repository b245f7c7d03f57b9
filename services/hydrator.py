"""A hydrator: fetches transactions, accounts and blocks. Any number may join and leave."""

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.blocks import work as blocks
from reeflog.pipeline.hydrate import work as hydrate
from reeflog.runtime.worker import serve_jobs


def run(settings: Settings) -> None:
    jobs = {**hydrate.JOBS, **blocks.jobs(settings.db)}
    serve_jobs(settings.db, Role.HYDRATOR, settings.hydrator_calls, jobs)
