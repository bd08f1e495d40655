"""The fuzzer's programs as workflows, on real threads and storage. `--seeds 20` goes further.

A seed fixes the crashes here, but not how the threads interleave.
"""

import random

import pytest

from orchestrator import Context, WaitTimeout, workflow
from orchestrator.client import embedded
from orchestrator.engine.step import journal
from orchestrator.engine.step.scheduler import Patience
from orchestrator.testing import Crashed, IsolatedClient
from tests.engine.step.programs import DAY, PROGRAMS
from tests.engine.step.scene import Scene
from tests.simulation.seeds import chosen
from tests.support.waiting import until

CRASHES = 3
RACING_A_TIMER = {"timeout_of_a_slow_call"}
STALLING_BESIDE_PLAIN_AWAITS = {"tasks_of_a_library", "thread_pool_of_identical_calls"}


@workflow(max_retries=5)
async def fuzzed(ctx: Context, name: str) -> None:
    await PROGRAMS[name].function(ctx, Scene.current.take())


class Operator:
    """Crashes a run, sends its signals and moves its clock, until it ends or is paused."""

    def __init__(self, client, name, seed):
        self.client, self.program = client, PROGRAMS[name]
        self.random, self.crashes, self.signals = random.Random(f"{name} {seed}"), 0, 0
        self.run = client.submit(fuzzed, inputs={"name": name})
        self.last_pushed = None
        self.plan_a_crash()

    def plan_a_crash(self):
        nth = self.random.randint(1, max(self.program.calls // 2, 1))
        self.client.crash(self.random.choice(["before", "after"]), "tool", nth=nth)

    def result(self):
        try:
            result = self.run.wait(0.01)
            if result.status != "waiting":
                return result
        except Crashed:
            self.crashes += 1
            if self.crashes < CRASHES:
                self.plan_a_crash()
            return None
        except WaitTimeout:
            pass
        for step in self.run.steps():
            # A second push could come just after the step's claim, and end its lease.
            if step.status in ("asking", "sleeping", "parked") and step != self.last_pushed:
                self.last_pushed = step
                self.push(step)
        return None

    def push(self, step):
        if step.status == "asking" and self.signals < self.program.signals:
            self.signals += 1
            self.run.signal("go", self.signals)
        else:
            self.client.advance(60 if step.status == "parked" else 30 * DAY)


@pytest.mark.parametrize("name", PROGRAMS)
def test_crashes_break_no_promise(name, request, monkeypatch, record_property):
    monkeypatch.setattr(embedded, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(Patience, "locked", 0.01)
    if is_impatient := name in STALLING_BESIDE_PLAIN_AWAITS:
        monkeypatch.setattr(journal, "LONGEST_PLAIN_AWAIT", 0.05)
    crashes = 0
    for seed in chosen(request, 2)[:: 1 + PROGRAMS[name].calls // 50]:
        is_plain = seed % 2 == 1 and not is_impatient
        scene = Scene(seed, is_plain=is_plain, second=0.02, slowest_tool=0.01)
        client = IsolatedClient()
        try:
            operator = Operator(client, name, seed)
            result = until(operator.result, f"seed {seed} to end")
        finally:
            client.close()  # leaving a `with` block would insist on the last crash
        crashes += operator.crashes

        ending = result.error.code if result.error else result.status
        scene.check_records()
        if PROGRAMS[name].is_steady(scene.is_plain) and name not in RACING_A_TIMER:
            assert ending == "completed", (seed, result.error)
            scene.check_values()
        else:
            assert ending in ("completed", "REPLAY_MISMATCH"), (seed, result.error)
    record_property("crashes", crashes)
