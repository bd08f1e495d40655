"""Trees of runs in the simulation. `--seeds` works as in `test_simulation.py`."""

import itertools
import random

import pytest

from orchestrator.engine.run import batch_changes, controls
from orchestrator.store import accounts, notices, upkeep
from tests.simulation import tree_trial
from tests.simulation.seeds import chosen, naming
from tests.simulation.tree_trial import TreeTrial
from tests.simulation.trees import ROOTS, node
from tests.simulation.trial import essence

DEFAULT_SEEDS = 5
FAULT_RATE = 0.12
THINKERS = [node("think", f"n.{n}") for n in range(3)]

pytestmark = pytest.mark.timeout(0)


@pytest.fixture
def seeds(request):
    return chosen(request, DEFAULT_SEEDS)


def test_any_mix_of_faults_gives_the_tree_of_a_clean_run(database, seeds):
    for seed in seeds:
        options = {"operator": seed % 2 == 0, "budget": seed % 3 == 0}
        with naming(seed):
            trial = TreeTrial(database, seed, fault_rate=FAULT_RATE, **options).play()
            trial.check_against(TreeTrial(database, seed).play())


def test_a_crash_between_a_childs_end_and_its_parents_loses_nothing(database, seeds):
    for seed in seeds[::20]:
        tree = (ROOTS[(seed // 20 + 2) % len(ROOTS)], [node("pay", "n.0")])
        clean = TreeTrial(database, seed, tree=tree).play()
        for boundary in range(clean.handovers[0], clean.world.boundaries + 1):
            with naming(seed, f", crash at boundary {boundary}"):
                trial = TreeTrial(database, seed, tree=tree, crash_at=boundary)
                trial.play().check_against(clean)


def play_with_no_message_to_a_parent(database):
    trial = TreeTrial(database, 1, tree=("each", [node("run", "n.0", node("pay", "n.0.0"))]))
    world, send = trial.world, trial.world.send

    def send_only_from_the_sweep(wakeup):
        if wakeup.step or any(process.busy and process.at_upkeep for process in world.workers):
            send(wakeup)

    world.send = send_only_from_the_sweep
    return trial.play()


def test_the_sweep_alone_brings_news_of_children(database):
    assert play_with_no_message_to_a_parent(database).result.output == [["paid"]]


def play_on_a_budget(database):
    return TreeTrial(database, 1, tree=("for_each", THINKERS), budget=True).play()


def test_a_tree_pauses_at_exactly_its_budget(database):
    trial = play_on_a_budget(database)

    assert (trial.budget_pauses, trial.result.usage.model_calls) == ([(1, 1), (4, 4)], 6)


def test_a_fork_of_a_tree_from_any_event_comes_to_the_same_end(database, seeds):
    for seed in seeds[2::4]:
        trial = TreeTrial(database, seed).play()
        whole, calls_of_all = essence(trial.result), trial.script.calls.total()
        at = random.Random(seed).randint(1, len(trial.log))
        with naming(seed, f", fork at event {at}"):
            assert trial.play_fork(at) <= calls_of_all
            assert essence(trial.result) == whole


def play_with_pauses(database):
    trial, moves = TreeTrial(database, 1, tree=("each", THINKERS)), itertools.count()

    def pause_now_and_then():
        if next(moves) in range(4, 60, 5):
            trial.control(trial.run_id, controls.pause)

    trial.world.meanwhile = pause_now_and_then
    return trial.play()


def test_a_tree_that_is_paused_again_and_again_makes_each_call_once(database):
    assert list(play_with_pauses(database).script.calls.values()) == [1] * 9


@pytest.mark.parametrize(
    ("module", "safeguard", "play", "finding"),
    [
        (upkeep, "resend_notices", play_with_no_message_to_a_parent, "never ended"),
        (notices, "report", play_on_a_budget, "stranded"),
        (accounts, "add", play_on_a_budget, "the budget was overrun"),
        (batch_changes, "pass_down", play_with_pauses, "started in a tree that is paused"),
    ],
    ids=["sweep of notices", "report", "account", "pause"],
)
def test_the_simulation_of_trees_can_fail(database, monkeypatch, module, safeguard, play, finding):
    monkeypatch.setattr(tree_trial, "MOST_MOVES", 80)
    monkeypatch.setattr(module, safeguard, lambda *_: [])

    with pytest.raises(AssertionError, match=finding):
        play(database)
