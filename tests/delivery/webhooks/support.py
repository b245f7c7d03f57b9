"""A journal with no daemon, a config file, and the `webhook` commands on them."""

import json
from contextlib import closing
from pathlib import Path

from reeflog.delivery.webhooks.config import load_targets
from reeflog.delivery.webhooks.sender import WebhookSender
from tests.support.journals import Journal
from tests.support.stack import read_event_log, run


def events(*seqs):
    return [("event", seq) for seq in seqs]


def write_config(path, *targets):
    Path(path).write_text(json.dumps({"targets": targets}))
    return str(path)


def pick(report, *keys):
    return tuple(report[key] for key in keys)


class Desk(Journal):
    def __init__(self, directory):
        super().__init__(directory / "reeflog.db")
        self.config = directory / "hooks.json"

    def configure(self, *targets):
        write_config(self.config, *targets)

    def sender(self):
        [target] = load_targets(str(self.config), self.db)
        return closing(WebhookSender(self.path, target, self.commit))

    def run(self, *args):
        return run("webhook", *args, "--db", self.path, "--config", self.config)

    def push(self, *flags, code=0):
        """The first target's report."""
        return self.expect(code, "push", *flags)["targets"][0]

    def status(self, code=0):
        return self.expect(code, "status")["targets"][0]

    def letters(self):
        return self.expect(0, "dlq", "list")["targets"][0]["dead_letters"]

    def expect(self, code, *args):
        ran = self.run(*args)
        assert ran.code == code, ran
        return ran.json

    def log(self, name):
        return [line for line in read_event_log(f"{self.path}.events.log") if line["name"] == name]
