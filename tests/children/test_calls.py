"""`ctx.run` and `ctx.map`: what they give, what they refuse, and what a retry does with them."""

import asyncio
import threading
from datetime import date

import pytest

from orchestrator import Agent, Client, Crew, GroupChat, RunError, StepError, Task, tool, workflow
from orchestrator.core import children
from orchestrator.testing import Crashed, ScriptedModel, call
from tests.children.teams import do, fan, items, job, pay, statuses, writer
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


@workflow
def square(n: int) -> int:
    return n * n


def one(name, trace):
    return items([name], trace)[0]


def test_a_child_gives_its_result_and_is_a_run_of_its_own(database_url, client):
    seen = []

    @workflow
    def today(ctx) -> date:
        seen.append(ctx.labels)
        return date(2030, 1, 31)

    @workflow
    def parent(ctx):
        seen.append(ctx.run(today, labels={"part": "one"}))

    run = client.submit(parent, labels={"customer": "acme"})
    result, [child] = run.wait(), run.children()

    assert (result.status, result.children) == ("completed", {"completed": 1})
    assert seen[0] == {"customer": "acme", "part": "one"}
    assert (seen[-1].run_id, seen[-1].output_as(date)) == (child.id, date(2030, 1, 31))
    assert (child.result().parent_run_id, result.parent_run_id) == (run.id, None)
    assert [each.id for each in client.list()] == [run.id]
    assert {each.id for each in client.list(children=True)} == {run.id, child.id}
    assert [each.id for each in client.list(parent=run.id)] == [child.id]


@pytest.mark.parametrize("count", [0, 1, 130])
def test_map_gives_results_in_the_order_of_the_items(database_url, client, count):
    starts = []

    @workflow
    async def parent(ctx):
        starts.append(1)
        results = await ctx.map(square, ({"n": n} for n in range(count)), concurrency=120)
        return [result.output for result in results]

    run = client.submit(parent)

    assert run.wait().output == [n * n for n in range(count)]
    assert len(starts) <= 2
    assert [child.result().output for child in run.children(limit=3)] == [0, 1, 4][:count]


def test_children_come_in_pages(client):
    run = client.submit(square, each=[{"n": n} for n in range(5)])
    run.wait()

    first = run.children(limit=2)
    rest = run.children(after=first[-1].id, status="completed")

    assert [child.result().output for child in first + rest] == [0, 1, 4, 9, 16]
    assert run.children(status="failed") == []


def test_no_more_than_the_concurrency_are_at_work(client, trace, background):
    for name in "abcd":
        trace.hold(name)
    inputs = {"team": "job", "names": list("abcd"), "concurrency": 2, **trace.inputs}
    run = client.submit(fan, inputs=inputs)
    waiting = background(run.wait)

    trace.reached("a"), trace.reached("b")
    assert run.result().children == {"pending": 2, "running": 2}
    trace.release("b")
    trace.reached("c")
    assert run.result().children == {"pending": 1, "running": 2, "completed": 1}
    for name in "acd":
        trace.release(name)

    assert waiting.result(30).output == list("ABCD")


def test_a_sleeping_child_gives_up_its_place(clocked):
    @workflow
    def nap(ctx, n: int):
        ctx.sleep("3d")
        return n

    result = clocked.run(nap, each=[{"n": n} for n in range(4)], concurrency=1)

    assert result.output == [0, 1, 2, 3]
    assert (result.ended_at - result.created_at).days == 3


def test_a_task_as_text_makes_a_crews_task(client):
    crew = Crew("helper", agents=[Agent("ann", policy=lambda ctx: ctx.task.description)])

    result = client.run(workflow(lambda ctx: [r.output for r in ctx.map(crew, ["a {b}", "c"])]))

    assert result.output == ["a {b}", "c"]


def test_a_resume_tries_only_the_children_that_failed(database_url, client, trace):
    trace.break_("b"), trace.break_("d")
    run = client.submit(fan, inputs={"team": "payment", "names": list("abcd"), **trace.inputs})

    failed = run.wait()
    assert (failed.error.code, failed.children) == ("CHILD_FAILED", {"completed": 2, "failed": 2})
    assert "2 of 4 runs of payment" in failed.error.message
    assert "b is broken" in failed.error.message
    assert failed.metrics["retries"] == 0

    trace.mend("b"), trace.mend("d")
    run.resume()

    assert run.wait().output == [f"paid {name}, {name.upper()}" for name in "abcd"]
    assert sorted(trace.order) == [*"abbcdd", *(f"pay {name}" for name in "abcd")]
    assert len(run.children()) == 4


