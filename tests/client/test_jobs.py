"""Submitting from jobs: by name, later, in a transaction, from threads, forks and coroutines."""

import asyncio
import contextlib
import multiprocessing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

from orchestrator import Agent, Client, CodeError, Crew, RunNotFound, Task, UsageError, WaitTimeout
from orchestrator.store.connections import parse_url
from orchestrator.testing import IsolatedClient
from tests.support import functions
from tests.support.processes import CODE
from tests.support.teams import crew_of, traced_crew
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = crew_of(functions.echo)


@pytest.mark.parametrize("broker", [True, False])
def test_a_job_submits_by_name_with_no_code_and_no_key(
    request, shell, provider, monkeypatch, broker
):
    client = request.getfixturevalue("cluster" if broker else "client")
    Path("brief.yaml").write_text(
        "kind: crew\nname: brief\nagents: {a: }\ntasks: {t: {description: 'On {x}'}}"
    )
    shell.workers(1, "brief.yaml", env={"ORCHESTRATOR_MODEL": "openai:m"})
    provider.answer_with(lambda asked: asked.last)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name)

    run_id = shell.run("submit", "brief", "-i", "x=bees", "--label", "by=cron").stdout.strip()

    assert (client.get(run_id).wait().output, client.get(run_id).result().labels) == (
        "Your task: On bees",
        {"by": "cron"},
    )
    assert client.run("brief", inputs={"x": "ants"}).output == "Your task: On ants"
    with pytest.raises(UsageError, match="Did you mean 'brief'"):
        client.submit("breif")


def test_a_run_starts_at_its_time_and_not_before_whatever_is_done_to_it():
    with IsolatedClient() as client:
        runs = [
            client.submit(ECHO, start_at=at)
            for at in ("2h", datetime.now(UTC) + timedelta(hours=2))
        ]
        runs[0].pause()
        runs[0].resume()
        runs[1].update_state(x=1)
        for run in runs:
            with pytest.raises(WaitTimeout):
                run.wait(0.3)
            assert run.steps() == []

        client.advance("2h")

        assert [run.wait().status for run in runs] == ["completed"] * 2


@pytest.mark.parametrize("broker", [True, False])
def test_priority_orders_a_backlog(request, shell, trace, broker):
    client = request.getfixturevalue("cluster" if broker else "client")
    for priority in ("low", "medium", "critical", "high"):
        last = client.submit(
            crew_of(functions.work, priority), inputs=trace.inputs, priority=priority
        )

    shell.workers(1, CODE, "--concurrency", "1")

    until(lambda: len(trace.order) == 4 and last.status == "completed")
    assert trace.order[0] in ("critical", "high")  # one more may have been fetched ahead
    assert trace.order[-1] == "low"


def test_agents_tasks_and_runs_name_their_queues(cluster, shell, trace):
    [plain], [gpu] = shell.workers(1, CODE), shell.workers(1, CODE, "--queues", "gpu,dmz")
    agents = [Agent("ann", policy=functions.work), Agent("big", policy=functions.work, queue="gpu")]
    tasks = [
        Task("a", "x", agent="ann"),
        Task("b", "x", agent="big"),
        Task("c", "x", agent=crew_of(functions.work, "inner"), queue="dmz"),
        Task("d", "x", agent="ann", queue="typo"),
    ]
    run = cluster.submit(Crew("c", agents=agents, tasks=tasks), inputs=trace.inputs)
    until(lambda: [queue.name for queue in cluster.queues() if queue.ready] == ["typo"])
    assert "--queues typo" in shell.run("doctor", code=1).stdout

    run.amend(run.team.replace(tasks=[*tasks[:3], tasks[3].replace(queue=None)]))
    run.wait()
    cluster.run(crew_of(functions.work, "e"), inputs=trace.inputs, queue="dmz")

    assert [note["pid"] for note in trace.notes()] == [
        plain.pid,
        gpu.pid,
        gpu.pid,
        plain.pid,
        gpu.pid,
    ]


@pytest.fixture
def theirs(database_url):
    Client().list()
    engine = sa.create_engine(parse_url(database_url))
    with engine.begin() as connection:
        connection.execute(sa.text("CREATE TABLE orders (id integer)"))
    yield engine
    engine.dispose()


def test_a_submit_joins_the_callers_transaction(theirs, client):
    with Session(theirs) as session:
        session.execute(sa.text("INSERT INTO orders VALUES (1)"))
        lost = client.submit(ECHO, connection=session, labels={"a": "b"})
        session.rollback()
    with theirs.begin() as connection:
        kept = [client.submit(ECHO, connection=connection, run_id="r") for _ in range(2)]

    with pytest.raises(RunNotFound):
        lost.result()
    assert ([run.id for run in client.list()], kept[0].wait().status) == (["r"], "completed")


