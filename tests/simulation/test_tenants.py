"""The gate, the accounts and the backlog under faults."""

from collections import Counter

import pytest

from orchestrator.engine.run import tenant_budgets, tenant_controls
from orchestrator.engine.worker.refill import Refill
from orchestrator.store import gates, tenants
from tests.simulation import tenant_trial
from tests.simulation.seeds import chosen, naming
from tests.simulation.tenant_trial import TenantTrial

FAULT_RATE, ENOUGH_MOVES = 0.1, 150
CALM_SEEDS = (1, 2)


@pytest.mark.timeout(0)
def test_limits_hold_after_every_commit_and_every_run_ends(database, request):
    seen, seeds = Counter(), chosen(request, 2)
    for seed in seeds:
        with naming(seed):
            seen += TenantTrial(database, seed, FAULT_RATE).play().seen

    assert len(seeds) < 2 or {"capped", "unsent", "at the gate"} <= set(seen)


@pytest.mark.parametrize("seed", CALM_SEEDS)
def test_with_no_faults_a_few_moves_are_enough(database, seed):
    assert TenantTrial(database, seed, fault_rate=0).play().seen["moves"] < ENOUGH_MOVES


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "finding"),
    [
        (gates, "places_taken", lambda *_: (0, 0, 0), "let in over the limit"),
        (tenant_budgets, "check", lambda *_: None, "over its cap"),
        (tenants, "charge", lambda *_: None, "calls were made, and"),
        (tenant_controls, "release_some", lambda *_: None, "stranded"),
        (Refill, "now", lambda _: None, "stranded"),
    ],
    ids=["the count", "the check", "the charge", "the release", "the refill"],
)
def test_it_fails_without_a_safeguard(database, monkeypatch, owner, name, stand_in, finding):
    monkeypatch.setattr(owner, name, stand_in)
    monkeypatch.setattr(tenant_trial, "MOST_MOVES", ENOUGH_MOVES)

    with pytest.raises(AssertionError, match=finding):
        for seed in CALM_SEEDS:  # in the first, no two runs of a tenant need overlap
            TenantTrial(database, seed, fault_rate=0).play()
