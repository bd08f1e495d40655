import logging
from pathlib import Path

import pytest

from orchestrator import (
    Agent,
    Crew,
    DefinitionError,
    GroupChat,
    Review,
    RunError,
    Swarm,
    Task,
    Workflow,
    load_team,
    tool,
)
from orchestrator.testing import ScriptedModel, call
from tests.support import resources
from tests.support.functions import Trace, ask_to_publish, watch_for_cancel
from tests.support.resources import look, look_at_once, look_twice, yielded, yielded_async
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

yielding = pytest.mark.parametrize("deps", [yielded, yielded_async, resources.managed])


def crew_of(policy, **options):
    agent = Agent("worker", policy=policy)
    return Crew("crew", agents=[agent], tasks=[Task("look", "Look")], **options)


def test_a_policy_reads_the_labels_and_has_no_deps_unless_given(client):
    crew = crew_of(lambda ctx: f"{ctx.labels} {ctx.deps}")
    assert client.run(crew, labels={"shop": "north"}).output == "{'shop': 'north'} None"
    assert client.run(crew).output == "{} None"


@pytest.mark.parametrize("policy", [look_twice, look_at_once])
@pytest.mark.parametrize("name", ["returned", "awaited", "yielded", "yielded_async"])
def test_deps_are_made_once_where_the_step_runs(anywhere, trace, name, policy):
    result = anywhere.run(crew_of(policy, deps=getattr(resources, name)), inputs=trace.inputs)

    assert result.output == "[True, True]"
    assert trace.order == ["open", "use", "use", *["close"] * name.startswith("yielded")]


@yielding
def test_they_are_cleaned_up_when_the_step_waits_and_made_again(client, trace, deps):
    waiting = client.run(crew_of(ask_to_publish, deps=deps), inputs=trace.inputs)
    until(lambda: trace.order == ["open", "close"], "the cleanup")
    run = client.get(waiting.run_id)
    run.approve(waiting.requests[0].id)

    assert run.wait(60).output == "published"
    assert trace.order == ["open", "close", "open", "publish", "close"]


@yielding
def test_they_are_cleaned_up_when_the_step_fails(client, trace, deps):
    trace.break_("use")
    with pytest.raises(RunError, match="use is broken"):
        client.run(crew_of(look_twice, deps=deps, max_retries=0), inputs=trace.inputs)

    assert trace.order == ["open", "use", "close"]


@yielding
def test_they_are_cleaned_up_while_the_steps_code_hangs(client, trace, deps):
    trace.hold("use")
    crew = crew_of(look_twice, deps=deps, max_retries=0, step_timeout=1)
    with pytest.raises(RunError, match="worked for over"):
        client.run(crew, inputs=trace.inputs)

    trace.reached("close")
    trace.release("use")
    assert trace.order == ["open", "use", "close"]


@yielding
def test_they_are_cleaned_up_when_the_run_is_cancelled(client, trace, background, deps):
    run = client.submit(crew_of(watch_for_cancel, deps=deps), inputs=trace.inputs)
    background(run.wait, 60)
    trace.reached("watching")

    run.cancel()

    trace.reached("close")
    assert trace.order == ["open", "watching", "saw cancel", "close"]


def test_a_step_with_no_function_that_takes_ctx_makes_none(client, trace):
    crew = Crew(
        "crew",
        agents=[Agent("writer", model="echo"), Agent("judge", policy=lambda: "approved")],
        tasks=[
            Task("write", "Write", agent="writer", review=Review(by="judge")),
            Task("nested", "Go on", agent=Workflow("inner", lambda: 1)),
        ],
        deps=yielded,
    )

    assert (client.run(crew, inputs=trace.inputs).output, trace.order) == (1, [])


def test_a_workflows_own_are_made_even_if_it_takes_no_ctx(client, trace):
    team = Workflow("w", lambda trace: Trace(trace).note("work"), deps=yielded)

    client.run(team, inputs=trace.inputs)

    assert trace.order == ["open", "work", "close"]


