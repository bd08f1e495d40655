"""A tree is one piece of work: its requests, budget, controls, forks and removal."""

import pytest

from orchestrator import (
    Agent,
    Budget,
    ConflictError,
    Crew,
    Deadline,
    RunError,
    RunNotFound,
    Task,
    UsageError,
    workflow,
)
from orchestrator.code import resolver
from orchestrator.store import tables
from orchestrator.testing import ScriptedModel, call
from tests.children.teams import (
    asker,
    do,
    fan,
    fan_of_fans,
    items,
    job,
    pay,
    payment,
    statuses,
    writer,
)
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

told = []


def tell(notification):
    told.append(notification.status)


def two_levels(client, team, trace, **options):
    inputs = {"team": team, "groups": [["a", "b"], ["c"]], **trace.inputs}
    return client.submit(fan_of_fans, inputs=inputs, **options)


def leaves(run):
    return [leaf for child in run.children() for leaf in child.children()]


def test_a_descendants_request_is_answered_through_any_run_above(database_url, client, trace):
    told.clear()
    run = two_levels(client, "asker", trace, notify=tell)
    result = run.wait()
    asked = {request.prompt[-2]: request for request in result.requests}
    a, b, c = leaves(run)
    assert (result.status, result.children, told) == ("waiting", {"waiting": 2}, ["waiting"])
    assert [asked[name].run_id for name in "abc"] == [a.id, b.id, c.id]
    assert [request.id for request in a.result().requests] == [asked["a"].id]
    assert {r.id for r in client.requests()} == {r.id for r in result.requests}
    with pytest.raises(UsageError, match="unknown request"):
        run.children()[1].answer(asked["a"].id, "not its child's")

    a.answer(asked["a"].id, "1")
    assert [run.status, *statuses(run)] == ["running", "running", "waiting"]
    assert not run.answer(asked["a"].id, "1")
    assert (run.wait().status, told) == ("waiting", ["waiting"])
    run.children()[0].answer(asked["b"].id, "2")
    run.answer(asked["c"].id, "3")

    assert run.wait().output == [["1", "2"], ["3"]]


def test_a_child_can_be_waited_for_and_signalled(client):
    listener = workflow(lambda ctx: ctx.receive("go"), name="listener")
    run = client.submit(listener, each=[{}, {}])
    assert run.wait().status == "waiting"

    first, second = run.children()
    first.signal("go", 1)

    assert client.get(first.id).wait().output == 1
    second.signal("go", 2)
    assert run.wait().output == [1, 2]


def test_a_childs_deadline_passes_while_nobody_attends(clocked):
    person = Agent("pat", kind="human", deadline=Deadline("1d", "nothing"))
    run = clocked.submit(workflow(lambda ctx: ctx.ask(person, "Well?"), name="ask"), each=[{}])
    assert run.wait().status == "waiting"

    clocked.advance("2d")

    assert run.wait().output == ["nothing"]


def test_a_tree_has_one_exact_budget(database_url, client):
    each = [{"name": str(n)} for n in range(12)]
    run = client.submit(writer, each=each, concurrency=5, budget=Budget(model_calls=7))

    paused = run.wait()
    assert (paused.status, paused.error.code) == ("paused", "BUDGET_EXCEEDED")
    assert (paused.usage.model_calls, len(run.ledger()), paused.children["paused"]) == (7, 7, 5)
    assert client.summaries()[0].usage == paused.usage
    assert run.children()[0].result().budget == Budget(model_calls=7)

    run.resume(budget=Budget(model_calls=24))

    assert (run.wait().status, run.result().usage.model_calls) == ("completed", 24)


def test_a_budget_that_comes_late_counts_what_the_tree_has_spent(client):
    @workflow
    def parent(ctx):
        ctx.ask(Agent("bob", model="echo"), "Hello")
        ctx.run(writer, inputs={"name": "a"})
        ctx.receive("go")
        ctx.run(writer, inputs={"name": "b"})

    run = client.submit(parent)
    run.wait()
    run.resume(budget=Budget(model_calls=4))
    run.signal("go")

    assert (run.wait().error.code, run.result().usage.model_calls) == ("BUDGET_EXCEEDED", 4)
    run.children()[1].resume(budget=Budget(model_calls=5))
    assert (run.status, run.wait().status) == ("running", "completed")


