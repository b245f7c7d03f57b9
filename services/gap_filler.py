"""The gap-filler: probes the endpoints and walks the finalized address index."""

from functools import partial

from reeflog.base.settings import Settings
from reeflog.messages.wire import Role
from reeflog.pipeline.audit import work as audit
from reeflog.pipeline.balances import work as balances
from reeflog.pipeline.history import work as history
from reeflog.pipeline.probe import work as probe
from reeflog.pipeline.wallets import work as wallets
from reeflog.runtime.jobs import perform
from reeflog.runtime.worker import serve

TASKS_AT_ONCE = 12


def run(settings: Settings) -> None:
    serve(
        settings.db,
        Role.GAP_FILLER,
        TASKS_AT_ONCE,
        partial(
            perform, {**probe.JOBS, **audit.JOBS, **wallets.JOBS, **history.JOBS, **balances.JOBS}
        ),
    )
