"""`pytest tests/simulation --seeds 2000` goes further, and `--seeds 41:41` repeats one seed."""

import random

import pytest

from orchestrator.engine.run import step_waits
from orchestrator.engine.step.claim import Claim
from orchestrator.engine.worker.sweeper import Sweeper
from orchestrator.store import calls, runs, signals
from tests.simulation.scripts import has_threads
from tests.simulation.seeds import chosen, naming
from tests.simulation.trial import Trial, essence

DEFAULT_SEEDS = 24
FAULT_RATE = 0.12


@pytest.fixture
def seeds(request):
    return chosen(request, DEFAULT_SEEDS)


@pytest.fixture
def play(database):
    return lambda seed, **options: Trial(database, seed, **options).play()


def play_with_faults(play, seed):
    with naming(seed):
        trial = play(seed, fault_rate=FAULT_RATE, operator=seed % 2 == 0)
        trial.check_against(play(seed))
        return trial


@pytest.mark.timeout(0)
def test_any_mix_of_faults_gives_the_result_of_a_clean_run(play, seeds):
    faults = {fault for seed in seeds for fault in play_with_faults(play, seed).world.faults}

    if len(seeds) >= 20:
        assert faults == {"drop", "double", "delay", "crash", "stall", "lost acknowledgement"}


@pytest.mark.timeout(0)
@pytest.mark.parametrize("first", [7, 16], ids=["a crew", "a workflow"])  # short, and varied
def test_a_crash_at_each_transaction_boundary_loses_nothing(play, seeds, first):
    for seed in seeds[min(first, len(seeds) - 1) :: 42]:
        clean = play(seed)
        for boundary in range(1, clean.world.boundaries + 1):
            with naming(seed, f", crash at boundary {boundary}"):
                play(seed, crash_at=boundary).check_against(clean)


@pytest.mark.timeout(0)
def test_a_fork_from_any_event_comes_to_the_same_end(play, seeds):
    for seed in seeds[::3]:
        trial = play(seed)
        whole, calls_of_all = essence(trial.result), trial.script.calls.total()
        at = random.Random(seed).randint(1, len(trial.log))
        had_called = any(
            event.type == "tool:called" and event.data.tool == "lookup" for event in trial.log[:at]
        )
        with naming(seed, f", fork at event {at}"):
            assert trial.play_fork(at) <= calls_of_all - had_called
            assert essence(trial.result) == whole


def test_a_seed_with_no_threads_repeats_exactly(play):
    first, second = (play_with_faults(play, 4) for _ in range(2))

    assert first.world.faults == second.world.faults != []
    assert first.log == second.log


def take_out_the_fence(patch):
    def unfenced(claim, run):
        step = run.step(claim.row.number)
        step.epoch = claim.row.epoch
        return step

    patch.setattr(Claim, "fenced_step", unfenced)


def take_out_the_journal_lookup(patch):
    patch.setattr(calls, "of_step", lambda tx, step: [])
    starts = calls.starts
    patch.setattr(
        calls,
        "starts",
        lambda tx, step, at: [c for c in starts(tx, step, at) if c.epoch == step.epoch],
    )


def take_out_the_sweep(patch):
    patch.setattr(Sweeper, "_send_again", lambda sweeper, now: None)


def take_out_the_version_check(patch):
    patch.setattr(runs, "new_version", lambda: -1)


@pytest.mark.parametrize(
    "sabotage",
    [
        take_out_the_fence,
        take_out_the_journal_lookup,
        take_out_the_sweep,
        take_out_the_version_check,
    ],
)
def test_the_simulation_can_fail(play, monkeypatch, sabotage):
    sabotage(monkeypatch)

    with pytest.raises(AssertionError, match=r"Seed \d+"):
        for seed in range(DEFAULT_SEEDS):
            play_with_faults(play, seed)


@pytest.mark.parametrize(
    ("module", "safeguard", "finding"),
    [(signals, "take", "not taken just once"), (step_waits, "wake", "stranded")],
    ids=["take", "wake"],
)
def test_the_simulation_of_workflows_can_fail(play, monkeypatch, module, safeguard, finding):
    monkeypatch.setattr(module, safeguard, lambda *_: None)

    with pytest.raises(AssertionError, match=finding):
        for seed in filter(has_threads, range(DEFAULT_SEEDS)):
            play_with_faults(play, seed)