def test_a_pause_reaches_every_descendant(database_url, client, trace, background):
    for name in "abc":
        trace.hold(f"pay {name}")
    run = two_levels(client, "payment", trace)
    waiting = background(run.wait)
    for name in "abc":
        trace.reached(f"pay {name}")

    run.pause()
    assert {each.status for each in leaves(run)} == {"paused"}
    for name in "abc":
        trace.release(f"pay {name}")
    assert waiting.result(30).children == {"paused": 2}
    assert len(trace.order) == 3
    with pytest.raises(ConflictError, match="Resume that"):
        leaves(run)[0].resume()

    run.resume()
    assert (run.wait().status, len(trace.order)) == ("completed", 6)


def test_a_parent_shows_a_childs_pause_and_passes_nothing_down(client, trace):
    run = two_levels(client, "asker", trace)
    run.wait()
    a, b, c = leaves(run)

    a.pause()
    for request in run.wait().requests:
        run.answer(request.id, "yes")

    assert (run.wait().status, [a.status, b.status, c.status]) == (
        "paused",
        ["paused", "completed", "completed"],
    )
    a.resume()
    assert (run.status, run.wait().status) == ("running", "completed")


def test_a_cancelled_tree_is_cancelled_at_once(database_url, client, trace):
    run = two_levels(client, "asker", trace)
    request, *_ = run.wait().requests

    run.cancel()

    assert {each.status for each in client.list(children=True)} == {"cancelled"}
    assert {each.result().status for each in leaves(run)} == {"cancelled"}
    assert len(client.list(children=True, status="cancelled")) == 6
    assert (run.result().requests, client.requests()) == ([], [])
    assert (run.result().children, leaves(run)[0].result().requests) == ({"cancelled": 2}, [])
    with pytest.raises(ConflictError, match="withdrawn"):
        run.answer(request.id, "late")


def test_a_cancel_stops_children_at_work_and_starts_no_more(client, trace, background):
    trace.hold("pay a")
    run = client.submit(payment, each=items("ab", trace), concurrency=1)
    waiting = background(run.wait)
    trace.reached("pay a")

    run.cancel()
    assert len(waiting.result(30).unsettled) == 1
    trace.release("pay a")

    until(lambda: not run.result().unsettled)
    assert (trace.order, run.result().children) == (["pay a"], {"cancelled": 2})


def test_a_child_that_an_operator_cancelled_stays_so(client):
    run = client.submit(asker, each=[{"name": "a"}])
    run.wait()
    run.children()[0].cancel()
    assert "was cancelled, which is final" in run.wait().error.message

    run.resume()

    assert (run.wait().status, statuses(run)) == ("failed", ["cancelled"])


def test_resuming_a_failed_child_resumes_its_ancestors(database_url, client, trace):
    trace.break_("a"), trace.break_("c")
    run = two_levels(client, "job", trace)
    assert run.wait().status == "failed"
    a, _, c = leaves(run)

    trace.mend("a"), trace.mend("c"), trace.hold("a")
    a.resume()
    assert [run.status, *statuses(run)] == ["running", "running", "failed"]
    trace.release("a")
    assert run.wait().children == {"completed": 1, "failed": 1}
    c.resume()

    assert run.wait().output == [["A", "B"], ["C"]]


def test_a_child_whose_failure_was_handled_is_not_resumed(client, trace):
    trace.break_("card")

    @workflow
    def parent(ctx, trace):
        try:
            ctx.run(job, inputs=items(["card"], trace)[0])
        except RunError:
            ctx.receive("paid by bank")

    run = client.submit(parent, inputs=trace.inputs)
    run.wait()

    with pytest.raises(ConflictError, match="has gone on without it"):
        run.children()[0].resume()


def rows_left(client):
    def count(tx):
        found = {
            table.name: tx.execute(table.select()).all() for table in tables.metadata.sorted_tables
        }
        return [name for name, rows in found.items() if rows]

    return client._backend.query(count)


@pytest.mark.parametrize("how", ["delete", "prune"])
def test_a_tree_is_removed_as_a_whole(database_url, client, trace, how):
    run = two_levels(client, "payment", trace)
    run.wait()
    leaf = leaves(run)[0]
    with pytest.raises(ConflictError, match=f"part of run '{run.id}'"):
        leaf.delete()

    assert run.delete() is None if how == "delete" else client.prune(0) == 1

    with pytest.raises(RunNotFound):
        leaf.result()
    assert rows_left(client) == []


