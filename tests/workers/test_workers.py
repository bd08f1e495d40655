"""Real Celery workers on Redis and PostgreSQL, and real signals."""

import re
import signal
from datetime import UTC, datetime
from pathlib import Path

import pytest
from redis import Redis

from orchestrator import Client
from orchestrator.engine.transport.redis_news import CHANNEL
from tests.support import functions
from tests.support.processes import CODE
from tests.support.provider import Hang, call
from tests.support.servers import Postgres
from tests.support.teams import (
    crew_of,
    lambda_chat,
    model_crew,
    relay_crew,
    traced_chat,
    traced_crew,
)
from tests.support.waiting import until

LEASE = 3


def holder_first(workers, note):
    return sorted(workers, key=lambda worker: worker.pid != note["pid"])


def tasks_run(worker, name):
    return len(re.findall(rf"Task orchestrator\.{name}\[.*\] succeeded", worker.stderr))


def test_another_worker_finishes_after_sigkill_and_repeats_only_the_call_in_flight(
    cluster, shell, provider, trace
):
    Path("team.yaml").write_text("kind: chat\nname: c\nmodel: openai:x\nagents: {a: }")
    workers = shell.workers(2, CODE, "team.yaml")
    provider.script(call("act", name="pay"), in_flight := Hang(), "Paid")
    run = cluster.submit(model_crew(functions.act), inputs=trace.inputs)
    until(in_flight.reached.is_set)
    holder, _ = holder_first(workers, trace.reached("pay"))

    holder.kill()
    killed_at = datetime.now(UTC)
    result = run.wait(timeout=60)

    assert (result.output, result.tasks["job"].attempts) == ("Paid", 1)
    assert (result.updated_at - killed_at).total_seconds() <= LEASE + 3
    assert trace.order == ["pay"]
    _, cut_off, repeated = provider.requests
    assert repeated.body == cut_off.body
    assert [event.data.kind for event in run.events(types="call:repeated")] == ["model"]


def test_a_chat_killed_in_a_turn_goes_on_from_that_turn(cluster, shell, trace):
    workers = shell.workers(2, CODE)
    trace.hold("turn 3")
    run = cluster.submit(traced_chat, "Go", inputs=trace.inputs)

    holder_first(workers, trace.reached("turn 3"))[0].kill()
    trace.release("turn 3")

    assert [m.content for m in run.wait(60).messages[1:]] == [
        "ann 1",
        "bob 2",
        "ann 3",
        "bob 4",
        "ann 5",
    ]
    assert trace.order == ["turn 1", "turn 2", "turn 3", "turn 3", "turn 4", "turn 5"]


def test_each_turn_and_each_crew_task_is_one_celery_task(cluster, shell, trace):
    [worker] = shell.workers(1, CODE, "--log-level", "debug")

    cluster.run(traced_chat, "Go", inputs=trace.inputs)
    cluster.run(traced_crew, inputs=trace.inputs)
    worker.signal(signal.SIGTERM)

    worker.finish()
    assert (tasks_run(worker, "step"), tasks_run(worker, "coordinate")) == (5 + 3, 2)


def test_a_step_that_hangs_keeps_neither_the_only_slot_nor_the_worker(cluster, shell, trace):
    [worker] = shell.workers(1, CODE, "--concurrency", "1")
    trace.hold("job")

    hanging = crew_of(functions.work, step_timeout=0.2, max_retries=0)
    assert cluster.submit(hanging, inputs=trace.inputs).wait().error.code == "CREW_TIMEOUT"
    assert cluster.run(traced_crew, inputs=trace.inputs).status == "completed"

    worker.signal(signal.SIGTERM)
    worker.finish()


def test_coordinate_messages_alone_drive_a_run(cluster, shell, trace):
    Path("by_message.py").write_text(
        "from orchestrator.engine.step import endings\n"
        "endings.advance = lambda engine, run: run.wake()\n"
    )
    [worker] = shell.workers(1, CODE, "by_message.py", "--log-level", "debug")

    result = cluster.run(traced_crew, inputs=trace.inputs)
    worker.signal(signal.SIGTERM)

    worker.finish()
    assert result.output == "c after ['a', 'b']"
    assert (tasks_run(worker, "step"), tasks_run(worker, "coordinate")) == (3, 1 + 3)


def test_a_worker_that_wakes_after_its_lease_is_fenced(cluster, shell, trace):
    workers = shell.workers(2, CODE)
    trace.hold("between")
    run = cluster.submit(crew_of(functions.act_twice), inputs=trace.inputs)
    sleeper, other = holder_first(workers, trace.reached("between"))

    sleeper.signal(signal.SIGSTOP)
    trace.reached("between", times=2)
    trace.release("between")
    result = run.wait(60)
    sleeper.signal(signal.SIGCONT)

    sleeper.until_it_says("taken over")
    assert [note["pid"] for note in trace.notes("second")] == [other.pid]
    assert run.result() == result


