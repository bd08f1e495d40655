"""Processes that live on while a later release migrates their database."""

import json

import pytest
import sqlalchemy as sa

from orchestrator import Client, StorageError
from orchestrator.store import runs, schema, tables
from orchestrator.teams import scopes
from tests.support import functions
from tests.support.processes import CODE
from tests.support.teams import crew_of, traced_crew

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = crew_of(functions.echo)


@pytest.fixture
def migrate_onwards(monkeypatch):
    """As a later release does that takes this one's processes for dead."""

    def set_version(tx):
        tx.execute(sa.text("UPDATE orchestrator_version SET version_num = '9999'"))

    def migrate(database):
        with monkeypatch.context() as later:
            later.setattr(schema, "HEAD", "9999")
            later.setattr(schema, "_run_scripts", set_version)
            later.setattr(schema.occupants, "of", lambda *_: {})
            schema.migrate(database)

    return migrate


def stored(database):
    """All but what heartbeats and sweeps touch."""
    kept = (tables.events, tables.calls, tables.definitions)
    return database.read(lambda tx: [tx.execute(table.select()).all() for table in kept])


def test_an_idle_client_changes_nothing_more(database, migrate_onwards):
    theirs = sa.create_engine(database.url)

    def submit_in_a_transaction():
        with theirs.begin() as connection:
            client.submit(ECHO, connection=connection)

    with Client() as client:
        done, pending = client.get(client.run(ECHO).run_id), client.submit(ECHO)
        submit_in_a_transaction()
        migrate_onwards(database)
        before = stored(database)

        for use in (
            *(pending.cancel, pending.pause, pending.wait, done.fork, done.delete, done.result),
            *(lambda: client.submit(ECHO), lambda: client.prune(0), submit_in_a_transaction),
            lambda: client.run(ECHO),
        ):
            with pytest.raises(StorageError, match="Upgrade orchestrator") as refused:
                use()
            assert refused.value.code == "FORMAT_TOO_NEW"

    theirs.dispose()
    assert stored(database) == before


@pytest.mark.parametrize("step_ends", [True, False])
def test_an_embedded_run_stores_nothing_more_and_its_waiter_is_told(
    database, migrate_onwards, trace, background, monkeypatch, step_ends
):
    monkeypatch.setenv("ORCHESTRATOR_LEASE_SECONDS", "10" if step_ends else "2")
    trace.hold("b")
    with Client() as client:
        waiting = background(client.run, traced_crew, inputs=trace.inputs)
        trace.reached("b")
        migrate_onwards(database)
        before = stored(database)

        if step_ends:
            trace.release("b")
        assert waiting.exception(60).code == "FORMAT_TOO_NEW"
        if not step_ends:
            trace.release("b")

    assert (stored(database), trace.order) == (before, ["a", "b"])


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_worker_drains_and_says_why(cluster, database, migrate_onwards, shell, trace):
    [worker] = shell.workers(1, CODE)
    trace.hold("b")
    cluster.submit(traced_crew, inputs=trace.inputs)
    trace.reached("b")

    migrate_onwards(database)

    assert "has schema 9999, which is newer" in worker.finish(78).stderr
    assert trace.order == ["a", "b"]


def test_flow_state_of_a_later_version_is_refused_and_left_as_it_was(database, trace):
    with Client() as client:
        run = client.submit(traced_crew, inputs=trace.inputs)
        run.update_state(begun=True)
        state = json.loads(database.read(lambda tx: runs.find(tx, run.id)).flow_state)
        assert state["version"] == scopes.VERSION
        later = json.dumps(state | {"version": scopes.VERSION + 1})
        database.write(lambda tx: runs.update(tx, run.id, flow_state=later))

        with pytest.raises(StorageError, match="newer release") as refused:
            run.update_state(more=True)

    assert refused.value.code == "FORMAT_TOO_NEW"
    assert database.read(lambda tx: runs.find(tx, run.id)).flow_state == later
