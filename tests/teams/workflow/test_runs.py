"""A workflow is a team like any other."""

from datetime import date
from decimal import Decimal

import pytest

from orchestrator import (
    Agent,
    Budget,
    Crew,
    DefinitionError,
    GroupChat,
    RunError,
    Task,
    Workflow,
    workflow,
)
from orchestrator.core.events import RunStarted
from orchestrator.core.requests import Question, RequestOpened
from orchestrator.teams.workflow.events import WorkflowReturned
from orchestrator.testing import Crashed, IsolatedClient, ScriptedModel
from tests.support import functions, workflows
from tests.support.play import FlowPlay
from tests.support.waiting import until
from tests.support.workflows import Order, asking, repeat, shipping, shipping_loudly, two_acts

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

BOTH = ["first done", "second done"]


def test_a_plain_function_runs_with_its_calls_and_state(anywhere, trace):
    result = anywhere.run(two_acts, inputs=trace.inputs)

    assert (result.team, result.output, result.summary) == ("two_acts", BOTH, "2 tool calls")
    assert result.state == {"done": ["first"]}


def test_an_async_function_runs_with_its_deps(anywhere, trace):
    result = anywhere.run(workflows.make_quote, inputs=trace.inputs)

    assert result.output_as(Order) == Order(
        item="tea", price=Decimal("1.50"), due=date(2030, 1, 31)
    )
    assert (result.team, trace.order) == ("quote", ["open", "use", "use", "close"])


def test_it_is_resumed_after_failing_and_repeats_no_call(anywhere, trace):
    trace.break_("between")
    with pytest.raises(RunError, match="between is broken") as failure:
        anywhere.run(two_acts.replace(max_retries=0), inputs=trace.inputs)
    trace.mend("between")

    run = anywhere.get(failure.value.result.run_id)
    run.resume()

    assert run.wait(60).output == BOTH
    assert trace.order == ["first", "between", "between", "second"]


@pytest.mark.parametrize("held", ["between", "second"])
def test_it_is_paused_and_resumed(anywhere, trace, background, held):
    trace.hold(held)
    run = anywhere.submit(two_acts, inputs=trace.inputs)
    waiting = background(run.wait, 60)
    trace.reached(held)
    run.pause()
    trace.release(held)
    until(lambda: all(step.status != "running" for step in run.steps()), "the step to stop")

    assert (waiting.result().status, run.result().output) == ("paused", None)
    run.resume()
    assert run.wait(60).output == BOTH
    assert (trace.order.count("first"), trace.order.count("second")) == (1, 1)


def test_it_is_cancelled_while_it_waits(anywhere):
    run = anywhere.get(anywhere.run(shipping).run_id)
    assert run.status == "waiting"

    run.cancel()

    assert (run.status, run.result().requests) == ("cancelled", [])


def test_an_amendment_takes_effect_after_a_wait(anywhere):
    waiting = anywhere.run(shipping)
    run = anywhere.get(waiting.run_id)

    run.amend(shipping_loudly)
    run.approve(waiting.requests[0].id)

    assert run.wait(60).output == "SHIPPED TEA"


def test_a_fork_keeps_earlier_calls_and_takes_a_new_revision(client, trace):
    def changed(ctx, trace: str):
        return [ctx.call(functions.act, "first"), ctx.call(functions.act, "third")]

    run = client.get(client.run(two_acts, inputs=trace.inputs).run_id)
    at = next(run.events(types=["tool:called"])).id

    assert run.fork(at=at).wait(60).output == BOTH
    assert run.fork(at=at, team=Workflow("two_acts", changed)).wait(60).output[1] == "third done"
    assert trace.order.count("first") == 1


def test_it_survives_a_crash(trace):
    with IsolatedClient() as client:
        client.crash("before", "tool:act", nth=2)
        with pytest.raises(Crashed):
            client.run(two_acts, inputs=trace.inputs, run_id="r")

        assert client.run(two_acts, inputs=trace.inputs, run_id="r").output == BOTH
    assert trace.order.count("first") == 1


def test_it_times_out_and_goes_on_under_a_longer_limit(client):
    @workflow(timeout="50ms", max_retries=0)
    def slow(ctx):
        until(lambda: ctx.cancelled or ctx.attempt > 1, "the timeout")
        return ctx.attempt

    with pytest.raises(RunError, match=r"over 0\.05 s") as failure:
        client.run(slow, run_id="r")
    run = client.get("r")
    run.amend(slow.replace(timeout="1m"))
    run.resume()

    assert (failure.value.code, run.wait(60).output) == ("STEP_TIMEOUT", 2)


