"""The agent loop and the real SDK clients, against a strict server."""

import asyncio
import datetime
from pathlib import Path

import pytest

from orchestrator import Agent, Client, DefinitionError, GroupChat, Model, NoWorkers, RunError
from orchestrator.models.providers import connect, endpoint_for
from tests.support import functions
from tests.support.provider import Drop, Fail, Hang, Say, call
from tests.support.teams import crew_of, model_crew
from tests.support.waiting import until

every_format = pytest.mark.parametrize(
    "model", ["openai:gpt-4.1-mini", "openai-responses:gpt-5.4-mini", "anthropic:claude-sonnet-5-5"]
)


def add(a: int, b: int = 1) -> dict:
    """Add two numbers.

    Args:
        a: The first.
    """
    return {"sum": a + b}


def failure(client, team, **options):
    with pytest.raises(RunError) as raised:
        client.run(team, **options)
    return raised.value


@every_format
def test_tool_calls_are_run_and_usage_is_counted(client, provider, model):
    provider.script(Say("Adding.", [("add", {"a": 2, "b": "3"}), ("add", {"a": 1})]), "Five")

    result = client.run(model_crew(add, model=model))

    first, second = provider.requests
    assert first.tools["add"]["description"] == "Add two numbers."
    assert "temperature" not in first.body
    assert second.results == ['{"sum": 5}', '{"sum": 2}']
    assert result.output == "Five"
    usage = result.usage
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (2, 200, 20)
    assert 0 < usage.cost_usd < 0.01


@every_format
def test_a_chat_shows_others_as_named_user_turns(client, provider, model):
    provider.script("A1", "B1", "C1", "A2")
    agents = [Agent("a", role="critic of {x}", goal="G", backstory="B", instructions="I")]
    chat = GroupChat("c", model=model, agents=[*agents, Agent("b"), Agent("c")], max_rounds=4)

    client.run(chat, "Talk", inputs={"x": "films"})

    last = provider.requests[-1]
    assert [turn[:2] for turn in last.turns] == [
        ("user", "Talk"),
        ("assistant", "A1"),
        ("user", "b: B1\n\nc: C1"),
    ]
    assert all(words in last.system for words in ("critic of films", ": G", ": B", "\nI"))


@every_format
@pytest.mark.parametrize("task", ["", "\ud800\x00"])
def test_a_lone_agent_and_odd_text_still_make_a_valid_history(client, provider, model, task):
    provider.script("one", "two", "three")

    result = client.run(GroupChat("c", model=model, agents=[Agent("a")], max_rounds=3), task)

    assert result.output == "three"


@every_format
@pytest.mark.parametrize("call_id", ["", "same"])
def test_missing_and_repeated_call_ids_are_mended(client, provider, model, call_id):
    twice = Say(calls=[("add", {"a": 1}), ("add", {"a": 2})], call_id=call_id)
    provider.script(twice, twice, "Done")

    client.run(model_crew(add, model=model))

    assert provider.requests[-1].results == ['{"sum": 2}', '{"sum": 3}'] * 2


@pytest.mark.parametrize("model", ["openai-responses:gpt-5.4-mini", "anthropic:claude-sonnet-5-5"])
def test_reasoning_signatures_go_back_even_after_a_retry(client, provider, model):
    provider.script(Say(calls=[("add", {"a": 1})], signature="SEALED"), Fail(500), "Done")

    client.run(model_crew(add, model=model))

    assert "SEALED" in str(provider.requests[-1].body)


@every_format
def test_a_call_that_was_cut_off_is_never_run(client, provider, trace, model):
    provider.script(Say(calls=[("act", {"name": "pay"})], cut_off=True), "Sorry")

    client.run(model_crew(functions.act, model=model), inputs=trace.inputs)

    assert trace.order == []
    assert "token limit" in provider.requests[-1].last


