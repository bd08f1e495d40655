"""`max_running`, with no broker."""

import pytest
import sqlalchemy as sa

from orchestrator import Budget, Client, UsageError, WaitTimeout, workflow
from orchestrator.store import gates
from orchestrator.store.tenant_tables import tenant_days
from tests.children.teams import items
from tests.support.waiting import until
from tests.tenants.teams import job, standing, start, waiter, whose, writer

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


@pytest.fixture
def busy(client, trace, background):
    """acme may have one run at work, and `a` is that run until it is released."""
    client.set_tenant("acme", max_running=1)
    trace.hold("a")
    background(start(client, job, "a", trace).wait)
    trace.reached("a")


def at_the_gate(client, run, background):
    waiting = background(run.wait)
    until(lambda: client._backend.row(run.id).gate == "waiting", f"{run.id} to reach the gate")
    assert run.status == "pending"
    return waiting


def test_runs_are_let_in_by_priority_and_then_by_age(database_url, client, trace, busy, background):
    options = {"b": {}, "c": {}, "d": {"priority": "high"}}
    runs = [start(client, job, name, trace, **more) for name, more in options.items()]
    waits = [at_the_gate(client, run, background) for run in runs]
    assert start(client, job, "x", trace, "brix").wait().output == "X"
    assert standing(client) == (1, 3)

    trace.release("a")

    assert [wait.result(60).output for wait in waits] == ["B", "C", "D"]
    assert (trace.order, standing(client)) == (["a", "x", "d", "b", "c"], (0, 0))


def test_a_run_that_waits_gives_up_its_place_and_takes_it_back_at_once(client, trace, background):
    client.set_tenant("acme", max_running=1)
    first = start(client, waiter, "w", trace)
    assert first.wait().status == "waiting"
    trace.hold("a")
    background(start(client, job, "a", trace).wait)
    trace.reached("a")

    first.signal("go")

    assert first.wait().output == "W"
    trace.release("a")


def test_a_sleeping_run_gives_up_its_place(client, trace, background):
    client.set_tenant("acme", max_running=1)
    asleep = client.submit(workflow(lambda ctx: ctx.sleep("3d"), name="nap"), tenant="acme")
    background(asleep.wait)
    until(lambda: list(asleep.events(types="wait:started")))

    assert start(client, job, "a", trace).wait(60).output == "A"
    asleep.cancel()


def test_a_tree_takes_one_place(client, trace):
    client.set_tenant("acme", max_running=1)

    result = client.run(job, each=items("abc", trace), tenant="acme")

    assert (result.output, result.tenant) == (["A", "B", "C"], "acme")
    assert {run.tenant for run in client.summaries(children=True)} == {"acme"}


@pytest.mark.parametrize("way", ["pause and resume", "fork", "resume after failure"])
def test_no_other_way_in_passes_the_gate(client, trace, background, request, way):
    trace.break_("b")
    run = start(client, job, "b", trace)
    if way == "pause and resume":
        run.pause()
    else:
        assert run.wait().status == "failed"
    trace.mend("b")
    request.getfixturevalue("busy")
    before = trace.order

    run = run.fork() if way == "fork" else run.resume() or run

    waiting = at_the_gate(client, run, background)
    assert trace.order == before
    trace.release("a")
    assert (waiting.result(60).output, run.result().tenant) == ("B", "acme")


@pytest.mark.parametrize("leave", ["cancel", "pause"])
def test_a_run_that_leaves_the_line_holds_up_no_other(client, trace, busy, background, leave):
    first, second = (start(client, job, name, trace) for name in "bc")
    at_the_gate(client, first, background)
    waiting = at_the_gate(client, second, background)

    getattr(first, leave)()
    trace.release("a")

    assert (waiting.result(60).output, trace.order) == ("C", ["a", "c"])


def test_a_run_that_was_left_in_line_takes_no_place(client, trace, busy, background, monkeypatch):
    monkeypatch.setattr(gates, "CALL_SECONDS", 0.1)
    with Client() as other, pytest.raises(WaitTimeout):
        start(other, job, "b", trace).wait(0.01)
    assert client._backend.row("b").gate == "waiting"
    waiting = at_the_gate(client, start(client, job, "c", trace), background)

    trace.release("a")

    assert (waiting.result(60).output, client.get("b").status) == ("C", "pending")
    assert client.get("b").wait(60).output == "B"


def test_a_capped_run_that_nobody_waits_for_takes_no_place(client, trace, background):
    client.set_tenant("acme", max_running=1, budget=Budget(model_calls=1), per="day")
    capped = client.submit(writer, inputs={"name": "a"}, tenant="acme")
    assert capped.wait().status == "paused"
    trace.hold("x")
    background(start(client, job, "x", trace, "brix").wait)
    trace.reached("x")

    a_day_passes = sa.update(tenant_days).values(day=tenant_days.c.day - 1)
    client._backend.database.write(lambda tx: tx.execute(a_day_passes))
    until(lambda: capped.status != "paused")

    assert client.submit(whose, tenant="acme").wait(60).output == "acme"
    assert capped.wait(60).status == "completed"
    trace.release("x")


@pytest.mark.parametrize("limit", [2, None])
def test_raising_the_limit_lets_runs_in(client, trace, busy, background, limit):
    waiting = at_the_gate(client, start(client, job, "b", trace), background)

    client.set_tenant("acme", max_running=limit)

    assert waiting.result(60).output == "B"
    trace.release("a")


def test_the_default_covers_each_tenant_without_limits_and_no_other_run(client, background):
    client.set_tenant("*", max_running=0)
    client.set_tenant("vip", max_running=5)

    assert [client.run(whose, tenant=name).output for name in ("vip", None)] == ["vip", None]
    waiting = at_the_gate(client, client.submit(whose, tenant="acme"), background)
    listed = [(each.name, each.max_running, each.has_own_limits) for each in client.tenants()]
    assert listed == [("acme", 0, False), ("vip", 5, True)]
    client.set_tenant("*", max_running=1)
    assert waiting.result(60).output == "acme"


def test_tenants_are_listed_by_pages(database_url, client):
    client.set_tenant("c", max_running=1)
    for name in "bab":
        client.submit(whose, tenant=name)

    first = client.tenants(limit=2)

    assert [(each.name, each.pending) for each in first] == [("a", 1), ("b", 2)]
    assert [each.name for each in client.tenants(limit=2, after="b")] == ["c"]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda client: client.set_tenant("acme", max_running=-1), "Give 0 to"),
        (lambda client: client.set_tenant("acme", max_running=True), "Give 0 to"),
        (lambda client: client.set_tenant("acme", budget=20), "not a budget"),
        (lambda client: client.set_tenant("acme", per="week"), "Valid: day, month"),
        (lambda client: client.set_tenant("acme", per="day"), "this tenant has none"),
        (lambda client: client.set_tenant("acme", max_runs=1), "Did you mean 'max_running'"),
        (lambda client: client.submit(whose, tenant=""), "the tenant"),
        (lambda client: client.submit(whose, tenant=7), "give text"),
        (lambda client: client.submit(whose, tenant="*"), "Name one"),
        (lambda client: client.list(tenant=""), "the tenant"),
        (lambda client: client.erase(""), "the tenant"),
        (lambda client: client.erase(None), "give text"),
        (lambda client: client.erase("*"), "Name one"),
        (lambda client: client.forget("a\0b"), "no memory scope"),
    ],
)
def test_a_mistake_is_refused_and_stores_nothing(client, mistake, words):
    with pytest.raises(UsageError, match=words):
        mistake(client)

    assert (client.tenants(), client.list()) == ([], [])