def test_prune_keeps_the_ended_children_of_a_tree_that_goes_on(client):
    run = client.submit(asker, each=[{"name": "a"}, {"name": "b"}])
    run.answer(run.wait().requests[0].id, "yes")
    run.wait()

    assert (client.prune(0), len(run.children())) == (0, 2)


def test_a_fork_keeps_finished_children_and_owns_none(database_url, client, trace):
    trace.break_("b")
    run = client.submit(fan, inputs={"team": "job", "names": list("abc"), **trace.inputs})
    run.wait()
    trace.mend("b")

    fork = run.fork()

    assert (fork.wait().output, sorted(trace.order)) == (list("ABC"), list("abbc"))
    assert (len(fork.children()), statuses(run)) == (1, ["completed", "failed", "completed"])
    run.delete()
    assert fork.fork().wait().output == list("ABC")
    assert fork.fork(at=1).wait().output == list("ABC")
    assert len(trace.order) == 7


def test_a_fork_of_a_batch_has_its_items(client, trace):
    run = client.submit(job, each=items("ab", trace))
    run.wait()

    assert (run.fork().wait().output, len(trace.order)) == (["A", "B"], 2)
    assert (run.fork(at=1).wait().output, len(trace.order)) == (["A", "B"], 4)


def test_a_fork_counts_the_once_calls_of_descendants_that_it_would_make_anew(client, trace):
    trace.break_("c")
    run = two_levels(client, "payment", trace)
    run.wait()

    with pytest.raises(ConflictError) as refused:
        run.fork()

    assert refused.value.code == "FORK_REPEATS_EFFECTS"
    assert [each["arguments"] for each in refused.value.details["calls"]] == ['{"name": "c"}']


def test_a_fork_counts_what_a_fork_of_a_child_has_paid(database_url, client, trace):
    @workflow(max_retries=0)
    def check_and_pay(ctx, name: str, trace: str):
        return ctx.call(do, name), ctx.call(pay, name)

    trace.break_("a")
    run = client.submit(check_and_pay, each=items("a", trace))
    run.wait()
    trace.mend("a")
    assert run.children()[0].fork().wait().status == "completed"

    with pytest.raises(ConflictError, match=r'pay \{"name": "a"'):
        run.fork()


def hand_over(name: str, ctx) -> str:
    return ctx.run(payment, inputs={"name": name, **ctx.inputs}).output


@pytest.mark.parametrize("first", ["hand_over", "pay"])
@pytest.mark.parametrize("second", ["hand_over", "pay"])
def test_a_childs_once_call_counts_for_the_task_that_started_it(
    database_url, client, trace, first, second
):
    with ScriptedModel(call(first, name="a"), call(second, name="a"), "Done") as model:
        agent = Agent("ann", model=model, tools=[hand_over, pay])
        crew = Crew("c", agents=[agent], tasks=[Task("t", "Pay", agent="ann")])
        run = client.submit(crew, inputs=trace.inputs)

        [request] = run.wait().requests
        assert "has been made already" in request.prompt
        run.reject(request.id)

        assert (run.wait().output, trace.order.count("pay a")) == ("Done", 1)


def test_the_children_of_one_function_may_make_the_same_once_call(database_url, client, trace):
    @workflow
    def parent(ctx, trace):
        ctx.call(pay, "a")
        ctx.map(payment, items("aa", trace))
        ctx.run(payment, inputs=items("a", trace)[0])
        ctx.call(pay, "a")

    assert client.run(parent, inputs=trace.inputs).status == "completed"
    assert trace.order.count("pay a") == 5


def test_a_new_process_replays_the_parent_to_find_a_childs_lambda(client):
    @workflow
    def parent(ctx):
        inner = workflow(lambda ctx: f"inner {ctx.receive('go')}", name="same")
        middle = workflow(lambda ctx: f"middle {ctx.run(inner).output}", name="same")
        return ctx.run(middle).output

    run = client.submit(parent)
    run.wait()
    resolver._of_batches.clear()
    leaves(run)[0].signal("go", 1)

    assert run.wait().output == "middle inner 1"


def test_a_childs_callbacks_are_delivered(client, trace):
    crew = Crew(
        "c",
        agents=[Agent("ann", policy=lambda ctx: "done")],
        tasks=[Task("t", "Do", agent="ann")],
        task_callback=lambda output, ctx: do("called", ctx),
    )

    client.run(crew, each=[trace.inputs] * 2)

    assert trace.order == ["called", "called"]
