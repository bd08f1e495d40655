"""`orchestrator.submit` while the database is away."""

import signal
import threading
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from celery import Celery

from orchestrator import Client, StorageError, UsageError
from orchestrator.engine.transport.broker import CeleryDispatcher, celery_app, submits_key
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator_workers import install, pending_submits
from orchestrator_workers.pending_submits import PendingSubmits
from orchestrator_workers.served_code import load_code
from tests.support import functions
from tests.support.teams import crew_of
from tests.support.waiting import until

TEAM = "kind: swarm\nname: brief\nagents: {writer: {model: echo}}\n"


def test_the_run_is_made_once_though_workers_die_and_stop_during_the_outage(
    cluster, postgres, postgres_url, redis, shell
):
    Path("team.yaml").write_text(TEAM)
    workers = shell.workers(2, "team.yaml", "--concurrency", "1")
    name = postgres_url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    beat = Celery(broker=redis.url, set_as_current=False)
    for day in ("monday", "tuesday"):
        beat.send_task("orchestrator.submit", ["brief", day], task_id=day, queue="orchestrator")
    until(lambda: redis.client.zcard(submits_key("default")) == 2, "each worker to have one")

    workers[0].kill()
    workers[1].signal(signal.SIGTERM)
    workers[1].finish()
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    shell.workers(1, "team.yaml")

    until(lambda: not redis.client.zcard(submits_key("default")), "both to be stored")
    runs = {run.id: run.wait().status for run in cluster.list()}
    assert runs == {"monday": "completed", "tuesday": "completed"}


def test_a_submit_during_a_restore_makes_no_tables_and_outlives_it(
    cluster, postgres_url, redis, shell
):
    Path("team.yaml").write_text(TEAM)
    [worker] = shell.workers(1, "team.yaml")
    with closing(Database(postgres_url)) as database:
        database.write(lambda tx: tx.execute(sa.text("DROP SCHEMA public CASCADE")))
        database.write(lambda tx: tx.execute(sa.text("CREATE SCHEMA public")))
        beat = Celery(broker=redis.url, set_as_current=False)
        beat.send_task("orchestrator.submit", ["brief", "Go"], task_id="day", queue="orchestrator")
        until(lambda: "'day' waits for the database" in worker.stderr, "it to be held")

        assert schema.migrate(database) is None  # as a copy from before the worker's start

    until(lambda: not redis.client.zcard(submits_key("default")), "it to be stored")
    assert cluster.get("day").wait().status == "completed"


class Flaky:
    """A client that is given teams by name, and whose database is away while `outages` last."""

    def __init__(self, client):
        self.client, self.outages = client, 0

    def submit(self, team, **options):
        if self.outages:
            self.outages -= 1
            raise StorageError("the database is away")
        return self.client.submit(crew_of(functions.echo) if team == "crew" else team, **options)


@pytest.fixture
def flaky(redis, monkeypatch):
    monkeypatch.setattr(pending_submits, "_RETRY_EVERY_SECONDS", 0.01)
    with Client(database_url="sqlite:///runs.db", broker_url=redis.url) as client:
        yield Flaky(client)


@pytest.fixture
def submits(flaky, redis):
    return PendingSubmits(lambda: flaky, CeleryDispatcher(celery_app(redis.url)))


def test_held_requests_keep_their_options_and_a_bad_one_holds_up_no_other(
    submits, flaky, redis, background, caplog, monkeypatch
):
    monkeypatch.setattr(pending_submits, "_WAIT_FOR_A_TEAM_SECONDS", 0)
    later, stopped = datetime(2100, 1, 1, tzinfo=UTC), threading.Event()
    good = {"team": "crew", "run_id": "good", "start_at": later, "budget": {"tokens": 5}}
    flaky.outages = 50
    for request in ({"team": "unknown", "run_id": "bad"}, good, good):
        submits.submit(request)
    assert redis.client.zcard(submits_key("default")) == 2

    background(submits.retry_until, stopped)
    until(lambda: not redis.client.zcard(submits_key("default")), "both to be settled")
    stopped.set()

    assert [run.id for run in flaky.client.list()] == ["good"]
    assert flaky.client._backend.row("good").start_at == later.timestamp()
    assert "run 'bad' can't be submitted" in caplog.text


def test_a_request_waits_for_its_team_to_be_registered_again(submits, flaky, redis, background):
    flaky.outages, stopped = 2, threading.Event()
    submits.submit({"team": "late", "run_id": "kept"})
    submits.submit({"team": "crew", "run_id": "next"})
    background(submits.retry_until, stopped)
    until(lambda: flaky.client.list(), "a pass over both")

    code = load_code([crew_of(functions.echo).replace(name="late")])
    flaky.client._backend.engine.database.write(code.register)
    until(lambda: not redis.client.zcard(submits_key("default")), "both to be settled")
    stopped.set()

    assert [run.id for run in flaky.client.list()] == ["kept", "next"]


def test_so_does_a_new_one_for_a_team_that_the_worker_has(flaky, redis):
    submits = PendingSubmits(lambda: flaky, CeleryDispatcher(celery_app(redis.url)), teams=["late"])

    submits.submit({"team": "late", "run_id": "kept"})

    assert redis.client.zcard(submits_key("default")) == 1


def test_a_request_never_reaches_the_database_of_other_queues(flaky, redis, background):
    broker, stopped = CeleryDispatcher(celery_app(redis.url)), threading.Event()
    with Client(database_url="sqlite:///staging.db", broker_url=redis.url) as client:
        staging = Flaky(client)
        ours = PendingSubmits(lambda: flaky, broker, ["gpu", "default"])
        theirs = PendingSubmits(lambda: staging, broker, ["staging"])
        flaky.outages = staging.outages = 1
        ours.submit({"team": "crew", "run_id": "real"})
        theirs.submit({"team": "crew", "run_id": "trial"})

        background(theirs.retry_until, stopped)
        until(client.list, "its own to be stored")
        background(PendingSubmits(lambda: flaky, broker, ["default"]).retry_until, stopped)
        until(lambda: not redis.client.keys("orchestrator:submits*"), "both to be settled")
        stopped.set()

        assert [[run.id for run in c.list()] for c in (flaky.client, client)] == [
            ["real"],
            ["trial"],
        ]


def test_a_bad_request_fails_its_task_and_is_not_held(submits, redis):
    with pytest.raises(UsageError, match="unknown registered team"):
        submits.submit({"team": "unknown", "run_id": "bad"})

    assert not redis.client.exists(submits_key("default"))


def test_with_redis_away_too_the_task_keeps_trying(submits, flaky, redis):
    redis.stop()
    flaky.outages = 3

    submits.submit({"team": "crew", "run_id": "kept"})

    assert [run.id for run in flaky.client.list()] == ["kept"]


def test_a_run_id_of_none_is_still_the_messages(redis, monkeypatch):
    app, requests = Celery(broker=redis.url, set_as_current=False), []
    install(app, database_url="sqlite:///runs.db")
    monkeypatch.setattr(PendingSubmits, "submit", lambda _, request: requests.append(request))

    done = app.tasks["orchestrator.submit"].apply(["brief"], {"run_id": None}, task_id="message")

    assert (done.get(), requests[0]["run_id"]) == ("message", "message")
