import pytest

from reeflog.base.settings import MAINNET_RPC, Endpoint
from reeflog.runtime.budget import Budget

ONE = {"getTransaction": 1}


def send_times(budget, seconds, cost=ONE):
    times = []
    for now in (step / 100 for step in range(seconds * 100)):
        if budget.ready_at(cost) <= now:
            budget.charge(cost, now)
            times.append(now)
    return times


def test_the_public_endpoint_never_gets_more_than_10_calls_of_a_method_in_10_s():
    times = send_times(Budget(Endpoint(rpc=MAINNET_RPC)), 100)
    assert len(times) >= 90
    assert all(later - first > 10 for first, later in zip(times, times[10:], strict=False))


def test_calls_per_second_covers_all_methods_and_counts_a_batch_whole():
    budget = Budget(Endpoint(rpc="http://node.test", calls_per_second=20))
    assert len(send_times(budget, 10, {"getTransaction": 10})) == pytest.approx(20, abs=1)
    assert budget.ready_at({"getSlot": 1}) > 9.9


def test_calls_that_were_not_made_are_refunded():
    budget = Budget(Endpoint(rpc="http://node.test", calls_per_second=1))
    budget.charge({"getTransaction": 5}, 0)
    budget.charge({"getTransaction": -4}, 0)
    assert budget.ready_at(ONE) == 1


def test_calls_that_no_task_planned_cannot_run_up_a_debt_for_ever():
    budget, now = Budget(Endpoint(rpc=MAINNET_RPC)), 0
    for _ in range(1000):
        now = max(now + 0.5, budget.ready_at({"getSignatureStatuses": 0}))
        budget.charge({"getBlock": 1}, now)
        budget.note_unplanned(["getBlock"], now)
        assert budget.ready_at({"getBlock": 1}) < now + 12


def test_a_refusal_teaches_the_rate_which_then_creeps_up_and_is_forgotten():
    budget = Budget(Endpoint(rpc="http://node.test"))
    budget.note_accepted("getTransaction", 10, now=0)
    budget.note_refused("getTransaction", wait_s=10, now=0)
    assert budget.limit("getTransaction", 0) == 0.9
    assert budget.limit("getTransaction", 20) < 1 < budget.limit("getTransaction", 60)
    assert budget.limit("getTransaction", 1000) is budget.limit("getSlot", 0) is None
