"""No order of steps, and no race, gets two permissions for one id."""

import inspect
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from reeflog.base.errors import Refused
from reeflog.fence import OUTCOMES, Denied, Fence

IDS = ("a", "b", "c", "d")
LIMIT = 3
STEPS = ("prepare", "dispatch", "finish", "acknowledge", "cancel_preparation")
NEXT = {"preparing": "prepare", "prepared": "dispatch", "dispatched": "finish"}
ids, handles, variants = st.sampled_from(IDS), st.integers(0, 1), st.integers(0, 1)


class Machine(RuleBasedStateMachine):
    """Two handles on one file, beside a model of what each step must do."""

    permissions_given = 0

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.fences = [self.open(), self.open()]
        self.model = {}
        self.tokens = {id: ["forged"] for id in IDS}
        self.active = None
        self.permissions = Counter()

    def open(self):
        fence = Fence(Path(self.directory.name, "fence.db"), "scope", history_limit=LIMIT)
        fence._db.pragma("synchronous", "off")
        return fence

    def teardown(self):
        Machine.permissions_given += self.permissions.total()
        for fence in self.fences:
            fence.close()
        self.directory.cleanup()

    @rule(handle=handles)
    def restart(self, handle):
        self.fences[handle].close()
        self.fences[handle] = self.open()

    @rule(handle=handles, id=ids, intent=variants)
    def reserve(self, handle, id, intent):
        fence, known = self.fences[handle], self.model.get(id)
        if known and known["intent"] == intent and known["phase"] != "cancelled":
            assert fence.reserve(id, intent).owner is None
        elif self.active or (known["intent"] != intent if known else len(self.model) == LIMIT):
            with pytest.raises(Refused):
                fence.reserve(id, intent)
        else:
            owner = fence.reserve(id, intent).owner
            assert owner not in (None, *self.tokens[id])
            self.tokens[id].append(owner)
            self.model[id] = {"intent": intent, "phase": "preparing", "raw": None, "receipt": None}
            self.active = id

    @rule(handle=handles, id=ids, variant=variants, steps=st.integers(1, 4))
    def carry_on(self, handle, id, variant, steps):
        self.reserve(handle, id, variant)
        for _ in range(steps):
            if self.active:
                step = NEXT.get(self.model[self.active]["phase"], "acknowledge")
                self.attempt(handle, self.active, step, variant, stale=False)

    @rule(handle=handles, step=st.sampled_from(STEPS), variant=variants, stale=st.booleans())
    def meddle(self, handle, step, variant, stale):
        if self.active:
            self.attempt(handle, self.active, step, variant, stale)

    @invariant()
    def no_token_dispatches_a_sent_id_again(self):
        for id in +self.permissions:
            self.attempt(0, id, "dispatch", 0, stale=False)

    @rule(
        handle=handles, id=ids, step=st.sampled_from(STEPS), variant=variants, stale=st.booleans()
    )
    def attempt(self, handle, id, step, variant, stale):
        raw, outcome = bytes([variant]), OUTCOMES[variant]
        arguments = {"prepare": [raw], "finish": [outcome, variant]}.get(step, [])
        starts, change = {
            "prepare": (["preparing"], {"phase": "prepared", "raw": raw}),
            "dispatch": (["prepared"], {"phase": "dispatched"}),
            "finish": (["dispatched"], {"phase": outcome, "receipt": variant}),
            "acknowledge": (OUTCOMES, {}),
            "cancel_preparation": (["preparing"], {"phase": "cancelled"}),
        }[step]
        known = None if stale else self.model.get(id)
        owner = self.tokens[id][-2:][0 if stale else -1]
        repeat = known and arguments and change.items() <= known.items()
        allowed = bool(known and (known["phase"] in starts or repeat))
        try:
            getattr(self.fences[handle], step)(id, owner, *arguments)
        except Denied:
            assert not allowed
            return
        self.permissions[id] += step == "dispatch"
        assert allowed
        known.update(change)
        if id == self.active and step in ("acknowledge", "cancel_preparation"):
            self.active = None

    @invariant()
    def the_file_agrees_with_the_model(self):
        assert max(self.permissions.values(), default=0) <= 1
        assert getattr(self.fences[0].active(), "id", None) == self.active
        for id in IDS:
            record = self.fences[1].fetch(id)
            keys = ("intent", "phase", "raw", "receipt")
            assert (record and {key: getattr(record, key) for key in keys}) == self.model.get(id)


def test_no_order_of_steps_gets_two_permissions():
    quick = settings(
        max_examples=60,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=quick)
    assert Machine.permissions_given >= 20


def race(fence, id):
    """Try every step in turn with the current token, and return how many permissions we got."""
    won = 0
    fence.reserve(id, id)
    owner = fence.fetch(id).owner
    with suppress(Denied):
        fence.prepare(id, owner, id.encode())
    with suppress(Denied):
        fence.dispatch(id, owner)
        won += 1
    fence.finish(id, owner, "confirmed", None)
    fence.acknowledge(id, owner)
    return won


def test_racing_processes_create_one_file_and_get_one_permission_an_id(tmp_path):
    script = f"""
import sys
from contextlib import suppress
from reeflog.fence import Denied, Fence
{inspect.getsource(race)}
print(0, flush=True)
for id in sys.stdin:
    with Fence(sys.argv[1], "scope") as fence:
        print(race(fence, id), flush=True)
"""
    command = [sys.executable, "-c", script, tmp_path / "fence.db"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        racers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(4)]
        assert sum(int(racer.stdout.readline()) for racer in racers) == 0
        for id in range(60):
            for racer in racers:  # Each waits for this line, so all four start together.
                print(id, file=racer.stdin, flush=True)
            assert sum(int(racer.stdout.readline()) for racer in racers) == 1


def test_racing_threads_share_one_instance(tmp_path):
    with Fence(tmp_path / "fence.db", "scope") as fence, ThreadPoolExecutor(4) as pool:
        for id in range(20):
            assert sum(pool.map(race, [fence] * 4, [str(id)] * 4)) == 1
