"""Which leases a heartbeat renews."""

import pytest

from orchestrator import workflow
from orchestrator.engine.run.coordinator import coordinate
from orchestrator.engine.step.claim import try_claim
from orchestrator.engine.worker.worker import Worker
from orchestrator.store import steps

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