def test_sigterm_hands_steps_back_without_spending_an_attempt(cluster, shell, trace):
    [leaving] = shell.workers(1, CODE, env={"ORCHESTRATOR_GRACE_SECONDS": "5"})
    trace.hold("first")
    trace.hold("stuck")
    polite = cluster.submit(crew_of(functions.act_twice), inputs=trace.inputs)
    stuck = cluster.submit(crew_of(functions.work, "stuck"), inputs=trace.inputs)
    trace.reached("first")
    trace.reached("stuck")

    leaving.signal(signal.SIGTERM)
    leaving.until_it_says("is stopping")
    trace.release("first")
    leaving.finish()

    assert trace.notes("second") == []
    trace.release("stuck")
    shell.workers(1, CODE)
    for result in (polite.wait(60), stuck.wait(60)):
        assert (result.status, result.metrics["retries"], result.metrics["takeovers"]) == (
            "completed",
            0,
            0,
        )
    assert len(trace.notes("first")) == 1


def test_a_submit_while_redis_is_down_is_carried_out_when_it_is_back(cluster, shell, redis, trace):
    [worker] = shell.workers(1, CODE)
    redis.stop()

    run = cluster.submit(traced_crew, inputs=trace.inputs)
    redis.start()

    assert run.wait(60).status == "completed"
    assert (worker.code, trace.order) == (None, ["a", "b", "c"])


def test_a_result_in_hand_outlasts_a_database_outage(redis, shell, trace, monkeypatch, request):
    postgres = Postgres()
    request.addfinalizer(postgres.remove)
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", postgres.url())
    monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", redis.url)
    [worker] = shell.workers(1, CODE)
    trace.hold("b")
    run = Client().submit(traced_crew, inputs=trace.inputs)
    trace.reached("b")

    postgres.stop()
    trace.release("b")
    worker.until_it_says("heartbeat failed")
    postgres.start()

    assert run.wait(60).status == "completed"
    assert trace.order == ["a", "b", "c"]


def test_a_step_goes_to_the_worker_with_its_code_and_pauses_if_there_is_none(cluster, shell, trace):
    shell.workers(1)
    run = cluster.submit(traced_crew, inputs=trace.inputs)

    paused = run.wait(60)
    shell.workers(1, CODE)
    until(lambda: run.status != "paused", "the run to go on by itself")

    assert (paused.status, paused.error.code) == ("paused", "CODE_NOT_FOUND")
    assert "tests.support.functions:work" in paused.error.message
    assert [task.attempts for task in run.wait(60).tasks.values()] == [1, 1, 1]


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_with_no_broker_a_worker_serves_the_database_but_not_local_runs(database_url, shell, trace):
    client = Client()
    local = client.submit(lambda_chat, "Go", inputs=trace.inputs)
    [worker] = shell.workers(1, CODE)

    run = client.submit(traced_crew, inputs=trace.inputs)
    until(lambda: run.status == "completed")
    worker.signal(signal.SIGINT)

    worker.finish()
    assert {note["pid"] for note in trace.notes()} == {worker.pid}
    assert local.status == "pending"
    assert local.wait().status == "completed"


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_step_that_kills_five_workers_fails_its_run(client, shell, trace):
    run = client.submit(crew_of(functions.kill_process, max_retries=0), inputs=trace.inputs)

    for _ in range(5):
        shell.run("wait", run.id, code=9)
    shell.run("wait", run.id, code=1)

    assert run.result().tasks["job"].cause.code == "WORKER_LOST"
    assert len(trace.notes("killing")) == 5


def test_kills_in_a_delegation_chain_and_a_second_review_change_nothing(cluster, shell, trace):
    workers = shell.workers(3, CODE)
    clean = cluster.run(relay_crew, inputs=trace.inputs).tasks["job"]
    clean_order = trace.order
    (trace.folder / "notes").unlink()
    moments = ("c works", "review 2")
    for moment in moments:
        trace.hold(moment)

    run = cluster.submit(relay_crew, inputs=trace.inputs)
    for moment in moments:
        holder_first(workers, trace.reached(moment))[0].kill()
        trace.release(moment)

    result = run.wait(60)
    times = {"started_at", "ended_at"}
    assert result.tasks["job"].model_dump(exclude=times) == clean.model_dump(exclude=times)
    assert (clean.delegation_chain, result.metrics["takeovers"]) == (list("abcd"), 2)
    assert sorted(trace.order) == sorted([*clean_order, *moments])


def test_a_waiter_is_woken_through_the_broker(
    cluster, shell, trace, redis, background, monkeypatch
):
    monkeypatch.setattr("orchestrator.client.hub.LOOK_SECONDS", 3600)
    shell.workers(1, CODE)
    trace.hold("c")
    waiting = background(cluster.submit(traced_crew, inputs=trace.inputs).wait)
    trace.reached("c")
    with Redis.from_url(redis.url) as broker:
        until(lambda: broker.pubsub_numsub(CHANNEL)[0][1], "the waiter to subscribe")

    trace.release("c")

    assert waiting.result(120).status == "completed"