def test_allowed_failures_stand(client, trace):
    trace.break_("b"), trace.break_("after")

    @workflow(max_retries=0)
    def parent(ctx, trace):
        results = ctx.map(job, items("ab", trace), allow_failures=True)
        ctx.call(do, "after")
        return [[result.status, result.error and result.error.code] for result in results]

    run = client.submit(parent, inputs=trace.inputs)
    assert run.wait().status == "failed"
    trace.mend("b"), trace.mend("after")
    run.resume()

    assert run.wait().output == [["completed", None], ["failed", "TOOL_FAILED"]]
    assert trace.order.count("b") == 1


@pytest.mark.parametrize("in_a_tool", [False, True])
def test_a_failure_that_was_acted_on_is_never_tried_again(client, trace, in_a_tool):
    trace.break_("card"), trace.break_("bank")

    def checkout(ctx, trace):
        try:
            return ctx.run(job, inputs=one("card", trace)).output
        except RunError as error:
            return f"{error.result.status}, then {ctx.call(do, 'bank')}"

    def outer(ctx, trace):
        return ctx.call(checkout, trace)

    parent = workflow(outer if in_a_tool else checkout, max_retries=0)
    run = client.submit(parent, inputs=trace.inputs)
    assert run.wait().status == "failed"
    trace.mend("card"), trace.mend("bank")
    run.resume()

    assert (run.wait().output, trace.order) == ("failed, then BANK", ["card", "bank", "bank"])


def test_an_error_raised_for_a_childs_failure_spends_no_retry(client, trace):
    trace.break_("a")

    @workflow
    def parent(ctx, trace):
        try:
            return ctx.run(job, inputs=one("a", trace)).output
        except RunError as error:
            raise ValueError("no luck") from error

    run = client.submit(parent, inputs=trace.inputs)
    assert (run.wait().status, trace.order) == ("failed", ["a"])
    trace.mend("a")
    run.resume()

    assert run.wait().output == "A"


def test_the_loser_of_a_race_is_cancelled_before_the_next_call(database_url, client, trace):
    trace.hold("slow")
    seen = []

    @workflow
    async def race(ctx, trace):
        slow = ctx.run(job, inputs=one("slow", trace))
        await asyncio.wait([slow, ctx.receive("enough")], return_when=asyncio.FIRST_COMPLETED)
        slow.cancel()
        await ctx.call(look)

    def look():
        with Client() as own:
            seen.extend(statuses(own.get("r")))

    run = client.submit(race, inputs=trace.inputs, run_id="r")
    threading.Thread(target=lambda: trace.reached("slow") and run.signal("enough")).start()

    assert (run.wait().children, seen) == ({"cancelled": 1}, ["cancelled"])
    trace.release("slow")


def test_children_that_a_failure_cancelled_go_on_where_they_were(database_url, client, trace):
    trace.break_("a"), trace.hold("a")
    reviewed = Crew(
        "reviewed",
        agents=[Agent("ann", policy=lambda ctx: ctx.call(pay, "b"))],
        tasks=[Task("pay", "Pay", agent="ann", human_input=True)],
    )

    @workflow
    async def parent(ctx, trace):
        async def child(team, inputs):
            return (await ctx.run(team, inputs=inputs)).output

        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(child(job, one("a", trace))),
                group.create_task(child(reviewed, {"trace": trace})),
            ]
        return [task.result() for task in tasks]

    run = client.submit(parent, inputs=trace.inputs)
    threading.Thread(
        target=lambda: until(lambda: run.result().requests) and trace.release("a")
    ).start()
    failed = run.wait()
    assert (failed.status, failed.requests) == ("failed", [])
    assert statuses(run) == ["failed", "cancelled"]

    trace.mend("a")
    run.resume()
    [request] = run.wait().requests
    run.approve(request.id)

    assert (run.wait().output, trace.order.count("pay b")) == (["A", "paid b"], 1)
    assert run.children()[1].result().tasks["pay"].status == "completed"


def test_a_retry_of_the_parent_leaves_its_children_at_work(client, trace):
    trace.hold("a")

    def flaky(ctx):
        trace.reached("a")
        if ctx.attempt == 1:
            raise RuntimeError("once")
        trace.release("a")

    @workflow
    async def parent(ctx, trace):
        await asyncio.gather(ctx.run(job, inputs=one("a", trace)), ctx.call(flaky))

    run = client.submit(parent, inputs=trace.inputs)

    assert (run.wait().status, trace.order) == ("completed", ["a"])
    assert not list(run.children()[0].events(types="run:cancelled"))


def test_a_child_is_matched_by_what_it_was_asked_and_not_by_its_definition(client):
    version = {"text": "old", "n": 1}

    @workflow
    def parent(ctx):
        text = version["text"]
        child = workflow(lambda n: text, name="child", description=text)
        output = ctx.run(child, inputs={"n": version["n"]}).output
        ctx.receive("go")
        return output

    run = client.submit(parent)
    run.wait()
    version.update(text="new", n=2)
    run.signal("go")
    paused = run.wait()
    assert paused.error.code == "REPLAY_MISMATCH"
    assert "a child run of child" in paused.error.message
    version.update(n=1)
    run.resume()

    assert (run.wait().output, len(run.children())) == ("old", 1)


