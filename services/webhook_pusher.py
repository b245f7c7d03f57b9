"""The webhook-pusher: sends to every target at once, each on a thread of its own."""

from contextlib import closing

from reeflog.base.settings import Settings
from reeflog.delivery.webhooks.config import TARGETS_MAX
from reeflog.delivery.webhooks.work import Pusher
from reeflog.messages.wire import Role
from reeflog.runtime.worker import serve

# A target may still hang in a task that the journal has closed, or after it has left the config.
TASKS_AT_ONCE = 2 * TARGETS_MAX


def run(settings: Settings) -> None:
    with closing(Pusher(settings.db)) as pusher:
        serve(settings.db, Role.WEBHOOK_PUSHER, TASKS_AT_ONCE, pusher.perform)
