"""Quick takeover between real workers. Their lease is an hour, so nothing else can explain one."""

import os
import signal
from importlib import import_module
from pathlib import Path

import pytest

from orchestrator import Client, UsageError
from orchestrator.core.settings import Settings
from tests.support import functions
from tests.support.processes import CODE
from tests.support.teams import crew_of
from tests.support.waiting import until
from tests.workers.test_celery_apps import CELERY, PROJECT

FORKING = """
import os, time
from tests.support.functions import Trace

def fork_and_work(messages, ctx):
    trace, first = Trace.of(ctx), not Trace.of(ctx).notes()
    if first and os.fork() == 0:
        trace.note("forked")
        for _ in range(1200):
            if (trace.folder / "over").exists():
                break
            time.sleep(0.1)
        os._exit(0)
    trace.step("work", ctx)
    return "done"
"""


def machine(name, **env):
    """A worker sees the file locks only of those with the same folder for temporary files."""
    Path(name).mkdir()
    return {"TMPDIR": str(Path(name).resolve()), "ORCHESTRATOR_LEASE_SECONDS": "3600", **env}


def until_signs_are_seen(redis, count):
    """With one worker that looks: a look that began with all the signs up has been followed."""

    def looks():
        stats = redis.client.info("commandstats")
        return sum(each["calls"] for name, each in stats.items() if "pubsub" in name)

    until(lambda: len(redis.client.pubsub_channels("orchestrator.signs.*")) >= count)
    before = looks()
    until(lambda: looks() >= before + 2)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_worker_on_another_machine_takes_over_though_a_forked_child_lives_on(
    request, cluster, postgres_url, redis, shell, trace, pooled, monkeypatch
):
    request.addfinalizer((trace.folder / "over").touch)
    Path("forking.py").write_text(FORKING)
    monkeypatch.syspath_prepend(Path.cwd())
    url = {"ORCHESTRATOR_DATABASE_URL": request.getfixturevalue("bouncer")} if pooled else {}
    [doomed] = shell.workers(1, "forking.py", env=machine("one", **url))
    until_signs_are_seen(redis, 1)
    trace.hold("work")
    run = cluster.submit(crew_of(import_module("forking").fork_and_work), inputs=trace.inputs)
    trace.reached("forked")
    trace.reached("work")
    doomed.signal(signal.SIGSTOP)
    [heir] = shell.workers(1, "forking.py", env=machine("two", **url))
    until_signs_are_seen(redis, 2)

    doomed.kill()

    assert trace.reached("work", times=2)["pid"] == heir.pid
    trace.release("work")
    assert run.wait(60).output == "done"


def test_a_pools_child_that_is_killed_loses_only_its_own_step(cluster, redis, shell, trace):
    Path("shop.py").write_text(PROJECT)
    env = machine("one", THEIR_BROKER=redis.url, C_FORCE_ROOT="1")
    pool = ("-P", "prefork", "-c", 2, "--without-mingle")
    worker = shell.spawn(*CELERY, "-A", "shop", "worker", *pool, env=env)
    runs = []
    for task in "ab":
        trace.hold(task)
        runs.append(cluster.submit(crew_of(functions.work, task), inputs=trace.inputs))
        trace.reached(task)
    child = trace.reached("a")["pid"]
    assert child != worker.pid

    os.kill(child, signal.SIGKILL)

    trace.reached("a", times=2)
    for task in "ab":
        trace.release(task)
    assert [run.wait(60).metrics["takeovers"] for run in runs] == [1, 0]


def test_with_no_broker_a_worker_that_is_started_again_takes_over_at_once(shell, trace):
    env = machine("one")
    [doomed] = shell.workers(1, CODE, env=env)
    trace.hold("job")
    with Client() as client:
        client.submit(crew_of(functions.work), inputs=trace.inputs)
        trace.reached("job")

        doomed.kill()
        [heir] = shell.workers(1, CODE, env=env)

        assert trace.reached("job", times=2)["pid"] == heir.pid


def test_the_setting_is_true_or_false(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_QUICK_TAKEOVER", "False")
    assert not Settings.load().quick_takeover
    monkeypatch.setenv("ORCHESTRATOR_QUICK_TAKEOVER", "never")
    with pytest.raises(UsageError, match="ORCHESTRATOR_QUICK_TAKEOVER: give true or false"):
        Settings.load()