def test_workers_find_what_a_callers_transaction_committed(cluster, shell, postgres_url):
    shell.workers(1, CODE)
    engine, statements = sa.create_engine(parse_url(postgres_url)), []
    sa.event.listen(engine, "before_cursor_execute", lambda *args: statements.append(args[2]))

    with engine.begin() as connection:
        runs = [cluster.submit(ECHO, connection=connection) for _ in range(20)]
    engine.dispose()

    assert {run.wait().status for run in runs} == {"completed"}
    assert len(statements) <= 4 * 20


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_an_open_transaction_holds_up_nobody_else(postgres_url, isolation):
    engine = sa.create_engine(parse_url(postgres_url), isolation_level=isolation)
    with Client(database_url=postgres_url) as client, engine.begin() as connection:
        old = client.submit(ECHO)
        client.submit(ECHO, connection=connection, run_id=old.id)
        new = client.submit(ECHO.replace(name="new"), connection=connection)

        old.pause()
        if isolation == "READ COMMITTED":
            client.submit(ECHO.replace(name="new"))
    engine.dispose()

    assert (old.status, new.status) == ("paused", "pending")


def test_a_connection_that_sees_other_tables_is_refused(postgres_url):
    engine = sa.create_engine(parse_url(postgres_url))
    with Client(database_url=postgres_url) as client, engine.begin() as connection:
        connection.execute(sa.text("SET LOCAL search_path = pg_temp"))
        with pytest.raises(UsageError, match="another search_path"):
            client.submit(ECHO, connection=connection)
    engine.dispose()


@pytest.mark.parametrize(
    "options",
    [{"priority": 0}, {"notify": ":"}, {"start_at": "9999999d"}, {"labels": {"a=b": "c"}}],
)
def test_options_that_mean_nothing_are_refused(client, options):
    with pytest.raises(UsageError, match=next(iter(options)).rstrip("s")):
        client.submit(ECHO, **options)


def test_a_connection_to_elsewhere_is_refused(client):
    engine = sa.create_engine("sqlite:///other.db")

    with engine.connect() as connection, pytest.raises(UsageError, match="is not to"):
        client.submit(ECHO, connection=connection)
    with pytest.raises(UsageError, match="Engine is not a connection"):
        client.submit(ECHO, connection=engine)
    engine.dispose()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.slow
def test_one_client_serves_threads_and_forks(anywhere, run_id, background):
    def work(n):
        assert anywhere.run(ECHO, run_id=f"{run_id}-{n}").status == "completed"

    work(0)
    children = [multiprocessing.get_context("fork").Process(target=work, args=(n,)) for n in (1, 2)]
    for child in children:
        child.start()
    for thread in [background(work, n) for n in range(3, 9)]:
        thread.result()

    until(lambda: [child.exitcode for child in children] == [0, 0], "the children")


def test_a_coroutine_waits_without_holding_its_loop(client, trace):
    async def main():
        trace.hold("a")
        run = client.submit(traced_crew, inputs=trace.inputs)
        with pytest.raises(WaitTimeout):
            await run.wait_async(0)
        waiting = asyncio.create_task(run.wait_async())
        await asyncio.to_thread(trace.reached, "a")
        trace.release("a")
        return (await waiting).status, client.run(ECHO).status

    assert asyncio.run(main()) == ("completed", "completed")


def test_notify_fires_when_a_run_waits_pauses_and_ends(anywhere, trace):
    crew = ECHO.replace(tasks=[Task("t", "x", human_input=True)])
    run = anywhere.submit(crew, inputs=trace.inputs, notify=functions.note_news, labels={"k": "v"})
    [request] = run.wait().requests
    run.pause()
    run.approve(request.id)
    run.resume()
    run.wait()

    trace.reached("completed")
    types = {event.id: event.type for event in run.events()}
    assert [(note["what"], types[note["event"]], note["labels"]) for note in trace.notes()] == [
        ("waiting", "request:opened", {"k": "v"}),
        ("paused", "run:paused", {"k": "v"}),
        ("completed", "run:completed", {"k": "v"}),
    ]


def test_a_notify_that_fails_is_retried_later_and_never_changes_the_run():
    told = []

    def notify(news):
        told.append(news.event_id)
        assert len(told) > 4

    with IsolatedClient() as client:
        run = client.submit(ECHO, notify=notify)

        def has_been_told_four_times():
            with contextlib.suppress(WaitTimeout):
                run.wait(0.05)
            return len(told) == 4 or client.advance(1)

        until(has_been_told_four_times)

        assert (run.wait().status, len(told)) == ("completed", 4)
        client.advance(60)
        assert (run.wait().status, len(told), len(set(told))) == ("completed", 5, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priority": "urgent"}, "Valid: critical, high, medium, low"),
        ({"queue": "a b"}, "can't name a queue"),
        ({"labels": {"n": 1}}, "the label n: give text"),
        ({"start_at": datetime(2030, 1, 1)}, "no time zone"),
        ({"start_at": "2030-13-01"}, "is no time"),
        ({"notify": "tasks.tell"}, "needs a broker"),
        ({"notify": lambda a, b: None}, "can't be called"),
    ],
)
def test_bad_options_store_nothing(client, options, message):
    with pytest.raises(UsageError, match=message):
        client.submit(ECHO, **options)

    assert client.list() == []


def test_a_broker_refuses_a_lambda_as_notify(cluster):
    with pytest.raises(CodeError, match="top level"):
        cluster.submit(ECHO, notify=lambda news: None)
