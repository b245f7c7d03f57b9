"""The gap-filler: probes the endpoints and walks the finalized address index."""

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.audit import work as audit
from reeflog.pipeline.balances import work as balances
from reeflog.pipeline.history import work as history
from reeflog.pipeline.probe import work as probe
from reeflog.pipeline.wallets import work as wallets
from reeflog.runtime.worker import serve_jobs

TASKS_AT_ONCE = 12


def run(settings: Settings) -> None:
    jobs = {**probe.JOBS, **audit.JOBS, **wallets.JOBS, **history.JOBS, **balances.JOBS}
    serve_jobs(settings.db, Role.GAP_FILLER, TASKS_AT_ONCE, jobs)
