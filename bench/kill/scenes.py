"""A scene for each guard, the same whatever the seed, in which reeflog fails without that guard.

Each begins at rest. One that puts a transaction at stake returns it.
"""

from collections.abc import Callable
from typing import Any

import psycopg

from bench.kill.simulated import Simulated
from bench.kill.trial import Trial
from bench.kill.world import setting, together
from reeflog.messages.wire import Role
from reeflog.pipeline.reorg.plan import SUSPECTS_AT_ONCE
from reeflog.simnet import Traffic, Tx, address
from reeflog.simnet.jsonrpc import Call, CallError

Scene = Callable[[Trial, Simulated], Tx | None]


def audit(trial: Trial, world: Simulated) -> Tx:
    """No stream tells of a transaction."""
    trial.use_audit("index")
    return world.weather.land_quietly(world.weather.call())


def evidence(trial: Trial, world: Simulated) -> None:
    """Both nodes deny real events while those are checked for a rollback."""
    for _ in range(SUSPECTS_AT_ONCE + 8):
        world.chain.submit(world.weather.call())
    trial.rest()
    # Nothing is left to hydrate, so each look-up is the trial of a real event. With more of them
    # than are ever under way at once, some trials have ended.
    with world.chain.lock:
        outage = world.weather.archive_outage()
        world.nodes[0].fetched.clear()
    trial.until(lambda: world.nodes[0].fetched.total() > SUSPECTS_AT_ONCE)
    outage.end()


def receipts(trial: Trial, _: Simulated) -> None:
    """The journal is killed after some webhooks."""
    trial.kill(Role.JOURNAL)


def resume(trial: Trial, _: Simulated) -> None:
    """The API is killed under a client that has had some rows."""
    trial.kill("api")


def checkpoints(trial: Trial, world: Simulated) -> None:
    """Both nodes turn into another cluster while their probes fail, and so deny real events."""

    def fail_probes(call: Call, answer: Any) -> Any:
        if call.method in ("getSlot", "getGenesisHash"):
            raise CallError(-32005)
        return answer

    def has_acted() -> bool:
        now = trial.state()
        is_refused = [each["finalized_slot"] is None for each in now.endpoints]
        return now.max_reorg_id > retractions or is_refused == [True, True]

    retractions = trial.state().max_reorg_id
    with world.chain.lock:
        spell = together(
            *(world.weather.change_cluster(node, is_far_ahead=False) for node in world.nodes),
            *(setting(node, trap=fail_probes) for node in world.nodes),
        )
    trial.until(has_acted)
    with world.chain.lock:
        spell.end()


def commit(trial: Trial, world: Simulated) -> Tx | None:
    """The sink is killed after it has moved its cursor, and before it has written the row."""
    if not trial.cast.postgres:
        return None
    with psycopg.connect(trial.cast.postgres.url()) as connection:
        connection.execute("LOCK reeflog.transactions IN SHARE MODE")
        tx = world.chain.submit(world.weather.call())
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        trial.until(lambda: connection.execute(waiting).fetchone())
        trial.kill("sink")
    return tx


def heights(trial: Trial, world: Simulated) -> Tx:
    """Both nodes come back from a snapshot without some slots, which one of them gets later."""
    trial.use_audit("index")
    primary, backup = world.nodes
    with world.chain.lock:
        tx = world.weather.jump_to_snapshot()
        hole = setting(backup.faults, lost_slots=primary.faults.lost_slots[-1:])
        last_slot = world.stop_traffic()

    def is_named() -> bool:
        return any("has a hole" in (gap.detail or "") for gap in trial.state().open_gaps)

    trial.until(lambda: is_named() or not trial.owed(last_slot))
    hole.end()
    return tx


def balances(trial: Trial, world: Simulated) -> Tx:
    """A deposit is in no stream and no listing."""
    trial.use_audit("index")
    return world.weather.unlisted_deposit()


def rollback(trial: Trial, world: Simulated) -> Tx:
    """Proven slots without events are undone, and used again."""
    trial.use_audit("index")
    quiet_from = world.chain.slot
    world.chain.advance(200)
    proven = world.chain.finalized_slot
    trial.until(lambda: not trial.owed(proven))
    with world.chain.lock:
        world.weather.roll_back(quiet_from + 100)
        tx = world.weather.land_quietly(world.weather.call())
        world.chain.advance(30)  # Away from the next events, which have their slot listed again.
    return tx


def owners(trial: Trial, world: Simulated) -> Tx:
    """Under the block audit, a deposit names only a token account."""
    trial.use_audit("blocks")
    return world.weather.land_quietly(world.weather.deposit())


def links(trial: Trial, world: Simulated) -> Tx:
    """Under the block audit, a node once gives the block of a fork."""
    trial.use_audit("blocks")
    unwatched = Traffic().make(address("an unwatched program")).result()
    return _in_a_wrong_block(world, blockhash=address("a fork"), transactions=[unwatched])


def hollow(trial: Trial, world: Simulated) -> Tx:
    """Under the block audit, a node once gives a block without its transactions."""
    trial.use_audit("blocks")
    return _in_a_wrong_block(world, transactions=[])


def _in_a_wrong_block(world: Simulated, **fields: Any) -> Tx:
    """Land a transaction whose block has these fields the first time that it is read."""

    def spoil(call: Call, answer: Any) -> Any:
        if call.method != "getBlock" or call.params[0] != tx.slot or "transactions" not in answer:
            return answer
        for node in world.nodes:
            node.trap = None
        return answer | fields

    with world.chain.lock:
        tx = world.weather.land_quietly(world.weather.call())
        for node in world.nodes:
            node.trap = spoil
    return tx


SCENES: dict[str, Scene] = {
    scene.__name__: scene
    for scene in (
        *(audit, evidence, receipts, resume, checkpoints, commit, heights, balances, rollback),
        *(owners, links, hollow),
    )
}