def in_a_crew(team, **options):
    return Crew("crew", tasks=[Task("job", "Do the job", agent=team)], **options)


def in_a_chat(team, **options):
    return GroupChat("chat", agents=[team], max_rounds=1, **options)


def models_asked(provider):
    return [request.body["model"] for request in provider.requests]


@pytest.mark.parametrize("around", [lambda team: team, in_a_crew, in_a_chat])
def test_the_models_of_the_agents_that_it_asks(client, provider, monkeypatch, around):
    provider.answer_with("Yes")
    task = "Go" if around is in_a_chat else None
    monkeypatch.setenv("ORCHESTRATOR_MODEL", "openai:usual")

    client.run(around(asking), task)
    client.run(around(asking.replace(model="openai:given")), task)
    client.run(around(asking).with_model("openai:forced"), task)
    dry = client.run(around(asking).with_model("echo"), task)

    assert models_asked(provider) == ["usual", "own", "given", "own", "forced", "forced"]
    assert "Two?" in str(dry.output)


def test_a_member_is_asked_by_name_with_the_inputs_in_its_instructions(client):
    model = ScriptedModel("Hej")

    @workflow(model=model, agents=[Agent("writer", instructions="Write {language} on {topic}.")])
    def write(ctx, language: str = "Danish"):
        return ctx.ask("writer", "Greet")

    with pytest.raises(DefinitionError, match="'topic' is missing"):
        client.run(write)
    assert client.run(write, inputs={"topic": "bees"}).output == "Hej"
    assert "Write Danish on bees." in model.requests[0].instructions


def test_a_budget_pauses_it(client):
    team = asking.with_model(ScriptedModel("a", "b"))
    with pytest.raises(RunError) as pause:
        client.run(team, budget=Budget(model_calls=1), run_id="r")
    run = client.get("r")
    run.resume(budget=Budget(model_calls=2))

    assert (pause.value.code, run.wait(60).output) == ("BUDGET_EXCEEDED", ["a", "b"])


def test_as_a_tasks_agent_it_gets_the_tasks_text_and_the_inputs_that_it_names(anywhere):
    crew = Crew("crew", tasks=[Task("job", "Count {what}", agent=repeat)])

    result = anywhere.run(crew, inputs={"what": "bees", "times": 2})

    assert result.tasks["job"].output == ["Your task: Count bees"] * 2


def test_a_nested_one_has_its_inputs_checked_and_restored(client):
    crew = in_a_crew(workflows.typed)
    with pytest.raises(DefinitionError, match=r"tasks\.job\.agent: the input 'code' .* missing"):
        client.submit(crew)
    with pytest.raises(DefinitionError, match="'limit' must be of the type int"):
        client.submit(crew, inputs={"code": "a", "limit": "many"})

    result = client.run(crew, inputs={"code": "a", "day": date(2031, 1, 1)})

    assert result.output["day"] == repr(date(2031, 1, 1))


def test_without_a_task_parameter_the_text_is_among_the_inputs(client):
    team = Workflow("look", lambda ctx: ctx.inputs["task"])

    assert client.run(in_a_crew(team)).output == "Your task: Do the job"


def test_a_nested_one_waits_for_approval_and_is_amended(client):
    waiting = client.run(in_a_crew(shipping))
    run = client.get(waiting.run_id)
    run.amend(in_a_crew(shipping_loudly))
    run.approve(waiting.requests[0].id)

    assert run.wait(60).output == "SHIPPED TEA"


def test_it_takes_part_in_a_chat(client):
    result = client.run(in_a_chat(repeat), "Hello")

    assert (result.messages[-1].source, result.output) == ("repeat", '["Hello"]')


def test_the_flow_is_unmoved_by_several_open_requests():
    play = FlowPlay(shipping, RunStarted())
    for request in ("r1", "r2"):
        play.tell(RequestOpened(request=request, question=Question(prompt="May I?"), step=1))
    assert (len(play.started), play.ending) == (1, None)

    play.end(None, lambda work, number: WorkflowReturned(output=1))

    assert (play.ending, play.report()["output"]) == ("completed", 1)