@every_format
def test_a_refusal_fails_at_once_and_is_counted(client, provider, model):
    provider.script(Say(refusal="No."), "Yes")

    result = failure(client, model_crew(model=model), run_id="r").result

    assert (result.tasks["job"].cause.code, result.usage.model_calls) == ("MODEL_REFUSED", 1)
    assert client.run(model_crew(model=model), run_id="r").usage.model_calls == 2


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (("add", {"a": "x"}), "a: Input should be a valid integer"),
        (("add", {"a": 1, "c": 2}), "c: Extra inputs"),
        (("add", '{"a": '), "not valid JSON"),
        (("add", "[1]"), "bad arguments"),
        (("ad\x00 d", {}), "Valid: add, explode"),
        (("explode", {}), "ZeroDivisionError"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(client, provider, made, told):
    def explode():
        return 1 / 0

    provider.script(Say(calls=[made]), "Mended")

    assert client.run(model_crew(add, explode)).tasks["job"].attempts == 1
    assert told in provider.requests[-1].last


def test_arguments_are_converted_and_async_tools_awaited(client, provider):
    async def next_day(day: datetime.date, /, *, json=False):
        return day + datetime.timedelta(days=1)

    provider.script(call("next_day", day="2030-12-31", json=True), "Done")

    client.run(model_crew(next_day))

    assert provider.requests[-1].last == "2031-01-01"


@every_format
def test_a_model_that_repeats_a_call_is_told_so(client, provider, model):
    provider.script(call("add", a=1), call("add", a=1), "Two")

    client.run(model_crew(add, model=model))

    assert ["already" in request.last for request in provider.requests] == [False, False, True]


@every_format
def test_an_empty_reply_is_asked_for_again(client, provider, model):
    provider.script(Say(""), "Here")

    assert client.run(model_crew(model=model)).output == "Here"


def test_each_attempt_has_its_own_model_calls_and_goes_on_from_the_last(client, provider, trace):
    provider.script(*(call("act", name=name) for name in "abcd"))

    crew = model_crew(functions.act, max_iterations=2, max_retries=1)
    result = failure(client, crew, inputs=trace.inputs).result

    assert "MAX_ITERATIONS_EXCEEDED" in result.tasks["job"].error.code
    assert trace.order == ["a", "b", "c", "d"]


def test_a_dropped_connection_is_retried_inside_the_attempt(client, provider):
    provider.script(Drop(), "Back")

    assert client.run(model_crew()).tasks["job"].attempts == 1


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_outage_repeats_only_the_call_that_failed(client, provider, trace, status):
    provider.script(call("act", name="pay"), Fail(status), "Paid")

    result = client.run(model_crew(functions.act), inputs=trace.inputs)

    assert (result.output, trace.order, result.usage.model_calls) == ("Paid", ["pay"], 2)


def test_a_model_that_never_answers_times_out(client, provider):
    provider.script(Hang(), "Late")

    assert client.run(model_crew(model=Model("openai:x", timeout=2))).output == "Late"


def test_a_rejected_request_is_not_retried(client, provider):
    provider.script(Fail(404, "no such model"))

    assert "no such model" in str(failure(client, model_crew()))


@every_format
def test_a_bad_key_pauses_and_is_never_stored(client, provider, monkeypatch, model, caplog):
    caplog.set_level("DEBUG", "orchestrator")
    provider.script(lambda request: Fail(401, f"Incorrect key {request.key}"), "In")

    error = failure(client, model_crew(model=model), run_id="r")
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "sk-test-secret-new")
    result = client.run(model_crew(model=model), run_id="r")

    assert (error.code, error.result.status) == ("MODEL_AUTH", "paused")
    assert (result.tasks["job"].attempts, provider.requests[-1].key) == (1, "sk-test-secret-new")
    stored = b"".join(
        file.read_bytes() for file in Path(".orchestrator").glob("runs.db*") if file.is_file()
    )
    assert b"Incorrect key" in stored
    assert "sk-test-secret" not in f"{stored} {error} {caplog.text}"


def test_a_missing_key_names_its_variable(client, provider):
    error = failure(client, model_crew(model=Model("openai:x", api_key_env="TEAM_KEY")))

    assert error.code == "MODEL_AUTH"
    assert "TEAM_KEY" in str(error)


def test_a_models_settings_reach_the_server(client, provider, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("TEAM_KEY", "team-key")
    url = f"{provider.url}/v1"
    model = Model("openai:own", base_url=url, api_key_env="TEAM_KEY", temperature=0, max_tokens=9)
    provider.script("Hi")

    result = client.run(model_crew(model=model))

    [request] = provider.requests
    assert (request.key, request.body["model"], request.body["temperature"]) == (
        "team-key",
        "own",
        0,
    )
    assert 9 in (request.body.get("max_tokens"), request.body.get("max_completion_tokens"))
    assert (result.usage.output_tokens, result.usage.cost_usd) == (10, None)


def test_openai_itself_is_spoken_to_through_responses(monkeypatch):
    def wire():
        return type(asyncio.run(connect(endpoint_for(Model("openai:gpt-5.4-mini"))))).__name__

    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert wire() == "OpenAIResponsesModel"

    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert wire() == "CompatibleModel"


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_the_default_model_is_fixed_at_submit(client, provider, monkeypatch):
    with pytest.raises(DefinitionError, match="ORCHESTRATOR_MODEL"):
        client.submit(model_crew(model=None))
    monkeypatch.setenv("ORCHESTRATOR_MODEL", "openai:first")
    run = client.submit(model_crew(model=None))
    monkeypatch.setenv("ORCHESTRATOR_MODEL", "openai:second")
    provider.script(lambda request: request.body["model"])

    assert run.wait().output == "first"


def test_ask_is_journalled(client, provider):
    def policy(messages, ctx):
        answer = ctx.ask(Agent("oracle"), "Why {not}?")
        assert ctx.attempt == 2
        return answer

    provider.script("Because")

    result = client.run(crew_of(policy, model="openai:x"))

    assert (result.output, result.usage.model_calls) == ("Because", 1)
    assert provider.requests[0].last == "Why {not}?"


def test_cancel_aborts_the_model_call(client, provider, background):
    provider.script(hang := Hang())
    waiting = background(client.run, model_crew(), run_id="r")
    until(hang.reached.is_set)

    client.get("r").cancel()

    until(hang.abandoned.is_set)
    assert waiting.exception().code == "RUN_CANCELLED"


def test_an_id_keeps_its_default_model_when_the_setting_is_gone(client, provider, monkeypatch):
    provider.script("Once")
    monkeypatch.setenv("ORCHESTRATOR_MODEL", "openai:x")
    client.run(model_crew(model=None), run_id="r")
    monkeypatch.delenv("ORCHESTRATOR_MODEL")

    assert client.run(model_crew(model=None), run_id="r").output == "Once"


def test_a_call_cut_off_by_a_hand_back_is_recorded_as_repeated(client, provider):
    provider.script(hang := Hang(), "Again")
    with Client() as leaving, pytest.warns(NoWorkers):
        run = leaving.submit(model_crew())
        with pytest.raises(TimeoutError):
            run.wait(0)
        until(hang.reached.is_set)

    assert client.get(run.id).wait().output == "Again"
    assert len(list(run.events(types="call:repeated"))) == 1
