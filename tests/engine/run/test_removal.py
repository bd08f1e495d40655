"""Deleting and pruning leave none of a run's text, and take nothing that is still needed."""

import re

import psycopg
import pytest
import sqlalchemy as sa

from orchestrator import Agent, Client, Crew, Task, tool
from orchestrator.engine.run import stored_team
from orchestrator.store import registrations, removal, runs, tables
from orchestrator.store.connections import parse_url
from tests.support import functions
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

DESK = Crew("desk", agents=[Agent("a", policy=functions.echo)])


@pytest.fixture
def client(database_url):
    with Client() as client:
        yield client


@pytest.fixture
def theirs(postgres_url):
    engine = sa.create_engine(parse_url(postgres_url))
    yield engine
    engine.dispose()


def stored(client):
    """Every row of every table, as one text."""

    def read(tx):
        return str([tx.execute(sa.select(t)).all() for t in tables.metadata.tables.values()])

    return client._backend.engine.database.read(read)


def amend(run, description):
    run.amend(run.team.replace(tasks=[Task("task", description)]))


@tool(once=True)
def pay(cents: int) -> str:
    raise TimeoutError("the bank did not answer")


def cancelled_in_doubt(client, run_id):
    bills = Crew("bills", agents=[Agent("clerk", policy=lambda ctx: ctx.call(pay, 500))])
    run = client.get(client.run(bills, "Pay", run_id=run_id).run_id)
    run.cancel()
    return run


def test_a_task_goes_with_the_last_run_that_has_it(client):
    for run_id, task in (("a", "About Ann"), ("b", "About Ann"), ("c", "About Cy")):
        client.run(DESK, task, run_id=run_id)

    client.get("a").delete()
    assert client.get("b").team.tasks[0].description == "About Ann"
    client.get("b").delete()
    assert ("Ann" in stored(client), "Cy" in stored(client)) == (False, True)
    assert (client.prune(0), "Cy" in stored(client)) == (1, False)
    assert client.run(DESK, "About Ann").output == "Your task: About Ann"


def test_earlier_revisions_go_too_but_not_before_the_forks_that_name_them(client):
    run = client.submit(DESK, "First words")
    amend(run, "Second words")
    amend(run, "Third words")
    fork = run.fork()
    amend(run, "Fourth words")
    run.wait()

    run.delete()

    assert "Fourth" not in stored(client)
    assert fork.fork(at=1).wait().output == "Your task: First words"
    assert fork.wait().output.endswith("Your task: Third words")
    assert (client.prune(0), "words" in stored(client)) == (2, False)


def test_joining_a_run_stores_nothing_of_the_edited_team(client):
    run = client.get(client.run(DESK, "Go", run_id="r").run_id)
    with pytest.warns(match="different definition"):
        client.run(DESK.replace(description="About Ann"), "Go", run_id="r")

    run.delete()

    assert "Ann" not in stored(client)


def test_a_registered_team_stays_until_another_takes_its_name(client):
    def register(team):
        frozen = stored_team.freeze(team)

        def store(tx):
            runs.add_definition(tx, frozen.digest, frozen.body)
            registrations.register_team(tx, team.name, frozen.digest, "{}")

        client._backend.engine.database.write(store)

    old = DESK.replace(tasks=[Task("t", "Old words")])
    register(old)
    client.run(old)
    assert (client.prune(0), list(client.teams())) == (1, ["desk"])

    register(DESK)
    client.prune(0)

    assert "Old words" not in stored(client)


@pytest.mark.parametrize("commits", [True, False])
def test_a_delete_neither_waits_for_nor_breaks_a_submit_of_the_same_team(theirs, commits):
    with Client() as client, theirs.connect() as connection:
        old = client.get(client.run(DESK, "About Ann").run_id)
        new = client.submit(DESK, "About Ann", connection=connection)

        old.delete()
        assert client.prune(0) == 0
        connection.commit() if commits else connection.rollback()

        assert not commits or new.wait().output == "Your task: About Ann"
        assert (client.prune(0), "Ann" in stored(client)) == (commits, False)


def is_anyone_blocked(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]


@pytest.mark.parametrize("other", ["submit", "delete"])
def test_what_comes_during_a_delete_sees_its_outcome(postgres_url, background, other):
    with Client() as client:
        client.run(DESK, "About Ann", run_id="first")
        if other == "delete":
            client.run(DESK, "About Ann", run_id="second")

        def delete_slowly(tx):
            removal.delete_runs(tx, ["first"])
            if other == "delete":
                meanwhile = background(client.get("second").delete)
            else:
                meanwhile = background(client.submit, DESK, "About Ann")
            until(lambda: is_anyone_blocked(postgres_url))
            return meanwhile

        run = client._backend.engine.database.write(delete_slowly).result()

        assert run.wait().status == "completed" if run else "Ann" not in stored(client)


def test_a_client_outlives_a_database_that_never_held_its_team(client):
    client.run(DESK, "Go")

    def restore(tx):
        tx.execute(sa.delete(tables.runs))
        tx.execute(sa.delete(tables.definitions))

    client._backend.engine.database.write(restore)

    assert client.run(DESK, "Go").status == "completed"


def test_prune_keeps_what_is_unsettled_and_says_so(client, monkeypatch, caplog):
    monkeypatch.setattr("orchestrator.engine.run.retention._PRUNED_AT_ONCE", 1)
    doubtful = cancelled_in_doubt(client, "bill-1")
    client.submit(DESK, "Go").cancel()

    assert (client.prune(0, dry_run=True), client.prune(0)) == (1, 1)

    assert (
        caplog.text.count("keeps 1 run with `once` calls that may have taken effect: bill-1") == 2
    )
    assert [call.tool for call in doubtful.result().unsettled] == ["pay"]


def test_delete_names_what_was_unsettled(client, caplog):
    run = cancelled_in_doubt(client, "bill-1")

    run.delete()

    assert re.search(r"'bill-1' was the only record .* pay .*500", caplog.text)
    assert client.list() == []