@pytest.mark.parametrize("kind", [GroupChat, Swarm])
def test_the_tools_of_a_model_share_them(client, trace, kind):
    model = ScriptedModel([call("look", n=1), call("look", n=2)], "Done")
    team = kind("team", agents=[Agent("a", model=model, tools=[look])], max_rounds=1, deps=yielded)

    client.run(team, "Go", inputs=trace.inputs)

    assert [turn.text for turn in model.requests[1].turns[-2:]] == ["true", "true"]
    assert trace.order == ["open", "use", "use", "close"]


def test_a_nested_team_has_its_own_or_those_of_the_team_around_it(client):
    bare = Workflow("inner", lambda ctx: ctx.deps)
    own = bare.replace(deps=lambda: "inner")
    tasks = [Task("bare", "Look", agent=bare), Task("own", "Look", agent=own)]

    result = client.run(Crew("crew", tasks=tasks, deps=lambda: "outer"))

    assert [task.output for task in result.tasks.values()] == ["outer", "inner"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_failure_is_the_attempts_and_leaves_no_call_in_doubt(client, trace, is_async):
    def flaky(ctx):
        if ctx.attempt == 1:
            raise ConnectionError("the pool is full")
        yield "pool"

    async def flaky_async(ctx):
        for value in flaky(ctx):
            yield value

    @tool(once=True)
    def pay(ctx) -> str:
        """Pay."""
        Trace.of(ctx).note("pay")
        return ctx.deps

    model = ScriptedModel(call("pay"), "Paid")
    agent, deps = Agent("a", model=model, tools=[pay]), flaky_async if is_async else flaky
    result = client.run(Crew("c", agents=[agent], deps=deps), "Pay", inputs=trace.inputs)

    [retry] = client.get(result.run_id).events(types=["step:retrying"])
    assert retry.data.error.code == "DEPS_FAILED"
    assert "ConnectionError: the pool is full" in retry.data.error.message
    assert (result.output, trace.order, model.requests[1].turns[-1].text) == (
        "Paid",
        ["pay"],
        "pool",
    )


def leaky():
    yield
    raise OSError("the commit failed")


async def leaky_async():
    for value in leaky():
        yield value


@pytest.mark.parametrize("deps", [leaky, leaky_async])
def test_a_failed_cleanup_fails_a_good_attempt_and_hides_no_other_error(client, caplog, deps):
    caplog.set_level(logging.WARNING)
    with pytest.raises(RunError, match="failed to clean up: OSError: the commit failed"):
        client.run(Workflow("good", lambda ctx: 1, deps=deps, max_retries=0))
    with pytest.raises(RunError, match="ZeroDivisionError"):
        client.run(Workflow("bad", lambda ctx: 1 / 0, deps=deps, max_retries=0))

    assert "the commit failed" in caplog.text


def test_a_deps_function_makes_no_calls(client):
    team = Workflow("w", lambda ctx: 1, deps=lambda ctx: ctx.call(look))

    with pytest.raises(RunError, match="a deps function can't make calls") as failure:
        client.run(team)
    assert (failure.value.code, failure.value.result.metrics["retries"]) == ("DEPS_FAILED", 0)


def test_a_deps_function_takes_only_ctx():
    with pytest.raises(DefinitionError, match=r"deps: .* can't be called"):
        crew_of(look_twice, deps=lambda url: url)


def test_a_team_file_names_its_deps(client, trace):
    Path("team.yaml").write_text(
        "kind: chat\nname: chat\nmax_rounds: 1\ndeps: tests.support.resources:yielded\n"
        "agents:\n  a: {policy: 'tests.support.resources:look_twice'}\n"
    )

    assert client.run(load_team("team.yaml"), "Go", inputs=trace.inputs).output == "[True, True]"
