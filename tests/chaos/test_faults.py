"""The guarantees, under a stream of runs and faults. See `make chaos`."""

import json
import statistics
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from orchestrator.teams.kinds import KINDS
from tests.chaos import readers, workload
from tests.chaos.audit import (
    audit,
    check_account,
    check_halted,
    check_limits,
    kinds_of,
    most_at_work,
    see_to_the_end,
)
from tests.chaos.faults import FAULTS, GRACE, LEASE, Chaos
from tests.chaos.machines import Machine
from tests.support.servers import Postgres

CLOCK_SKEWS = (-3600, 0, 3600)


def spread(seconds):
    if not seconds:
        return None
    return {"count": len(seconds), "median": statistics.median(seconds), "worst": max(seconds)}


@pytest.fixture
def chaos(request, shell, redis, provider, trace, monkeypatch, tmp_path):
    postgres, is_quick = Postgres(), not request.config.getoption("--leases-alone")
    request.addfinalizer(postgres.remove)
    settings = {
        "DATABASE_URL": postgres.url(),
        "BROKER_URL": redis.url,
        "LEASE_SECONDS": LEASE,
        "GRACE_SECONDS": GRACE,
        "QUICK_TAKEOVER": is_quick,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"ORCHESTRATOR_{name}", str(value))
    provider.answer_with(lambda request: readers.story(request) or workload.model(request))
    machines = [Machine(tmp_path / f"at {skew}", postgres, redis, skew) for skew in CLOCK_SKEWS]
    for machine in machines:
        request.addfinalizer(machine.close)
    return Chaos(shell, postgres, redis, trace, machines, shows_signs=is_quick)


@pytest.mark.timeout(0)
def test_the_promise_holds_under_faults(request, chaos, provider, trace, capsys):
    references = {
        team.name: workload.submit(chaos.client, team, trace.inputs) for team in workload.TEAMS
    }
    see_to_the_end(chaos.client)
    assert {run.status for run in references.values()} == {"completed"}
    assert kinds_of(references.values()) == KINDS.keys(), "the workload lacks a kind of run"

    rounds = request.config.getoption("--chaos") // len(FAULTS) or 1
    timeline, seconds_by_fault = [], Counter()
    for _ in range(rounds):
        for fault in chaos.random.sample(FAULTS, len(FAULTS)):
            began = time.monotonic()
            chaos.meddle()
            timeline.append(f"{datetime.now(UTC):%T} {fault.__name__}")
            fault(chaos)
            check_limits(chaos.client)
            chaos.resume_paused()
            assert [each.worker.code for each in chaos.machines] == [None] * 3, fault.__name__
            seconds_by_fault[fault.__name__] += time.monotonic() - began
        check_account(chaos.client)
    see_to_the_end(chaos.client, timeout=300)

    for run, since in chaos.cancelled:
        check_halted(chaos.client, run, since)
    cancelled = [run for run, _ in chaos.cancelled]
    others = [*cancelled, *chaos.readers.runs, *chaos.talks.runs]
    figures = audit(chaos.client, chaos.runs, references, trace, provider, others)
    figures |= chaos.readers.check() | chaos.talks.check()
    figures["model calls under a tenant's cap"] = check_account(chaos.client)
    assert most_at_work(chaos.client) == workload.MAX_RUNNING["steady"]
    assert {(each.running, each.pending, each.capped) for each in chaos.client.tenants()} == {
        (0,) * 3
    }
    losses, seconds, wrongly_taken = chaos.losses.check()
    assert figures["calls repeated"] + figures["once calls left in doubt"] > 0, (
        "no fault hit a call"
    )
    report = {
        "runs": len(chaos.runs),
        "trees paused": chaos.pauses,
        "trees cancelled": len(cancelled),
        "faults": len(timeline),
        "seconds a fault": {name: round(s / rounds, 1) for name, s in seconds_by_fault.items()},
        "takeover seconds": spread(seconds),
        "lost message seconds": spread([chaos.lost_message_delay() for _ in range(min(rounds, 5))]),
    }
    with capsys.disabled():
        print(json.dumps(report | figures | losses, indent=2))
    assert losses["steps taken, by team"], "no fault took a step"
    assert wrongly_taken == [], f"{wrongly_taken} among the faults {timeline}"
