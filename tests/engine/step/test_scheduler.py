"""What the fuzzer's programs don't have: `once` calls, and the ends of patience."""

import pytest

from orchestrator.core.task_watch import MAIN, Activity
from orchestrator.engine.step.scheduler import Call, Mismatch, Patience, Rest, Scheduler, StoredCall

PATIENCE = Patience(stall=30, plain=20, locked=1)


class Script:
    def __init__(self, activity, *stored):
        self.now, self.started, self._activity = 0, [], activity
        self.scheduler = Scheduler(stored, lambda: self.now)

    def activity(self):
        return self._activity

    def are_locked(self, names):
        return self._activity is Activity.LOCKED

    def call(self, content):
        call = Call(content=content, task=MAIN, go=lambda: self.started.append(content))
        self.scheduler.reach(call)
        return call

    def advance_to(self, now):
        self.now = now
        return self.scheduler.advance(self, PATIENCE)


def charge(**columns):
    return StoredCall(number=1, content="card", task="main/pay#1", turn=1, **columns)


@pytest.mark.parametrize(
    ("activity", "excuse"),
    [
        (Activity.STALLED, {"is_exempt": True}),
        (Activity.STALLED, {"cancelled_after": 0}),
        (Activity.LOCKED, {}),
    ],
    ids=["exempt", "cancelled", "behind a lock"],
)
def test_only_a_call_without_a_once_effect_may_be_passed_over(activity, excuse):
    harmless = Script(activity, charge(**excuse))
    once = Script(activity, stored := charge(had_effect=True, **excuse))

    harmless.call("bank")
    came = once.call("bank")

    assert (harmless.advance_to(0), harmless.started) == (None, ["bank"])
    assert (once.advance_to(0), once.started) == (Mismatch(came, stored), [])


@pytest.mark.parametrize("activity", [Activity.PLAIN, Activity.TIMED])
def test_a_plain_await_puts_off_a_mismatch_until_patience_ends(activity):
    script = Script(activity, stored := charge())
    came = script.call("bank")

    assert [script.advance_to(29), script.advance_to(30)] == [None, Mismatch(came, stored)]


@pytest.mark.parametrize(
    ("activity", "seconds"),
    [(Activity.QUEUED, 1), (Activity.LOCKED, 1), (Activity.PLAIN, 20), (Activity.TIMED, 20)],
)
def test_resting_beside_another_await_comes_late_and_is_a_guess(activity, seconds):
    script = Script(activity)
    script.scheduler.rest(script.call("sleep"))

    assert script.advance_to(seconds - 0.1) is None
    assert script.advance_to(seconds) == Rest(is_guess=True)
