"""Work that cannot succeed is neither hammered nor waited for."""

from reeflog.messages.hydrate import Hydrate
from reeflog.messages.wire import Outcome, Role
from reeflog.pipeline.hydrate.plan import CRASH_REST_S
from reeflog.solana.failures import Failure, Reason
from tests.simulation import processes


def test_a_fetch_that_raises_rests_and_is_tried_again(world, monkeypatch):
    run, crashed_at = processes.run, []

    def crash_twice(jobs, task, rpcs):
        if not isinstance(task, Hydrate) or len(crashed_at) == 2:
            return run(jobs, task, rpcs)
        crashed_at.append(world.clock.now())
        return Outcome(failure=Failure(Reason.UNKNOWN, "KeyError in fetch, line 1"))

    monkeypatch.setattr(processes, "run", crash_twice)
    world.land(notify=False)
    world.settle()
    world.assert_matches_chain()
    assert crashed_at[1] - crashed_at[0] >= CRASH_REST_S


def test_the_last_round_waits_for_no_hydrator_when_none_was_started(make_world):
    world = make_world(hydrators=0)
    del world.processes[Role.HYDRATOR]
    world.start()
    world.engine.stop(600, last_round=True)
    world.until(lambda: world.engine.finished, limit_s=60)
    assert world.engine.drained
