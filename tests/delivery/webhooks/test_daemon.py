"""The pusher as a process, fed by the simulated node."""

import os
import signal
from collections import Counter

from reeflog.journal.locks import daemon_lock
from tests.delivery.webhooks.support import events, write_config
from tests.support.stack import assert_each_task_ended_once

HOUR = {"timeout_ms": 3_600_000}


def start(stack, *targets, **options):
    config = write_config(stack.directory / "hooks.json", *targets)
    stack.start(webhook_config=config, seal_every=0, **options)
    stack.until(lambda: "webhook-pusher" in {line["role"] for line in stack.log("worker.joined")})
    return config


def test_targets_are_served_at_once_whatever_the_others_do(stack, receiver):
    one, two, hanging, limited, late = (receiver.hook() for _ in range(5))
    hanging.answer("hang")
    limited.answer(429, times=1, headers={"Retry-After": "2"})
    targets = [hanging.target(**HOUR), one.target(), two.target(batch=4), limited.target()]
    # With an hour between ticks, only a commit can have started these deliveries.
    config = start(stack, *targets, webhook_every=3600, reorg_every=0, drain_seconds=2)
    for _ in range(3):
        stack.land(3)
    everything = events(*range(1, 10))
    stack.until(lambda: one.accepted() == two.accepted() == limited.accepted() == everything)
    assert [item["signature"] for item in one.items()] == [r["signature"] for r in stack.rows()]
    first, second, *_ = limited.requests()
    assert second.at - first.at >= 2
    assert second.body == first.body
    assert stack.until(hanging.tried) == events(1)

    (stack.directory / "hooks.json").write_text('{"targets": [\n\n}')
    stack.daemon.send_signal(signal.SIGHUP)
    [refusal] = stack.until(lambda: stack.log("webhook.config_refused"))
    assert "line 3" in refusal["error"]
    stack.land()
    stack.until(lambda: len(one.accepted()) == len(two.accepted()) == 10)

    write_config(config, hanging.target(**HOUR), one.target(), late.target())
    stack.daemon.send_signal(signal.SIGHUP)
    stack.until(lambda: stack.log("webhook.reloaded"))
    stack.land()
    stack.until(lambda: one.accepted() == late.accepted() == events(*range(1, 12)))
    assert len(two.accepted()) == 10
    assert {line["target"] for line in stack.log("webhook.orphaned")} == {two.name, limited.name}

    stack.stop()  # It returns, though a request has most of its hour left.
    assert stack.log("daemon.stopped")[0]["drained"] == "false"
    assert_each_task_ended_once(stack.log())
    assert "rate_limited" in {line["reason"] for line in stack.log("task.failed")}
    assert one.secret not in f"{stack.log()}{stack.stderr()}"


def test_dead_letters_retractions_and_commands_beside_the_daemon(stack, receiver):
    picky, down = receiver.hook(), receiver.hook()
    picky.answer(403, only=("event", 1))
    down.answer(503, only="event")
    config = start(stack, picky.target(dead_letter_after=2), down.target(), webhook_every=1)
    stack.land(2)
    stack.until(lambda: picky.accepted() == events(2))
    assert picky.tried() == events(1, 1, 2)
    assert [line["reason"] for line in stack.log("task.aborted")] == ["dead_letter"]

    stack.settle()
    stack.land()
    stack.until(lambda: picky.accepted() == events(2, 3))
    stack.chain.fork(reland=0)
    stack.settle()
    stack.until(lambda: down.accepted() == picky.accepted()[2:] == [("reorg", 1)])

    picky.accept()
    down.accept()
    assert stack.run("webhook", "dlq", "replay", "--config", config).code == 0
    stack.land(40)
    stack.until(lambda: stack.run("webhook", "push", "--config", config).code == 0)
    stack.until(lambda: picky.accepted()[-1] == down.accepted()[-1] == ("event", 43))
    assert down.accepted() == [("reorg", 1), *events(1, 2, *range(4, 44))]
    assert picky.accepted() == [*events(2, 3), ("reorg", 1), *events(1, *range(4, 44))]
    stack.stop()
    assert stack.run("webhook", "status", "--config", config).code == 0
    assert not stack.log("loop.crashed")


def test_a_kill_loses_nothing_and_repeats_only_the_request_in_flight(stack, receiver):
    caught, flowing = receiver.hook(), receiver.hook()
    config = start(stack, caught.target(**HOUR), flowing.target(), webhook_every=1, reorg_every=0)
    victims = ("webhook-pusher", "journal")
    for seq, role in zip((20, 120), victims, strict=True):
        caught.answer("hang", times=1, only=("event", seq))
        stack.land(100)
        stack.until(lambda seq=seq: ("event", seq) in caught.tried())
        stack.kill(role)
        stack.until(daemon_lock(stack.db).is_held)
        caught.accept()
        stack.until(lambda seq=seq: ("event", seq + 80) in caught.tried())

    # A pusher that has stalled keeps its turn: the journal gives up on it, but nobody else sends.
    caught.answer("hang", times=1)
    stack.land(2)
    stack.until(lambda: ("event", 201) in caught.tried())
    [stalled] = stack.pids("webhook-pusher")
    os.kill(stalled, signal.SIGSTOP)
    try:
        stack.spawn("service", "webhook-pusher", "--db", stack.db)
        stack.until(
            lambda: caught.name in {line.get("target") for line in stack.log("task.skipped")}
        )
    finally:
        os.kill(stalled, signal.SIGCONT)
    caught.accept()

    def is_done():
        targets = stack.run("webhook", "status", "--config", config).json["targets"]
        return [(each["next_seq"], each["delivered"]) for each in targets] == [(202, 202)] * 2

    stack.until(is_done)
    for hook in (caught, flowing):
        tried = hook.tried()
        assert tried == sorted(tried)
        assert sorted(set(tried)) == events(*range(1, 203))
        assert len(tried) - 202 <= len(victims)
        assert len({each.body for each in hook.requests()}) == 202
    repeats = {name for name, times in Counter(caught.tried()).items() if times > 1}
    assert {("event", 20)} <= repeats <= set(events(20, 120))


def test_start_refuses_a_bad_config_before_anything_runs(stack, hook, receiver):
    config = write_config(stack.directory / "hooks.json", hook.target())
    assert stack.run("webhook", "push", "--config", config).code == 0
    write_config(config, hook.target(url=receiver.hook().url))
    ran = stack.run("start", "--rpc", stack.rpc, "--webhook-config", config, "--seconds", 1)
    assert ran.code == 1
    assert "give the new URL a new id" in ran.err
    assert not stack.log()