def test_inputs_are_taken_as_they_were_at_the_call(client):
    @workflow
    async def parent(ctx):
        inputs, futures = {}, []
        for inputs["n"] in range(4):
            futures.append(ctx.run(square, inputs=inputs))
        return [result.output for result in await asyncio.gather(*futures)]

    assert client.run(parent).output == [0, 1, 4, 9]


def test_a_tool_hands_work_to_a_child(client):
    def research(topic: str, ctx) -> str:
        return ctx.run(GroupChat("sub", agents=[Agent("sam")], max_rounds=1), topic).output

    with ScriptedModel(call("research", topic="bees"), "They dance", "Done") as model:
        lead = GroupChat("lead", agents=[Agent("ann", tools=[research])], model=model, max_rounds=1)
        result = client.run(lead, "Go")

    assert (result.output, result.usage.model_calls) == ("Done", 3)
    assert {name: used.model_calls for name, used in result.usage_by_agent.items()} == {
        "ann": 2,
        "sam": 1,
    }


def test_a_dry_run_has_dry_children(client):
    real = writer.with_model("openai:gpt-5.4-mini")
    parent = workflow(lambda ctx: ctx.run(real, inputs={"name": "x"}).status, name="parent")

    assert client.run(parent.with_model("echo")).output == "completed"


@pytest.mark.parametrize(
    ("start", "code", "said"),
    [
        (lambda ctx: ctx.run(square), "MISSING_INPUT", "the input 'n'"),
        (lambda ctx: ctx.map(square, [{"n": 1}, {"n": "x"}]), "INVALID_INPUT", "items.1"),
        (lambda ctx: ctx.run("nobody"), "TEAM_NOT_FOUND", "nobody"),
        (lambda ctx: ctx.run(Agent("ann")), "INVALID_USAGE", "ctx.ask takes an agent"),
        (lambda ctx: ctx.run(square, budget=1), "INVALID_USAGE", "Give that to its root"),
        (lambda ctx: ctx.run(square, input={}), "INVALID_USAGE", "Did you mean 'inputs'"),
        (lambda ctx: ctx.map(square, "abc"), "INVALID_USAGE", "a list of items"),
        (lambda ctx: ctx.map(square, [1]), "INVALID_USAGE", "item 0 is a int"),
        (lambda ctx: ctx.map(square, [], concurrency=0), "INVALID_USAGE", "Give 1 to 10,000"),
        (lambda ctx: ctx.map(square, iter(dict, 1)), "TOO_MANY_ITEMS", "over 100,000"),
    ],
)
def test_a_bad_call_starts_nothing(client, start, code, said):
    run = client.submit(workflow(start, name="parent"))

    error = run.wait().error

    assert (error.code, said in error.message, run.children()) == (code, True, [])


def test_a_refusal_that_was_caught_is_the_same_on_replay_and_is_checked_again_on_resume(client):
    inputs = {}

    @workflow
    def parent(ctx):
        try:
            ctx.run(square)
        except StepError as error:
            code = error.code
        ctx.receive("go")
        return [code, ctx.run(square, inputs=inputs).output]

    run = client.submit(parent)
    run.wait()
    run.signal("go")
    assert run.wait().error.code == "MISSING_INPUT"
    inputs["n"] = 3
    run.resume()

    assert run.wait().output == ["MISSING_INPUT", 9]


def test_a_team_that_runs_itself_stops_at_the_limit(client):
    @workflow
    def deeper(ctx):
        ctx.run(deeper)

    run = client.submit(deeper)

    assert "TOO_DEEP" in run.wait().error.message
    assert len(client.list(children=True)) == 1 + children.MAX_DEPTH


def test_a_once_tool_starts_no_child(client):
    hand_over = tool(lambda ctx: ctx.run(square, inputs={"n": 1}), name="hand_over", once=True)
    run = client.submit(workflow(lambda ctx: ctx.call(hand_over), name="parent"))

    [request] = run.wait().requests

    assert ("a child run" in request.prompt, run.children()) == (True, [])


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_a_crash_in_a_child_repeats_no_other(clocked, trace, nth):
    clocked.crash("before", "tool:do", nth=nth)
    inputs = {"team": "payment", "names": list("abc"), "concurrency": 1, **trace.inputs}
    run = clocked.submit(fan, inputs=inputs)

    with pytest.raises(Crashed):
        run.wait()

    assert run.wait().status == "completed"
    assert trace.order == ["pay a", "a", "pay b", "b", "pay c", "c"]
