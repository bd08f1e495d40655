"""Which leases a heartbeat renews, and when its worker may take those of others."""

import threading

import pytest

from orchestrator import workflow
from orchestrator.core.step import ClaimLost
from orchestrator.engine.run.coordinator import coordinate
from orchestrator.engine.step.claim import Claim, try_claim
from orchestrator.engine.worker.worker import Worker
from orchestrator.store import steps, upkeep

pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers"),
]


def test_a_claim_is_renewed_while_its_slot_has_yet_to_hear_of_it_and_no_longer(client):
    run, engine = client.submit(workflow(lambda: 1, name="one")), client._backend.engine
    worker = Worker(engine, lease=10, resolver=None, own_runs=lambda: [run.id])
    coordinate(engine, run.id)

    def is_leased_after_a_beat():
        client.advance(60)
        worker.heartbeat.beat()
        return engine.database.read(lambda tx: steps.find(tx, run.id, 1).lease_until > tx.now)

    with worker._slot() as token:
        engine.change(run.id, lambda locked: try_claim(worker, locked, 1, token))
        assert is_leased_after_a_beat()
    assert not is_leased_after_a_beat()


def test_a_step_whose_writes_keep_the_heartbeat_out_renews_its_own_lease(client):
    run, engine = client.submit(workflow(lambda: 1, name="one")), client._backend.engine
    worker = Worker(engine, lease=1000, resolver=None, own_runs=lambda: [run.id])
    coordinate(engine, run.id)
    claim = Claim(worker, engine.change(run.id, lambda locked: try_claim(worker, locked, 1, "t")))

    def lease_after_a_write(seconds):
        client.advance(seconds)
        claim.write(claim.fenced_step)
        return engine.database.read(lambda tx: steps.find(tx, run.id, 1).lease_until)

    assert lease_after_a_write(100) == claim.row.lease_until
    assert lease_after_a_write(300) >= claim.row.lease_until + 399


def test_a_late_write_does_not_renew_the_lease_of_a_step_that_was_let_go(client):
    run, engine = client.submit(workflow(lambda: 1, name="one")), client._backend.engine
    worker = Worker(engine, lease=1000, resolver=None, own_runs=lambda: [run.id])
    coordinate(engine, run.id)
    claim = Claim(worker, engine.change(run.id, lambda locked: try_claim(worker, locked, 1, "t")))
    claim.interrupt(ClaimLost())
    engine.database.write(lambda tx: upkeep.revoke(tx, worker.id))

    claim.write(claim.fenced_step)

    assert engine.database.read(lambda tx: steps.find(tx, run.id, 1).lease_until) == upkeep.REVOKED


def test_after_an_outage_others_get_a_whole_lease_to_come_back(client):
    client.submit(workflow(lambda: 1, name="one"))
    engine = client._backend.engine
    heartbeat = Worker(engine, lease=1000, resolver=None).heartbeat

    def is_steady_after(seconds):
        client.advance(seconds)
        heartbeat.beat()
        return engine.database.read(lambda tx: heartbeat.is_steady(tx.now))

    assert [is_steady_after(300) for _ in range(2)] == [False, True]
    assert not is_steady_after(600)
    assert [is_steady_after(300) for _ in range(4)] == [False, False, False, True]


def test_a_function_that_was_taken_over_is_given_no_outcome_of_its_successor(client):
    """It would get them out of turn, and so might see another winner of a race."""
    tries, given, is_stored, has_left = [], [], threading.Event(), threading.Event()

    def look_up():
        tries.append(threading.get_ident())
        if len(tries) == 1:
            worker = client._backend.worker()._worker
            client._backend.database.write(lambda tx: upkeep.revoke(tx, worker.id))
            assert is_stored.wait(60)
        return "found"

    def work(ctx):
        is_first = not tries
        try:
            given.append(ctx.call(look_up))
        finally:
            (has_left if is_first else is_stored).set()
        return has_left.wait(60)

    client.submit(workflow(work)).wait()

    assert (len(tries), given) == (2, ["found"])
