"""What a run's models were really sent, and what its tools were given and gave."""

import sqlite3
from contextlib import closing

import pytest

from orchestrator import Agent, Crew, GroupChat, Message, Model, RunError, Swarm, Task, models, tool
from orchestrator.termination import MaxMessageTermination
from orchestrator.testing import Crashed, IsolatedClient, ScriptedModel, call, error
from tests.support.teams import model_crew

pytestmark = pytest.mark.isolated_client


def read(page: int) -> str:
    """Read a page."""
    if page < 0:
        raise ValueError("no such page")
    return f"page {page}: " + "lorem " * (5000 if page == 99 else 50)


def prompts_of(runs):
    made = [each.request for run in runs for each in run.calls() if each.kind == "model"]
    return [(it["instructions"], [line["content"] for line in it["messages"]]) for it in made]


def sent_to(model):
    return [(it.instructions, [turn.text for turn in it.turns]) for it in model.requests]


def stored_bytes(client):
    with closing(sqlite3.connect(client._backend.database.file)) as database:
        query = "SELECT kind, sum(length(request)), sum(length(outcome)) FROM orchestrator_calls"
        return {kind: rest for kind, *rest in database.execute(f"{query} GROUP BY kind")}


def test_each_call_has_what_it_was_given_and_what_it_gave(client):
    replies = [call("read", page=1), call("read", page=-1), call("read", page=99), "Done"]
    model = ScriptedModel(*replies, temperature=0.5)
    run = client.submit(model_crew(read, model=model))
    result = run.wait()

    calls = run.calls()

    assert prompts_of([run]) == sent_to(model)
    assert [(each.kind, each.status) for each in calls[:4]] == [
        *[("model", "done"), ("tool", "done"), ("model", "done"), ("tool", "failed")]
    ]
    assert (calls[0].request["settings"], calls[0].request["tools"][0]["name"]) == (
        {"temperature": 0.5},
        "read",
    )
    assert calls[0].response["tool_calls"][0]["arguments"] == '{"page": 1}'
    assert (calls[1].request, calls[1].response) == ({"page": 1}, read(1))
    assert "no such page" in calls[3].error.message
    assert (calls[-1].response["text"], calls[-1].task, calls[-1].agent) == ("Done", "job", "ann")
    assert sum(each.usage.input_tokens for each in calls) == result.usage.input_tokens
    assert result.failed_calls == 1


@pytest.mark.parametrize("kind", ["chat", "window", "swarm", "summarised"])
def test_a_conversations_prompts_are_rebuilt_exactly(client, kind):
    def answer(request):
        is_asked = request.turns[-1].text.endswith("?") and request.tools
        return call("read", page=len(request.turns)) if is_asked else f"Reply {len(request.turns)}"

    model = ScriptedModel(*[answer] * 200, context_size=700 if kind == "summarised" else None)
    agents = [Agent("ann", tools=[read]), Agent("bob")]
    limits = {
        "termination": MaxMessageTermination(5),
        "max_history": 3 if kind == "window" else None,
    }
    team = GroupChat("t", agents=agents, model=model, **limits)
    team = Swarm("t", agents=agents, model=model) if kind == "swarm" else team
    rules = [Message("system", "Be brief.", role="system")]

    for number in range(5):
        client.run(team, "ok?", conversation="c", messages=rules if number == 0 else None)

    assert prompts_of(client.conversation("c").runs()) == sent_to(model)
    assert any("summary" in it for it, _ in sent_to(model)) == (kind == "summarised")
    models.stand_ins.scripts[model.name].replies.clear()


def test_a_prompt_is_recorded_as_it_was_sent_though_the_code_has_changed_since(client):
    def crew(words):
        return model_crew(tool(read, description=words), model=model)

    model = ScriptedModel(call("read", page=1), call("read", page=2), "Done")
    client.crash("before", "tool", nth=2)
    run = client.submit(crew("Old words"))
    with pytest.raises(Crashed):
        run.wait()
    run.amend(crew("New words"))
    run.wait()
    fork = run.fork(at=len(list(run.events())) - 1)

    for each in (run, fork):
        assert prompts_of([each]) == sent_to(model)
    made = [each for each in run.calls() if each.kind == "model"]
    described = [each.request["tools"][0]["description"] for each in made]
    assert described == [request.tools[0].description for request in model.requests]
    assert [each.status for each in run.calls() if each.kind == "tool"] == ["done", "lost", "done"]


def test_a_fallback_has_its_own_prompt(client):
    spare = ScriptedModel("Spare", max_tokens=77)
    run = client.submit(model_crew(model=ScriptedModel(error(402), fallbacks=[spare])))
    run.wait()

    [made] = run.calls()
    assert (made.name, made.request["settings"]) == (spare.name, {"max_tokens": 77})


def test_an_error_that_a_retry_has_forgotten_is_still_shown(client):
    crew = Crew("c", agents=[Agent("a", policy=lambda ctx: ctx.call(read, -1))], max_retries=0)
    with pytest.raises(RunError):
        client.run(crew, "Go", run_id="r")
    with pytest.raises(RunError):
        client.run(crew, "Go", run_id="r")

    assert ["no such page" in each.error.message for each in client.get("r").calls()] == [True] * 2


def test_a_key_in_a_prompt_is_not_stored(provider):
    provider.script("Hi")
    with IsolatedClient() as client:
        client._backend.services.models = models
        agent = Agent("ann", instructions=lambda ctx: "Use sk-test-secret-key")
        run = client.submit(Swarm("s", agents=[agent], model=Model("openai:x")), "Hello")
        run.wait()

        assert "sk-test-secret-key" not in str(run.export())
        assert run.calls()[0].request["messages"] == [{"role": "user", "content": "Hello"}]


def test_what_is_stored_of_a_prompt_does_not_grow_with_it(client):
    document = "A long document. " * 1000
    loop = ScriptedModel(*(call("read", page=page) for page in range(60)), "Done")
    client.run(model_crew(read, model=loop, max_iterations=61))
    chat = ScriptedModel(*["ok", document] * 30)
    agents = [Agent("ann", instructions=document), Agent("bob")]
    client.run(GroupChat("c", agents=agents, model=chat, max_rounds=60), "Talk")
    tasks = [Task(f"t{number}", "Work on {text}") for number in range(10)]
    crew = Crew("c", agents=[Agent("a")], tasks=tasks, model=ScriptedModel(*[document[:999]] * 10))
    client.run(crew, inputs={"text": document})

    assert stored_bytes(client)["model"][0] < len(document) + 131 * 200 + 10 * 1000
