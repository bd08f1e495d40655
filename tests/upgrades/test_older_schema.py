"""Migrating a database that the first release made, and may still be using."""

import json
import signal
import sqlite3
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from orchestrator import Client, StorageError
from orchestrator.store import schema
from orchestrator.store.presence import Presence
from orchestrator.testing import replay
from tests.stored import teams
from tests.support.processes import CODE, ROOT
from tests.support.servers import free_port

FIRST = "0001"
LEASES = {
    "worker": "INSERT INTO orchestrator_workers VALUES ('old-1', :until, 'default', 1, 0)",
    "stopping worker": "UPDATE orchestrator_steps SET worker = 'old-1', lease_until = :until "
    "WHERE status = 'running'",
    "embedded": "UPDATE orchestrator_runs SET attended_by = 'old-1', attended_until = :until",
}

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@pytest.fixture
def old(database, monkeypatch):
    with monkeypatch.context() as that_release:
        that_release.setattr(schema, "HEAD", FIRST)
        schema.migrate(database)

    def insert(tx):
        for statement in (ROOT / "tests/stored/0001.sql").read_text().split(";\n\n")[:-1]:
            tx.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    database.write(insert)
    return database


def execute(database, statement, **values):
    database.write(lambda tx: tx.execute(sa.text(statement), values))


def version(database):
    return database.read(schema.version_in)


def flow_states(database):
    query = sa.text("SELECT id, flow_state FROM orchestrator_runs")
    rows = database.read(lambda tx: tx.execute(query).all())
    return {run_id: state and json.loads(state) for run_id, state in rows}


@on_sqlite
def test_a_file_migrates_itself_on_first_use(old):
    assert Client().get("completed").result().output == "found second draft"
    assert version(old) == schema.HEAD


@on_sqlite
def test_a_file_loses_the_text_of_runs_that_the_first_release_deleted(old):
    with closing(sqlite3.connect(old.file, isolation_level=None)) as theirs:
        theirs.execute("PRAGMA secure_delete=OFF")
        theirs.execute("INSERT INTO orchestrator_rates VALUES ('k', ?)", ["private " * 50_000])
        theirs.execute("DELETE FROM orchestrator_rates")

    Client().list()

    assert not any(b"private" in file.read_bytes() for file in old.file.parent.glob("runs.db*"))


@on_postgres
def test_a_server_is_left_to_its_operator(old):
    with pytest.raises(StorageError, match="Run `orchestrator migrate`"):
        Client().list()

    assert version(old) == FIRST


def test_a_migration_that_fails_changes_nothing(old, monkeypatch):
    def dump():
        def rows(tx):
            names = sorted(sa.inspect(tx.connection).get_table_names())
            return {n: set(tx.execute(sa.text(f"SELECT * FROM {n}"))) for n in names}

        return old.read(rows)

    before = dump()
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(schema, "new_version", lambda: 1 / 0)  # the last thing that it does
        schema.migrate(old)

    assert dump() == before


def test_flow_states_get_their_version_and_keep_the_rest(old):
    execute(old, "UPDATE orchestrator_runs SET flow_state = '{}' WHERE id = 'completed'")
    before = flow_states(old)

    schema.migrate(old)

    after = flow_states(old)
    assert (after["pending"], after["completed"]) == (None, {"version": 1})
    assert after["arena"] == before["arena"] | {"version": 1}


def test_a_call_that_ended_an_attempt_gets_its_error_back_and_replays(old):
    execute(
        old,
        "INSERT INTO orchestrator_calls (run_id, step, place, epoch, attempt, kind, name, agent, "
        "request, failed, in_doubt, model_calls, input_tokens, output_tokens, started_at, "
        "finished_at) SELECT run_id, number, '1', 1, 1, 'tool', 'look_up', 'ann', :request, true, "
        "false, 0, 0, 0, claimed_at, since FROM orchestrator_steps WHERE status = 'failed'",
        request='{"what":"second draft"}',
    )
    schema.migrate(old)

    with Client() as client:
        run = client.get("failed")
        last, recording = run.calls()[-1], run.export()

    assert (last.status, last.error.message) == ("failed", "RuntimeError: broken")
    assert replay(recording, teams.plain_crew).differences == []


@pytest.mark.parametrize("holder", LEASES)
def test_a_live_process_holds_a_migration_off(old, holder):
    execute(old, LEASES[holder], until=time.time() + 600)

    for use in (lambda: schema.migrate(old), *([Client().list] if old.file else [])):
        with pytest.raises(StorageError, match=r"as old-1 .* Stop those workers") as refused:
            use()

    assert (refused.value.code, version(old)) == ("SCHEMA_OUTDATED", FIRST)


@on_sqlite
def test_a_short_lease_is_waited_out_unless_it_is_renewed(old, monkeypatch):
    def beat(_):
        execute(old, "UPDATE orchestrator_workers SET alive_until = :at", at=time.time() + 9)

    def lapse(_):
        execute(old, "UPDATE orchestrator_workers SET alive_until = 1")

    execute(old, LEASES["worker"], until=time.time() + 9)
    monkeypatch.setattr(schema, "time", SimpleNamespace(sleep=beat))
    with pytest.raises(StorageError, match="old-1"):
        schema.migrate(old)

    monkeypatch.setattr(schema, "time", SimpleNamespace(sleep=lapse))
    assert schema.migrate(old) == FIRST


@on_sqlite
def test_an_embedded_processs_lock_counts_for_more_than_its_lease(old):
    frozen = Presence(old, "old-1")
    with pytest.raises(StorageError, match="old-1"):
        Client().list()

    frozen.close()
    Path(f"{old.file}-locks/old-1.lock").touch()  # as a killed process leaves it
    execute(old, LEASES["embedded"], until=time.time() + 600)
    assert Client().list()


def test_the_database_refuses_what_the_first_release_would_write(old):
    schema.migrate(old)
    columns = "team, definition, nonce, origin, local, status, queue, rank, last_event, last_read, "
    columns += "last_step, open_requests, deliveries, attended_until, created_at, updated_at"
    submit = (
        f"INSERT INTO orchestrator_runs (id, version, {columns}) "
        f"SELECT 'new', 7, {columns} FROM orchestrator_runs WHERE id = 'pending'"
    )

    for change in (submit, "UPDATE orchestrator_runs SET status = 'cancelled', version = 7"):
        with pytest.raises(StorageError, match="Upgrade orchestrator"):
            execute(old, change)
    with pytest.raises(StorageError, match="schema_version"):
        execute(
            old,
            "INSERT INTO orchestrator_workers (id, alive_until, queues, slots, started_at) "
            "VALUES ('old-1', 1, 'default', 1, 0)",
        )


@on_postgres
def test_a_rolling_update_gets_past_the_last_old_worker(old, shell):
    def probe(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode().strip()

    port = free_port()
    execute(old, LEASES["worker"], until=time.time() + 600)
    broken = shell.start("worker", "missing_module", "--migrate")
    new = shell.start("worker", CODE, "--migrate", "--monitor", port)
    init, given_up = shell.start("migrate", "--wait"), shell.start("migrate", "--wait")
    for process in (new, init, given_up):
        process.until_it_says("Waiting for them to stop")
    assert (probe("/healthz"), probe("/readyz"), version(old)) == ("ok", "standing by", FIRST)
    given_up.signal(signal.SIGTERM)
    given_up.finish(1)
    broken.finish(2)

    execute(old, "DELETE FROM orchestrator_workers")

    init.finish()
    new.until_it_says("is ready")
    assert (probe("/readyz"), version(old)) == ("ok", schema.HEAD)
