"""Inside a user's own Celery app, behind PgBouncer, and through a rolling restart."""

import json
import signal
import sys
from collections import Counter
from pathlib import Path

import psycopg
import pytest
from celery import Celery

from orchestrator import Client
from orchestrator_workers import install
from tests.support import functions
from tests.support.processes import CODE
from tests.support.provider import Fail
from tests.support.teams import crew_of, model_crew, traced_crew
from tests.support.waiting import until

CELERY = (sys.executable, "-m", "celery")
PROJECT = """
import json, os
from pathlib import Path
from celery import Celery
from orchestrator_workers import install
from tests.support.teams import traced_crew

app = Celery("shop", broker=os.environ["THEIR_BROKER"])
app.conf.task_default_rate_limit = "1/h"
client = install(app, traced_crew)

@app.task(name="shop.order")
def order(inputs):
    client.submit("crew", inputs=inputs, run_id="ordered", notify=told)

@app.task(name="shop.told")
def told(news):
    Path("told.tmp").write_text(json.dumps(news))
    Path("told.tmp").rename("told.json")
"""


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_users_app_submits_from_a_task_gets_its_callback_and_drains(
    postgres_url, redis, shell, trace, pool
):
    Path("shop.py").write_text(PROJECT)
    env = {"THEIR_BROKER": redis.url, "ORCHESTRATOR_GRACE_SECONDS": "2", "C_FORCE_ROOT": "1"}
    worker = shell.spawn(
        *CELERY,
        "-A",
        "shop",
        "worker",
        "-P",
        pool,
        "-c",
        2,
        "-l",
        "info",
        "--without-mingle",
        env=env,
    )
    theirs = Celery(broker=redis.url, set_as_current=False)

    theirs.send_task("shop.order", [trace.inputs])

    until(Path("told.json").exists)
    news = json.loads(Path("told.json").read_text())
    assert (news["run_id"], news["status"], trace.order) == (
        "ordered",
        "completed",
        ["a", "b", "c"],
    )
    assert (trace.notes()[0]["pid"] == worker.pid) == (pool == "threads")
    assert "worker_prefetch_multiplier" in worker.stderr + worker.stdout

    trace.hold("a")
    theirs.send_task("orchestrator.submit", ["crew"], {"inputs": trace.inputs}, task_id="scheduled")
    trace.reached("a", times=2)
    worker.signal(signal.SIGTERM)
    worker.finish()
    [step] = Client().get("scheduled").steps()
    assert (step.status, step.attempt) == ("ready", 1)


def test_install_changes_no_setting_and_no_other_app(postgres_url):
    app, other = (Celery(broker="redis://127.0.0.1:1/0", set_as_current=False) for _ in range(2))
    before = dict(app.conf)

    install(app)

    assert dict(app.conf) == before
    assert ("orchestrator.step" in app.tasks, "orchestrator.step" in other.tasks) == (True, False)


def test_plain_celery_serves_runs(cluster, shell, trace):
    shell.spawn(*CELERY, "-A", "orchestrator_workers", "worker", env={"ORCHESTRATOR_CODE": CODE})

    assert cluster.run(traced_crew, inputs=trace.inputs).status == "completed"


@pytest.mark.parametrize("pooled", [False, True])
def test_200_slots_need_ten_connections_and_work_through_pgbouncer(
    request, cluster, postgres_url, shell, trace, pooled
):
    url = request.getfixturevalue("bouncer") if pooled else postgres_url
    env = {
        "ORCHESTRATOR_DATABASE_URL": url,
        "PGAPPNAME": "worker",
        "ORCHESTRATOR_LEASE_SECONDS": "30",
    }
    [worker] = shell.workers(1, CODE, "--concurrency", "200", env=env)
    runs = [cluster.submit(crew_of(functions.meet), inputs={"party": 200}) for _ in range(200)]

    assert {run.wait().status for run in runs} == {"completed"}
    with psycopg.connect(postgres_url) as connection:
        ours = "application_name = 'worker' AND datname = current_database()"
        query = f"SELECT count(*) FROM pg_stat_activity WHERE {ours}"
        assert 0 < connection.execute(query).fetchone()[0] <= 10
    assert "WARNING" not in worker.stderr


VERSION = """
from tests.support.functions import Trace, act

def policy(messages, ctx):
    ctx.call(act, f"first {{ctx.run_id}}")
    ctx.call(act, "gate")
    ctx.call(act, f"last {{ctx.run_id}}")
    return "{}"
"""


def test_a_rolling_restart_onto_changed_code_loses_and_repeats_nothing(
    cluster, shell, trace, monkeypatch
):
    monkeypatch.setenv("ORCHESTRATOR_LEASE_SECONDS", "30")
    Path("service.py").write_text(VERSION.format("old"))
    monkeypatch.syspath_prepend(".")
    old = shell.workers(2, "service.py", "--concurrency", "50")
    trace.hold("gate")
    runs = [cluster.submit(crew_of("service:policy"), inputs=trace.inputs) for _ in range(100)]
    trace.reached("gate", times=100)

    Path("service.py").write_text(VERSION.format("brand new"))
    for worker in old:
        shell.workers(1, "service.py", "--concurrency", "50")
        worker.signal(signal.SIGTERM)
        worker.until_it_says("is stopping")
    trace.release("gate")

    assert Counter(run.wait().output for run in runs) == {"brand new": 100}
    assert Counter(Counter(trace.order).values()) == {1: 200, 100: 1}
    assert [worker.finish().code for worker in old] == [0, 0]


def test_an_expired_key_pauses_100_runs_and_one_command_finishes_them(cluster, shell, provider):
    provider.answer_with(
        lambda asked: "Done" if asked.key == "the-new-key" else Fail(401, "expired")
    )
    [stale] = shell.workers(1, CODE, env={"ORCHESTRATOR_LEASE_SECONDS": "30"})
    runs = [cluster.submit(model_crew()) for _ in range(100)]
    held = cluster.submit(model_crew(), start_at="1h")
    held.pause()
    assert {run.wait().error.code for run in runs} == {"MODEL_AUTH"}
    stale.kill()
    shell.workers(
        1, CODE, env={"OPENAI_API_KEY": "the-new-key", "ORCHESTRATOR_LEASE_SECONDS": "30"}
    )

    assert len(shell.run("resume", "--error-code", "MODEL_AUTH", "--dry-run").stdout.split()) == 100
    assert len(cluster.list(status="paused", limit=200)) == 101
    assert "Resumed 100 runs" in shell.run("resume", "--error-code", "MODEL_AUTH").stderr

    assert ({run.wait().output for run in runs}, held.status) == ({"Done"}, "paused")
