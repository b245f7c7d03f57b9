"""A bug reaches the event log with its traceback, and without a secret."""

from types import SimpleNamespace

from reeflog.base.crashes import crash_of
from reeflog.base.eventlog import describe
from reeflog.base.settings import Endpoint
from reeflog.messages import wire
from reeflog.messages.probe import Probe
from reeflog.runtime.worker import _Worker

ENDPOINT = Endpoint(rpc="http://node.invalid/k3y-in-path", token="t0ken-value")


def buggy(*_):
    raise KeyError(f"/k3y-in-path {ENDPOINT.token} https://hooks.invalid/other-s3cret")


def assert_logged(fields):
    line = describe("loop.crashed", fields)
    assert "in buggy" in line and "KeyError" in line and "\n" not in line
    assert "node.invalid/k3y" not in line
    assert not any(secret in fields["error"] for secret in ("k3y-in", "t0ken", "s3cret"))
    assert not any(secret in line for secret in ("k3y-in", "t0ken", "s3cret"))


def start(make_world):
    world = make_world(endpoints=[{"name": "a", "rpc": ENDPOINT.rpc, "token": ENDPOINT.token}])
    world.start_journal()
    return world


def test_a_bug_in_a_worker(make_world):
    world, sent = start(make_world), []
    sockets = SimpleNamespace(send=lambda _, message: sent.append(wire.encode(message)))
    desk = _Worker(sockets, wire.Role.SEALER, buggy)
    desk.work(wire.Assignment("1", Probe(False, None, [], None), (ENDPOINT,), (None,), 1))
    world.engine.step([wire.decode(sent[0])])
    [fields] = world.log("loop.crashed")
    assert_logged(fields)


def test_a_bug_in_a_planner(make_world):
    world = start(make_world)
    world.engine.scheduler.planners[0].tick = buggy
    world.engine.step([])
    [fields] = world.log("loop.crashed")
    assert_logged(fields)


def test_an_errors_words_are_withheld_where_the_secrets_are_not_known():
    crash = crash_of(ValueError("a webhook's secret"), ())
    assert (crash.error, crash.traceback) == ("ValueError", "ValueError")
