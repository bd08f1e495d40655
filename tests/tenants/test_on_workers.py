"""Tenants on real workers: turns, limits and erasure."""

import json

import pytest

from orchestrator import Budget, Client
from orchestrator.engine.run.depths import LEAST_CAPACITY
from orchestrator.engine.transport.broker import submits_key
from tests.support.waiting import until
from tests.tenants.teams import standing, start
from tests.tenants.test_apart import SECRET, tables_with

CODE = "tests.tenants.teams"
BACKLOG = 150


@pytest.fixture(params=["broker", "no broker"])
def served(request):
    if request.param == "broker":
        yield request.getfixturevalue("cluster")
    else:
        with Client() as client:
            yield client


def messages_in(redis):
    keys = redis.client.keys("orchestrator*")
    return sum(
        redis.client.llen(key) for key in keys if redis.client.type(key) in (b"list", "list")
    )


@pytest.mark.parametrize("crowd", ["acme", None])
def test_a_tenant_need_not_wait_for_anothers_backlog(served, shell, trace, crowd):
    shell.workers(1, CODE, "--concurrency", 2)
    trace.hold("a")
    inputs = {"name": "a", **trace.inputs}
    runs = [served.submit("job", inputs=inputs, tenant=crowd) for _ in range(BACKLOG)]
    trace.reached("a", 2)
    other = start(served, "job", "b", trace, "brix")

    trace.release("a")

    assert other.wait(60).output == "B"
    assert trace.order.index("b") < BACKLOG / 3
    assert {run.wait(60).output for run in runs} == {"A"} and len(trace.order) == BACKLOG + 1


def test_redis_holds_few_messages_and_priority_comes_first(cluster, redis, shell, trace):
    shell.workers(1, CODE, "--concurrency", 1)
    trace.hold("first")
    start(cluster, "job", "first", trace)
    trace.reached("first")
    inputs = {"name": "low", **trace.inputs}
    low = [cluster.submit("job", inputs=inputs, tenant=f"t{n}", priority="low") for n in range(60)]
    inputs = {"name": "high", **trace.inputs}
    high = [cluster.submit("job", inputs=inputs, tenant="acme", priority="high") for _ in range(60)]
    assert messages_in(redis) <= 2 * 32

    trace.release("first")

    assert {run.wait(60).status for run in (*high, *low)} == {"completed"}
    assert trace.order[:61].count("low") <= LEAST_CAPACITY


def test_max_running_holds_across_workers_and_a_kill(cluster, shell, trace):
    workers = {worker.pid: worker for worker in shell.workers(2, CODE)}
    cluster.set_tenant("acme", max_running=2)
    names = "abcdef"
    for name in names:
        trace.hold(name)
    runs = [start(cluster, "job", name, trace) for name in names]
    until(lambda: len(trace.order) == 2)
    first = set(trace.order)

    killed = workers[trace.notes()[0]["pid"]]
    killed.kill()
    until(lambda: first == {n["what"] for n in trace.notes() if n["pid"] != killed.pid}, "takeover")

    for done in range(1, 5):
        assert (len(set(trace.order)), standing(cluster)) == (done + 1, (2, 5 - done))
        trace.release(list(dict.fromkeys(trace.order))[done - 1])
        until(lambda done=done: len(set(trace.order)) == done + 2, "the next to be let in")
    for name in list(dict.fromkeys(trace.order))[4:]:
        trace.release(name)
    assert ({run.wait(60).status for run in runs}, standing(cluster)) == ({"completed"}, (0, 0))


def test_a_cap_is_exact_across_workers(cluster, shell):
    shell.workers(2, CODE)
    cluster.set_tenant("acme", budget=Budget(model_calls=23))
    runs = [cluster.submit("writer", inputs={"name": "a"}, tenant="acme") for _ in range(16)]
    runs.append(cluster.submit("writer", each=[{"name": "a"}] * 4, tenant="acme"))

    def made():
        [run.wait(60) for run in runs]
        return sum(len(run.ledger()) for run in runs), cluster.tenant("acme").usage.model_calls

    assert made() == (23, 23)
    cluster.set_tenant("acme", budget=Budget(model_calls=40))
    assert (made(), {run.status for run in runs}) == ((40, 40), {"completed"})


def test_trees_that_a_cap_has_paused_wait_their_turn(served, shell, trace):
    shell.workers(1, CODE)
    served.set_tenant("acme", max_running=1, budget=Budget(model_calls=0))
    inputs = [{"name": name, "depth": depth, **trace.inputs} for depth, name in enumerate("abc")]
    runs = [served.submit("essay", inputs=each, tenant="acme") for each in inputs]
    until(lambda: {run.status for run in runs} == {"paused"})
    for name in "abc":
        trace.hold(name)

    served.set_tenant("acme", budget=Budget(model_calls=6))

    for done in range(3):
        until(lambda done=done: len(trace.order) > done, "the next to be let in")
        assert (len(trace.order), standing(served)) == (done + 1, (1, 2 - done))
        trace.release(trace.order[-1])
    assert [run.wait(60).output for run in runs] == ["A", "B", "C"]


def test_erasure_leaves_no_text_in_any_table_or_in_redis(cluster, redis, shell, trace):
    shell.workers(1, CODE, "--concurrency", 2)
    cluster.run("diarist", inputs={"note": SECRET}, tenant="acme")
    trace.hold(SECRET)
    for _ in range(50):
        cluster.submit("job", inputs={"name": SECRET, **trace.inputs}, tenant="acme")
    trace.reached(SECRET, 2)
    # As a worker keeps a submit whose team it has yet to hear of.
    kept = {"team": "unknown", "task": SECRET, "run_id": "kept", "tenant": "acme"}
    redis.client.zadd(submits_key("default"), {json.dumps(kept): 1})

    assert cluster.erase("acme").runs == 51

    trace.release(SECRET)
    assert cluster.run("whose", tenant="brix").output == "brix"
    assert (tables_with(cluster, SECRET), len(trace.order)) == (set(), 2)
    redis.client.config_set("rdbcompression", "no")
    dumps = [redis.client.dump(key) or b"" for key in redis.client.scan_iter()]
    assert dumps and not [dump for dump in dumps if SECRET.encode() in dump]


def test_pause_and_resume_take_no_tree_past_the_gate(cluster, shell):
    shell.workers(1, CODE)
    cluster.set_tenant("acme", max_running=1, budget=Budget(model_calls=0))
    run = cluster.submit("writer", each=[{"name": "a"}] * 2, tenant="acme")
    assert run.wait(60).status == "paused"
    cluster.set_tenant("acme", max_running=0, budget=Budget(model_calls=10))

    run.pause()
    run.resume()

    until(lambda: "running" not in {child.status for child in run.children()})
    assert (run.status, cluster.tenant("acme").usage.model_calls) == ("pending", 0)
    cluster.set_tenant("acme", max_running=1)
    assert run.wait(60).status == "completed"
