"""The scheduler's fuzzer. `--seeds 500` goes further, and `--seeds 41:41` repeats one seed."""

import math
from collections import Counter

import pytest

from orchestrator.core.task_watch import Activity, TaskWatch
from orchestrator.engine.step.scheduler import Mismatch, Rest, Scheduler
from tests.engine.step.harness import Trial
from tests.engine.step.programs import PROGRAMS
from tests.engine.step.scene import BrokenPromise
from tests.simulation.seeds import chosen

DEFAULT_SEEDS = 8
PLAIN = pytest.mark.parametrize("is_plain", [False, True], ids=["pure", "plain"])


@pytest.fixture
def seeds(request):
    return chosen(request, DEFAULT_SEEDS)


def play(name, seed, **options):
    try:
        return Trial(PROGRAMS[name], seed, **options).play().check()
    except Exception as error:
        error.add_note(f"Repeat: pytest {__file__} -k {name} --seeds {seed}:{seed}")
        raise


def fuzz(name, seeds, record_property, **options):
    endings = Counter()
    for seed in seeds[:: 1 + PROGRAMS[name].calls // 50]:
        endings += play(name, seed, **options).endings
    record_property("crashes", endings["crashed"])
    if len(seeds) >= DEFAULT_SEEDS:
        assert endings["crashed"]


@PLAIN
@pytest.mark.parametrize("name", PROGRAMS)
def test_crashes_break_no_promise(name, is_plain, seeds, record_property):
    fuzz(name, seeds, record_property, is_plain=is_plain)


@PLAIN
@pytest.mark.parametrize(
    "name",
    [
        "identical_calls_of_one_task",
        "races_side_by_side",
        "sleeps_before_a_semaphore",
        "queue_workers",
        "tasks_of_a_library",
        "thread_pool",
    ],
)
def test_a_migrated_journal_breaks_no_promise(name, is_plain, seeds, record_property):
    fuzz(name, seeds, record_property, is_plain=is_plain, has_lanes=True)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if PROGRAMS[name].is_erratic])
def test_an_erratic_program_is_paused_only_by_a_replay(name):
    undisturbed = {play(name, seed, is_plain=True, crashes=0).ending for seed in range(3)}
    crashed = (play(name, seed, is_plain=True).ending for seed in range(50))

    assert undisturbed == {"returned"}
    assert any(isinstance(ending, Mismatch) for ending in crashed)


def test_a_seed_decides_everything():
    def journal():
        rows = play("thread_pool", 3, is_plain=True).rows.values()
        return [(row.content, row.task, row.after, row.turn, row.value) for row in rows]

    assert journal() == journal()


def oldest_of_any_task(self, call):
    return next(iter(self._unreached.get(call.content, ())), None)


def never_hold(self, call):
    call.after = self.handed
    if stored := self._own(call):
        self._match(call, stored)
    else:
        self._add(call)


def ignore_cancels(self, call, stored, match=Scheduler._match):
    stored.cancelled_after = None
    match(self, call, stored)


def without_twins(self, call, add=Scheduler._add):
    call.twin = None
    add(self, call)


def without_held_twins(self, call, add=Scheduler._add):
    while call.twin and not call.twin.number:
        call.twin = call.twin.twin
    add(self, call)


def in_order_of_calls(self, call, begin=Scheduler._begin):
    if call.stored and call.stored.turn:
        self.finish(call, call.number)
    else:
        begin(self, call)


def nothing(*_):
    return None


# Each rule: what takes it out, and a program (with plain sleeps or not) that then goes wrong.
RULES = {
    "a task takes its own calls": (
        (Scheduler, "_own", oldest_of_any_task),
        ("identical_branches", True, "paused wrongly|values changed"),
    ),
    "a task takes another's calls at a stall": (
        (Scheduler, "_break_stall", nothing),
        ("renamed_coroutine", False, "stands still"),
    ),
    "a plain await is no stall": (
        (TaskWatch, "activity", lambda _: Activity.STALLED),
        ("identical_branches", True, "paused wrongly|values changed"),
    ),
    "outcomes come in their turns": (
        (Scheduler, "_begin", in_order_of_calls),
        ("as_completed", False, "paused wrongly|values changed"),
    ),
    "an outcome waits for earlier calls": (
        (Scheduler, "_earliest_due", lambda _: math.inf),
        ("late_starters", True, "paused wrongly|values changed"),
    ),
    "a new call is held while calls are owed": (
        (Scheduler, "reach", never_hold),
        ("card_or_bank", False, "values changed"),
    ),
    "a held call overtakes those behind a lock": (
        (Scheduler, "_may_overtake", nothing),
        ("sleeps_before_a_semaphore", True, "paused wrongly"),
    ),
    "an early return is a mismatch": (
        (Scheduler, "unreached", nothing),
        ("early_return", False, "returned early"),
    ),
    "identical calls are stored in order": (
        (Scheduler, "_add", without_twins),
        ("identical_calls_of_one_task", False, "paused wrongly|values changed"),
    ),
    "even those that were cancelled while held": (
        (Scheduler, "_add", without_held_twins),
        ("first_completed", False, "paused wrongly|values changed"),
    ),
    "an heir stores calls under the old name": (
        (Scheduler, "_name_to_store", lambda _, call: call.task),
        ("renamed_coroutine", False, "paused wrongly|values changed"),
    ),
    "a cancelled call is not handed over": (
        (Scheduler, "_match", ignore_cancels),
        ("timeout_of_a_slow_call", False, "paused wrongly|values changed"),
    ),
    "a call goes on if it is not cancelled again": (
        (Scheduler, "_revive", lambda self: self._to_cancel.clear()),
        ("cancelled_only_once", False, "stands still"),
    ),
    "a function rests beside a wait": (
        (Scheduler, "_rest_after", nothing),
        ("sleeping_branches", False, "stands still"),
    ),
    "it does not rest at once beside a plain await": (
        (Scheduler, "_rest_after", lambda *_: Rest(is_guess=False)),
        ("work_beside_a_signal_that_never_comes", True, "never ends"),
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_the_fuzzer_fails_without_each_rule(rule, monkeypatch):
    patch, (name, is_plain, symptom) = RULES[rule]
    monkeypatch.setattr(*patch)

    with pytest.raises(BrokenPromise, match=symptom):
        for seed in range(300):
            play(name, seed, is_plain=is_plain)
